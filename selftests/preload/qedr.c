// SPDX-License-Identifier: GPL-2.0-only
/* Preloaded after our library, this makes soft-RoCE look like qedr, which says EFAULT when short. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdlib.h>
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

/* While QEDR_DEREG_FAILS is set, so does every deregistration. */
int ioctl(int fd, unsigned long request, ...)
{
	struct ib_uverbs_ioctl_hdr *command;
	va_list args;
	int ret;

	va_start(args, request);
	command = va_arg(args, void *);
	va_end(args);
	if (request == RDMA_VERBS_IOCTL && command->object_id == UVERBS_OBJECT_MR &&
	    command->method_id == UVERBS_METHOD_MR_DESTROY && getenv("QEDR_DEREG_FAILS")) {
		errno = EFAULT;
		return -1;
	}
	ret = NEXT(ioctl)(fd, request, command);
	if (ret < 0 && request == RDMA_VERBS_IOCTL && errno == ENOMEM)
		errno = EFAULT;
	return ret;
}
