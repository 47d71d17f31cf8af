/* SPDX-License-Identifier: MIT */
/* The hit itself, for usrcache_get() and for our own callers that cannot afford a call. */
#ifndef USRC_HIT_H
#define USRC_HIT_H

#include "cache/cache.h"

static inline struct cache_thread *own_part(struct usrcache *cache)
{
	return (struct cache_thread *)((char *)cache->threads + usrc_self_offset);
}

static inline bool is_quiet(const struct usrcache *cache)
{
	/*
	 * The inner load pairs with unshare_device(): if we see the new counter, we do not see a
	 * changes_handled that belongs to the old one. The outer load is an acquire only to keep it
	 * before the load of changes_handled.
	 */
	uint64_t changes = load_acquire(load_acquire(&cache->changes));

	/*
	 * Pairs with the release in usrc_cache_set_handled(): if all events are handled,
	 * the entries that they invalidated are already out of the index.
	 */
	return load_fenced(&cache->changes_handled) == changes;
}

/*
 * Takes a reference if the entry serves. Otherwise it may leave one in thread->raced. The
 * entry must have been found through the thread's probe, and the cache found quiet. The count
 * is found by @slot and not by entry->id, so that the processor can fetch both at once.
 */
static inline bool try_slot(struct cache_thread *thread, size_t slot, struct entry *entry,
			    uintptr_t addr, size_t len, unsigned int access)
{
	/*
	 * Pairs with the release that made the entry live, so that we see all of it. If it is
	 * hidden or unseen, the last test fails. Such an entry is counted all the same, and looks
	 * held until the caller drops thread->raced.
	 *
	 * The compiler may move this load before the last one in is_quiet(). That is safe, because
	 * the second load of the generation follows local_inc(), and so follows both.
	 */
	uint32_t generation = load_fenced(&entry->generation) & ~GENERATION_FLAGS;

	barrier();
	if (unlikely(!entry_covers(entry, addr, len)))
		return false;
	if (unlikely(load_fenced(&entry->reg.access) != access) &&
	    !access_allows(load_acquire(&entry->reg.access), access))
		return false;
	/* Between this and the load, usrc_fence_threads() supplies the barrier. */
	local_inc(thread->refs[slot - ENTRY_FIRST_CHUNK].gets);
	if (unlikely(load_fenced(&entry->generation) != generation)) {
		thread->raced = entry;
		return false;
	}
	local_inc(thread->hits);
	return true;
}

/* The same for an entry that a search has found. */
static inline bool try_entry(struct cache_thread *thread, struct entry *entry, uintptr_t addr,
			     size_t len, unsigned int access)
{
	return entry_mark_seen(entry) && try_slot(thread, slot_of(entry), entry, addr, len, access);
}

/*
 * Holds the likeliest entry for a range, if that one serves. If it returns NULL, the caller
 * must go on to usrcache_get_ex(), which searches, and drops any reference that was left.
 * A get with USRCACHE_GET_PRIVATE does neither.
 */
static __always_inline const struct usrcache_reg *usrc_try_hit(struct usrcache *cache, const void *addr,
							       size_t len, unsigned int access)
{
	struct cache_thread *thread = own_part(cache);
	size_t slot = index_home_slot(&cache->index, &thread->probe, (uintptr_t)addr);
	struct entry *entry;

	/* In this order: a forked child finds no entry, and has no counter yet. */
	if (!slot_entry(&cache->index, slot, &entry) || unlikely(!is_quiet(cache)))
		return NULL;
	if (unlikely(!try_slot(thread, slot, entry, (uintptr_t)addr, len, access)))
		return NULL;
	return &entry->reg;
}

#endif
