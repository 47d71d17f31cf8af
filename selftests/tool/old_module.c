// SPDX-License-Identifier: GPL-2.0-only
/* Preloaded into a program, this makes the module give the interface version of release 1.1.0. */
#include <linux/usrcache.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long command, ...)
{
	va_list args;
	void *arg;
	int ret;

	va_start(args, command);
	arg = va_arg(args, void *);
	va_end(args);
	ret = (int)syscall(SYS_ioctl, fd, command, arg);
	if (!ret && command == USRCACHE_IOC_INFO)
		((struct usrcache_ioc_info *)arg)->out_version = 2;
	return ret;
}
