// SPDX-License-Identifier: MIT
#include <pthread.h>
#include <usrcache/verbs.h>

#include "core/error.h"
#include "verbs/adapter.h"

_Static_assert(SAME_VALUE(USRCACHE_LOCAL_WRITE, IBV_ACCESS_LOCAL_WRITE) &&
	       SAME_VALUE(USRCACHE_REMOTE_WRITE, IBV_ACCESS_REMOTE_WRITE) &&
	       SAME_VALUE(USRCACHE_REMOTE_READ, IBV_ACCESS_REMOTE_READ) &&
	       SAME_VALUE(USRCACHE_REMOTE_ATOMIC, IBV_ACCESS_REMOTE_ATOMIC),
	       "rights pass straight through");

/* Offsets count from the region's start; nothing is pinned; a window may be bound to it. */
#define PRIVATE_ACCESS (IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_MW_BIND)

/* libibverbs has exported this since its version 1.1, but declares it for providers only. */
int ibv_dofork_range(void *base, size_t size);

struct usrc_verbs_calls usrc_verbs = {
	.dereg_mr = ibv_dereg_mr,
	.is_fork_initialized = ibv_is_fork_initialized,
	.dofork_range = ibv_dofork_range,
};

static int reg_mr(void *pd, const struct usrcache_request *what, void **handle)
{
	/*
	 * A GPU's addresses can be an inaccessible reservation to the CPU. For a region that is only
	 * read, older kernels such as Linux 5.10 force their way in (FOLL_FORCE, in ib_umem_get()),
	 * and pin blank pages if no peer memory module claims it. For one that is written, they fail.
	 */
	unsigned int access = what->access | (what->provider ? IBV_ACCESS_LOCAL_WRITE : 0);

	errno = 0;
	*handle = ibv_reg_mr(pd, what->addr, what->len, access);
	return *handle ? 0 : -(errno ?: EIO);
}

/*
 * It takes none of the private flags. libibverbs hides nothing from a forked child for such a
 * region, and gives it the offset as its address, which nothing in the library reads again.
 */
static int reg_dmabuf_mr(void *pd, const struct usrcache_request *what, int fd, uint64_t offset,
			 void **handle)
{
	struct ibv_mr *mr;

	if (what->access & PRIVATE_ACCESS)
		return -EOPNOTSUPP;
	errno = 0;
	mr = ibv_reg_dmabuf_mr(pd, offset, what->len, (uintptr_t)what->addr, fd, (int)what->access);
	if (!mr)
		return -(errno ?: EIO);
	mr->addr = what->addr;
	*handle = mr;
	return 0;
}

int usrcache_verbs_create(struct ibv_pd *pd, const struct usrcache_attr *attr,
			  struct usrcache **cache)
{
	struct usrcache_attr ours = {};
	struct ibv_device_attr device;
	struct usrc_driver driver;
	int err = 0, cancel;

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
	ours.dereg = usrc_verbs_dereg;
	ours.ctx = pd;
	ours.flags |= USRCACHE_NO_FORK | USRCACHE_RETRY_DEREG | USRCACHE_DEREG_IN_FREE;
	ours.private_access |= PRIVATE_ACCESS;
	/* Some providers read sysfs here. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	if (ibv_query_device(pd->context, &device))
		device = (struct ibv_device_attr) {};
	pthread_setcancelstate(cancel, NULL);
	driver = usrc_verbs_driver(&device);
	driver.reg_dmabuf = reg_dmabuf_mr;
	return usrc_cache_create(&ours, &driver, cache);
}
