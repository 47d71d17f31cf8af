/* SPDX-License-Identifier: MIT */
/* What our own libraries can tell a cache about an adapter, beyond struct usrcache_attr. */
#ifndef USRC_DRIVER_H
#define USRC_DRIVER_H

#include <usrcache/cache.h>

#include "core/util.h"

/* The access bits that the cache understands. Any others are the adapter's own. */
#define RIGHTS (USRCACHE_LOCAL_WRITE | USRCACHE_REMOTE_WRITE | USRCACHE_REMOTE_READ | \
		USRCACHE_REMOTE_ATOMIC)

/* Any field may be zero. */
struct usrc_driver {
	uint64_t adapter;	/* names the adapter, so that caches over it share its quota */
	size_t max_regs;	/* how many registrations the adapter can have */
	size_t max_reg_len;	/* and how long each can be */

	/* No call on another cache may run the dereg callback. */
	bool confine_callbacks;

	/* A request for device memory with any of these bits gets no page that it did not name. */
	unsigned int narrow_access;

	/*
	 * Registers device memory that its provider has exported, and leaves @fd open. If it
	 * fails, the reg callback is tried. Its registrations do not go through @keep.
	 */
	int (*reg_dmabuf)(void *ctx, const struct usrcache_request *what, int fd, uint64_t offset,
			  void **handle);

	/* Negative errnos that mean a shortage on some adapters, and a bad request on all. */
	int ambiguous_errors[3];
	/* Tells which, for a range that has no watch to show it. Without this, it is bad. */
	bool (*is_good_range)(const struct usrcache_request *what);

	/*
	 * Prepares a new registration to be kept idle, after which @dereg_kept takes the
	 * place of dereg. If it returns false, the registration ends at its last put.
	 */
	bool (*keep)(void *handle);
	int (*dereg_kept)(void *ctx, void *handle);

	/*
	 * Says why the calling thread's miss will not be cached. It may run under the
	 * cache's lock. @why is the module's error, or -ENODEV for no monitor, -EFBIG for
	 * too long a range, -EOPNOTSUPP for memory that no provider will vouch for, or -EAGAIN
	 * for pages that keep changing, and then comes before the reg callback; or -ENOBUFS
	 * for a cache full of held entries, and comes after.
	 */
	void (*not_cached)(int why);
};

/* usrcache_create(), with a driver. */
int usrc_cache_create(const struct usrcache_attr *attr, const struct usrc_driver *driver,
		      struct usrcache **cache);

#endif
