/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_VERBS_H
#define USRCACHE_VERBS_H

#include <infiniband/verbs.h>
#include <usrcache/cache.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * usrcache_verbs_create() - Make a cache of memory regions
 * @pd: The protection domain, which must outlive the cache.
 * @attr: Settings, with reg, dereg and ctx left NULL. May be NULL.
 * @cache: Receives a cache for all the calls of <usrcache/cache.h>.
 *
 * Its access bits are IBV_ACCESS_*. Requests with IBV_ACCESS_ZERO_BASED,
 * IBV_ACCESS_ON_DEMAND or IBV_ACCESS_MW_BIND are private. In a forked child,
 * gets fail with -EPERM. It has %USRCACHE_RETRY_DEREG, for regions to which a
 * window is still bound, and %USRCACHE_DEREG_IN_FREE. Its default limits stay within the adapter's
 * max_mr_size, and one rank's part of its max_mr. No merged entry or piece exceeds max_mr_size.
 * With a memlock limit of 0, gets fail with -EPERM and a message that names the limit.
 *
 * The qedr and bnxt_re drivers report a shortage as EFAULT or EIO, and qedr also as
 * EINVAL. If the address is good, the cache then evicts up to twice the request's length.
 * A bad address fails at once. Before Linux 5.14 the cache can tell the two apart only
 * for a range that it watches.
 *
 * The cache cannot know that its adapter has failed or been removed, and goes on giving
 * cached keys. On IBV_EVENT_DEVICE_FATAL, call usrcache_destroy_ex() with
 * %USRCACHE_DESTROY_FORCE, or usrcache_flush() until the holders are done. Both succeed.
 *
 * After ibv_fork_init(), or with RDMAV_FORK_SAFE, libibverbs hides registered pages from
 * a child. The cache undoes that for its entries, so a child can read its copy of a cached
 * buffer, and entries split no mappings. That is safe where the kernel reports that it
 * copies pinned pages at fork, as Linux does from 5.13. On other kernels the pages stay
 * hidden, and each registration ends at its last put.
 *
 * Memory that one of @attr's providers can export is registered with
 * ibv_reg_dmabuf_mr(), and if that fails with ibv_reg_mr(). Either way the keys
 * work with the buffer's own address, and the region's addr is its first byte.
 * ZERO_BASED, ON_DEMAND and MW_BIND requests always use ibv_reg_mr(). A region of
 * device memory that is registered by address always has local write access. Without
 * that, and with no peer memory module, Linux 5.10 would register blank pages rather
 * than fail. For device memory, EFAULT and EIO are taken to mean that the adapter's
 * window onto it is full, and only device entries are evicted for them.
 *
 * Return: As usrcache_create().
 */
int usrcache_verbs_create(struct ibv_pd *pd, const struct usrcache_attr *attr,
			  struct usrcache **cache);

/**
 * usrcache_verbs_mr() - The memory region of a registration
 * @reg: From a cache made by usrcache_verbs_create(), and held.
 *
 * Return: The region, which belongs to the cache: never deregister it.
 */
static inline struct ibv_mr *usrcache_verbs_mr(const struct usrcache_reg *reg)
{
	return (struct ibv_mr *)reg->handle;
}

/**
 * usrcache_verbs_lkey() - The local key of a registration
 * @reg: As for usrcache_verbs_mr().
 *
 * Return: The key, for use with the buffer's own address.
 */
static inline uint32_t usrcache_verbs_lkey(const struct usrcache_reg *reg)
{
	return usrcache_verbs_mr(reg)->lkey;
}

/**
 * usrcache_verbs_rkey() - The remote key of a registration
 * @reg: As for usrcache_verbs_mr().
 *
 * Return: The key. Unless the request was private, it opens whole pages, or whole
 * allocations of device memory, and stays valid after the put.
 */
static inline uint32_t usrcache_verbs_rkey(const struct usrcache_reg *reg)
{
	return usrcache_verbs_mr(reg)->rkey;
}

#ifdef __cplusplus
}
#endif

#endif
