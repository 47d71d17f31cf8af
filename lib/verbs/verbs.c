// SPDX-License-Identifier: MIT
#include <usrcache/verbs.h>

#include "core/error.h"

_Static_assert(SAME_VALUE(USRCACHE_LOCAL_WRITE, IBV_ACCESS_LOCAL_WRITE) &&
	       SAME_VALUE(USRCACHE_REMOTE_WRITE, IBV_ACCESS_REMOTE_WRITE) &&
	       SAME_VALUE(USRCACHE_REMOTE_READ, IBV_ACCESS_REMOTE_READ) &&
	       SAME_VALUE(USRCACHE_REMOTE_ATOMIC, IBV_ACCESS_REMOTE_ATOMIC),
	       "rights pass straight through");

/* Offsets count from the region's start; nothing is pinned; a window may be bound to it. */
#define PRIVATE_ACCESS (IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_MW_BIND)

static int reg_mr(void *pd, const struct usrcache_request *what, void **handle)
{
	errno = 0;
	*handle = ibv_reg_mr(pd, what->addr, what->len, what->access);
	return *handle ? 0 : -(errno ?: EIO);
}

static int dereg_mr(void *pd, void *handle)
{
	(void)pd;
	return -ibv_dereg_mr(handle);
}

int usrcache_verbs_create(struct ibv_pd *pd, const struct usrcache_attr *attr,
			  struct usrcache **cache)
{
	struct usrcache_attr ours = {};
	int err = 0;

	if (!pd)
		return usrc_fail(-EINVAL, "The protection domain is NULL: pass one from ibv_alloc_pd().");
	if (attr)
		err = usrc_copy_in(&ours, sizeof(ours), attr,
				   offsetofend(struct usrcache_attr, max_bytes), "usrcache_attr");
	if (err)
		return err;
	if (ours.reg || ours.dereg || ours.ctx)
		return usrc_fail(-EINVAL, "A verbs cache has its own callbacks: leave reg, dereg and ctx NULL.");

	ours.size = sizeof(ours);
	ours.name = ours.name ?: ibv_get_device_name(pd->context->device);
	ours.reg = reg_mr;
	ours.dereg = dereg_mr;
	ours.ctx = pd;
	ours.flags |= USRCACHE_NO_FORK;
	ours.private_access |= PRIVATE_ACCESS;
	return usrcache_create(&ours, cache);
}
