// SPDX-License-Identifier: GPL-2.0-only
/* Preloaded after our library, this makes soft-RoCE look like qedr, which says EFAULT when short. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

#define PCI_VENDOR_QLOGIC 0x1077

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	int err = NEXT(ibv_query_device)(context, attr);

	/* A provider may read a file here. */
	pthread_testcancel();
	attr->vendor_id = PCI_VENDOR_QLOGIC;
	return err;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	int ret;

	va_start(args, request);
	ret = NEXT(ioctl)(fd, request, va_arg(args, void *));
	va_end(args);
	if (ret < 0 && request == RDMA_VERBS_IOCTL && errno == ENOMEM)
		errno = EFAULT;
	return ret;
}
