/* SPDX-License-Identifier: MIT */
/* A cache over a device that costs nothing, with limits that are checked but not reached. */
#ifndef NULL_DEVICE_H
#define NULL_DEVICE_H

#include <usrcache/local.h>

#include "measure.h"

static size_t registrations;

static inline int null_reg(void *ctx, const struct usrcache_request *what, void **handle)
{
	*handle = what->addr;
	++*(size_t *)ctx;
	return 0;
}

static inline int null_dereg(void *ctx, void *handle)
{
	(void)ctx;
	(void)handle;
	return 0;
}

static inline struct usrcache *null_cache(enum usrcache_monitor monitor)
{
	const struct usrcache_attr attr = {
		.size = sizeof(attr),
		.reg = null_reg,
		.dereg = null_dereg,
		.ctx = &registrations,
		.monitor = monitor,
		.max_entries = 1 << 20,
		.max_bytes = 1UL << 40,
	};
	struct usrcache *cache;
	int err = usrcache_create(&attr, &cache);

	require(!err, usrcache_last_error());
	return cache;
}

static inline void touch(struct usrcache *cache, const void *addr, size_t len)
{
	const struct usrcache_reg *reg;

	if (usrcache_get(cache, addr, len, USRCACHE_LOCAL_WRITE, &reg))
		require(0, usrcache_last_error());
	usrcache_put(cache, reg);
}

static inline struct usrcache_local *open_handle(struct usrcache *cache)
{
	struct usrcache_local *local;
	int err = usrcache_local_open(cache, &local);

	require(!err, usrcache_last_error());
	return local;
}

static inline __attribute__((__always_inline__))
void touch_inline(struct usrcache_local *local, const void *addr, size_t len)
{
	const struct usrcache_reg *reg;

	if (usrcache_local_get(local, addr, len, USRCACHE_LOCAL_WRITE, &reg))
		fail(usrcache_last_error());
	usrcache_local_put(local, reg);
}

#endif
