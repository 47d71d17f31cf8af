/* SPDX-License-Identifier: MIT */
/*
 * The core: the ranges that a cache keeps, and every step in the life of an entry. It knows
 * nothing of adapters or the module, and runs none of the program's code. All of it needs the
 * cache's lock, and none of it drops that.
 *
 *	free -> pending -> live -> retiring -> held -> idle -> deregistering -> free
 *
 * A pending entry that cannot be kept goes straight to held or idle, and a retiring entry that
 * nobody holds goes straight to idle. An idle entry may give its watch up early, and one that the
 * adapter refuses to deregister waits for another try. entry.h says what each state means.
 */
#ifndef USRC_RANGES_H
#define USRC_RANGES_H

#include "cache/holders.h"
#include "cache/tree.h"
#include "watch/quota.h"

/* The entries of host memory, or those of device memory. Each has its own limit on bytes. */
struct kind {
	struct entry_cold *tree;	/* the tracked entries */
	uint64_t insertions;		/* into that tree, ever */
	struct list lru;		/* the live ones */
	size_t entries, bytes;		/* on that list */
	size_t nr_refused, refused_bytes;
	size_t lingering_bytes;		/* see room.h */
	size_t over_limit_bytes;	/* the part of @bytes that takes no room: see there too */
	size_t max_bytes;
	uint64_t evictions, invalidations;
};

struct ranges {
	struct index index;		/* of the live entries of both kinds, but for spans */
	struct index spans;		/* those, where no guess can find one that does not suit */
	struct entry_pool pool;
	struct kind host, device;
	struct list retiring, idle, refused;
	bool counts_lingering;		/* constant: a memlock limit binds the process */
	uint64_t merges;
	struct holders holders;
};

#pragma GCC visibility push(hidden)

/* @ranges must be zeroed. */
void usrc_ranges_init(struct ranges *ranges, struct entry_chunks *memory,
		      const struct usrc_settings *settings, bool has_membarrier);
void usrc_ranges_destroy(struct ranges *ranges);

/* An entry is tracked while its memory is known to be unchanged. Only then can it be invalidated. */
void usrc_track(struct ranges *ranges, struct entry *entry);
void usrc_untrack(struct ranges *ranges, struct entry *entry);

/* Makes a pending, tracked entry live. Returns false if there is no memory. */
bool usrc_publish(struct ranges *ranges, struct entry *entry);

/* Hides a live entry from lookups. It stays tracked, for the sake of usrcache_check(). */
void usrc_retire(struct ranges *ranges, struct entry *entry);
void usrc_evict_entry(struct ranges *ranges, struct entry *entry);

/* For an entry in any state, or for all over a range, whose memory has changed. */
void usrc_invalidate_entry(struct ranges *ranges, struct entry *entry);
void usrc_invalidate(struct ranges *ranges, struct kind *kind, uintptr_t start, uintptr_t end);

/*
 * Evicts an entry that nobody holds, of @kind or, if that is NULL, of either. Returns its length,
 * or 0 if there is none, or if it has passed over @patience held entries.
 */
size_t usrc_evict_one(struct ranges *ranges, struct kind *kind, size_t patience);

/* The same until @count entries or @bytes bytes have gone. Returns how many entries did. */
size_t usrc_evict(struct ranges *ranges, struct kind *kind, size_t count, size_t bytes);

/* Retires an entry or makes it idle, as its last put should. It does nothing to one that is held. */
void usrc_settle(struct ranges *ranges, struct entry *entry, bool evict);

/* Queues an entry at the front, so that a last put deregisters its own before any backlog. */
void usrc_set_idle(struct ranges *ranges, struct entry *entry);

/* Sorts the retiring entries into the held and the idle, with at most one barrier for all. */
void usrc_sort_retiring(struct ranges *ranges);

/* Ends a deregistration. The entry is freed, unless the adapter has @refused. */
void usrc_deregistered(struct ranges *ranges, struct entry *entry, bool refused);

#pragma GCC visibility pop

static inline struct kind *kind_of(struct ranges *ranges, const struct entry *entry)
{
	return entry->provider ? &ranges->device : &ranges->host;
}

static inline size_t nr_refused(const struct ranges *ranges)
{
	return ranges->host.nr_refused + ranges->device.nr_refused;
}

/* What a kind counts against its limit. */
static inline size_t bytes_in_use(const struct kind *kind)
{
	return kind->bytes - kind->over_limit_bytes + kind->refused_bytes + kind->lingering_bytes;
}

/* What the cache counts against a quota of the process. */
static inline size_t quota_use(const struct ranges *ranges, enum usrc_quota_kind kind)
{
	if (kind == USRC_QUOTA_BYTES)
		return bytes_in_use(&ranges->host);
	return ranges->host.entries + ranges->device.entries + nr_refused(ranges);
}

/* Makes a live entry the last that eviction comes to. */
static inline void evict_last(struct ranges *ranges, struct entry *entry)
{
	list_move_tail(&cold_of(entry)->link, &kind_of(ranges, entry)->lru);
}

/* Tells whether entries are waiting to be deregistered. */
static inline bool has_backlog(const struct ranges *ranges)
{
	return !list_empty(&ranges->idle) || !list_empty(&ranges->retiring);
}

/* Lets this thread count every entry, and any that the index may gain before it next grows. */
static inline void extend_own_refs(struct ranges *ranges)
{
	usrc_holders_extend(&ranges->holders,
			    max_size(pool_end(&ranges->pool) + 1, index_id_limit(&ranges->index)));
}

#endif
