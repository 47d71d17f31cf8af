/* SPDX-License-Identifier: MIT */
/*
 * Keeping within the cache's own limits, and the process's quotas. It all needs the cache's lock.
 *
 * An entry can be larger than what its holders asked for, and cannot be evicted while they hold
 * it. Under a memlock limit those extra pages could make another registration fail. So there an
 * entry that has left the cache, but lingers because it is held, still takes room, and a merged
 * entry that finds no room is not used. All extra pages together then stay within max_bytes.
 *
 * The default limit on device memory is there to bound idle entries. So an entry that does not fit
 * it is over the limit: it takes no room, serves other gets while it is held, and ends at its last put.
 */
#ifndef USRC_ROOM_H
#define USRC_ROOM_H

#include "cache/cache.h"

#pragma GCC visibility push(hidden)

/* Evicts until @len more bytes of this kind fit the cache's own limit. Returns whether they do. */
bool usrc_make_room(struct ranges *ranges, struct kind *kind, size_t len);

/*
 * Evicts until a pending entry fits every limit, and counts it against the quotas. It may drop
 * the lock, to make other clients evict. Returns whether the entry fits, and is still tracked.
 */
bool usrc_make_room_for_entry(struct usrcache *cache, const struct entry *entry);

#pragma GCC visibility pop

static inline bool has_room(const struct kind *kind, size_t len)
{
	return len <= kind->max_bytes && bytes_in_use(kind) <= kind->max_bytes - len;
}

static inline bool is_at_max_entries(const struct usrcache *cache)
{
	return quota_use(&cache->ranges, USRC_QUOTA_ENTRIES) >= limits_of(cache)->max_entries;
}

#endif
