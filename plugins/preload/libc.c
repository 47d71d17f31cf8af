// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "libc.h"

#define MAX_ERRNO 4095

/* Returns the result or a negative errno. On other processors it has to risk dlsym(). */
static long enter_kernel(long number, const long *args)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = args[3];
	register long r8 __asm__("r8") = args[4];
	register long r9 __asm__("r9") = args[5];

	__asm__ volatile("syscall" : "+a"(number)
			 : "D"(args[0]), "S"(args[1]), "d"(args[2]), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x0 __asm__("x0") = args[0];
	register long x1 __asm__("x1") = args[1];
	register long x2 __asm__("x2") = args[2];
	register long x3 __asm__("x3") = args[3];
	register long x4 __asm__("x4") = args[4];
	register long x5 __asm__("x5") = args[5];
	register long x8 __asm__("x8") = number;

	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
			 : "memory");
	return x0;
#else
	long ret;

	usrc_libc_find();
	ret = usrc_libc.syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	return ret == -1 ? -errno : ret;
#endif
}

/*
 * These serve until our constructor has run. dlsym() may call malloc(), and the caller may be
 * an allocator that is setting itself up.
 */
static long early_syscall(long number, ...)
{
	long args[USRC_SYSCALL_ARGS], ret;

	usrc_syscall_args(args, number);
	ret = enter_kernel(number, args);
	if (ret >= 0 || ret < -MAX_ERRNO)
		return ret;
	errno = (int)-ret;
	return -1;
}

static void *early_mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	return (void *)early_syscall(SYS_mmap, addr, len, (long)prot, (long)flags, (long)fd, offset);
}

static int early_madvise(void *addr, size_t len, int advice)
{
	return (int)early_syscall(SYS_madvise, addr, len, (long)advice);
}

static int early_mprotect(void *addr, size_t len, int prot)
{
	return (int)early_syscall(SYS_mprotect, addr, len, (long)prot);
}

static int early_prctl(int option, ...)
{
	long args[USRC_PRCTL_ARGS];

	usrc_syscall_args(args, option);
	return (int)early_syscall(SYS_prctl, (long)option, args[0], args[1], args[2], args[3]);
}

struct usrc_libc_calls usrc_libc = {
	.syscall = early_syscall,
	.mmap = early_mmap,
	.mmap64 = early_mmap,
	.madvise = early_madvise,
	.mprotect = early_mprotect,
	.prctl = early_prctl,
};

#define FIND(name) WRITE_ONCE(usrc_libc.name, (__typeof__(usrc_libc.name))dlsym(RTLD_NEXT, #name))

/* Threads may do this at once, and store the same values. */
__attribute__((__constructor__)) void usrc_libc_find(void)
{
	FIND(syscall);
	FIND(mmap);
	FIND(mmap64);
	FIND(madvise);
	FIND(mprotect);
	FIND(prctl);
	FIND(pkey_mprotect);
	FIND(ioctl);
	FIND(fcntl);
	FIND(fcntl64);
	FIND(fallocate);
	FIND(fallocate64);
	FIND(posix_fallocate);
	FIND(posix_fallocate64);
	FIND(shmget);
	FIND(unshare);
	FIND(setns);
	FIND(capset);
	FIND(fork);
	FIND(pthread_create);
}
