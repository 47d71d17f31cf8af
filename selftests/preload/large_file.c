// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded after our library, this stands in front of the large-file names alone, as a file
 * system's client may. It serves one descriptor that the kernel knows nothing of.
 */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>

#include "large_file.h"

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
	return fd == SERVED_FD ? NULL : NEXT(mmap64)(addr, len, prot, flags, fd, offset);
}

int fallocate64(int fd, int mode, off64_t offset, off64_t len)
{
	return fd == SERVED_FD ? 0 : NEXT(fallocate64)(fd, mode, offset, len);
}

int posix_fallocate64(int fd, off64_t offset, off64_t len)
{
	return fd == SERVED_FD ? 0 : NEXT(posix_fallocate64)(fd, offset, len);
}

int fcntl64(int fd, int command, ...)
{
	va_list args;
	long arg;

	va_start(args, command);
	arg = va_arg(args, long);
	va_end(args);
	return fd == SERVED_FD ? 0 : NEXT(fcntl64)(fd, command, arg);
}
