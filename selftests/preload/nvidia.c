// SPDX-License-Identifier: GPL-2.0-only
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "nvidia.h"

void (*nvidia_serve)(uint32_t *words);

int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	void *arg;

	va_start(args, request);
	arg = va_arg(args, void *);
	va_end(args);
	if (fd != NVIDIA_FD)
		return ((__typeof__(&ioctl))dlsym(RTLD_NEXT, "ioctl"))(fd, request, arg);
	nvidia_serve(arg);
	return 0;
}
