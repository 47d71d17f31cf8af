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
 * gets fail with -EPERM. It has %USRCACHE_RETRY_DEREG, and its default limits
 * stay within the adapter's max_mr_size, and one rank's part of its max_mr.
 *
 * Memory that one of @attr's providers can export is registered with
 * ibv_reg_dmabuf_mr(), and if that fails with ibv_reg_mr(). Either way the keys
 * work with the buffer's own address, and the region's addr is its first byte.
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
