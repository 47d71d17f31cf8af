/* SPDX-License-Identifier: MIT */
/*
 * Giving back what retired entries have of the adapter and of the module. These need the cache's
 * lock, and return the bytes that they have freed.
 */
#ifndef USRC_DEREG_H
#define USRC_DEREG_H

#include "cache/cache.h"

/* How many deregistrations one get or put takes on, unless the adapter is short. */
#define DEREG_BATCH 16

#pragma GCC visibility push(hidden)

/* Deregisters up to @most retired entries that nobody holds. It drops the lock meanwhile. */
size_t usrc_deregister(struct usrcache *cache, size_t most);

/* The same for entries that the adapter has refused to deregister before. Each is tried once. */
size_t usrc_retry_refused(struct usrcache *cache, size_t most);

/* Removes the watches of the idle entries. It runs no callback, and keeps the lock. */
size_t usrc_unwatch_idle(struct usrcache *cache);

#pragma GCC visibility pop

/* Ends a get or a put: it does that call's share of the deregistrations, and unlocks. */
static inline void usrc_cache_leave(struct usrcache *cache)
{
	if (has_backlog(&cache->ranges))
		usrc_deregister(cache, config_of(cache)->pins_only ? SIZE_MAX : DEREG_BATCH);
	usrc_cache_unlock_and_sweep(cache);
}

#endif
