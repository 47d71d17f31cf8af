// SPDX-License-Identifier: MIT
/* The calls of libibverbs, and the ioctls, that idle entries would make fail, if they did not go first. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <unistd.h>

#include "domain.h"
#include "libc.h"
#include "watch/budget.h"

__interposed int ibv_dealloc_pd(struct ibv_pd *pd)
{
	usrc_domain_release(pd);
	return usrc_real()->dealloc_pd(pd);
}

__interposed void ibv_unimport_pd(struct ibv_pd *pd)
{
	usrc_domain_release(pd);
	usrc_real()->unimport_pd(pd);
}

__interposed int ibv_close_device(struct ibv_context *context)
{
	usrc_domains_release(context);
	return usrc_real()->close_device(context);
}

/* An RDMA cgroup's limit gives EAGAIN, and an adapter's tables any of the first three. */
static bool may_be_shortage(int error)
{
	return error == ENOMEM || error == ENOSPC || error == EAGAIN ||
	       (error < 64 && READ_ONCE(usrc_domains->ambiguous_errors) >> error & 1);
}

/* A deregistration needs no room. It may also run inside a GPU's free, where no provider may be called. */
static bool deregisters(const struct ib_uverbs_ioctl_hdr *command)
{
	return command->object_id == UVERBS_OBJECT_MR && command->method_id == UVERBS_METHOD_MR_DESTROY;
}

static int verbs_command(int fd, unsigned long request, void *arg)
{
	struct usrc_shortage shortage = usrc_shortage_begin(USRC_REGISTRATIONS, getpagesize());
	int ret;

	while ((ret = usrc_next(ioctl)(fd, request, arg)) < 0 && may_be_shortage(errno) && !deregisters(arg)) {
		int error = errno;

		if (!usrc_budget_reclaim(NULL, &shortage)) {
			errno = error;
			break;
		}
	}
	return ret;
}

/*
 * Queues, rings and regions that we do not serve all count against the memlock limit, and
 * every object against an RDMA cgroup's. Programs make them through inline functions and
 * providers' own calls, which cannot be interposed, but every one of those ends in this ioctl.
 * A command that fails has done nothing, so it can be made again. The cache sees to its own
 * shortages.
 */
__interposed int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	void *arg;

	va_start(args, request);
	arg = va_arg(args, void *);
	va_end(args);

	if (request != RDMA_VERBS_IOCTL || !load_acquire(&usrc_domains) || !load_acquire(&usrc_process) ||
	    usrc_current_call)
		return usrc_next(ioctl)(fd, request, arg);
	return verbs_command(fd, request, arg);
}
