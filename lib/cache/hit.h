/* SPDX-License-Identifier: MIT */
/* The hit itself, for usrcache_get() and for our own callers that cannot afford a call. */
#ifndef USRC_HIT_H
#define USRC_HIT_H

#include "cache/cache.h"

static inline struct cache_thread *own_part(struct usrcache *cache)
{
	return (struct cache_thread *)((char *)cache->threads + usrc_self_offset);
}

/* This is &thread->refs[entry->id], worked out in one register. A hit has no other to spare. */
static inline struct refs *own_refs(const struct cache_thread *thread, const struct entry *entry)
{
	return (struct refs *)((thread->refs_index + entry->id) * sizeof(struct refs));
}

static inline bool is_quiet(const struct usrcache *cache)
{
	/* Pairs with unshare_device(): a new counter never meets the old one's value. */
	const uint64_t *changes = load_acquire(&cache->changes);
	/*
	 * Pairs with the release in usrc_cache_set_handled(): if all events are handled,
	 * the entries that they invalidated are already out of the index.
	 */
	uint64_t handled = load_acquire(&cache->changes_handled);

	return load_fenced(changes) == handled;
}

/*
 * Takes a reference if the entry serves. Otherwise it may leave one in thread->raced. The
 * entry must have been found through the thread's probe, and the cache found quiet.
 */
static inline bool try_entry(struct cache_thread *thread, struct entry *entry, uintptr_t addr,
			     size_t len, unsigned int access)
{
	uint32_t generation = load_acquire(&entry->generation);

	if (unlikely(generation & GENERATION_HIDDEN) || unlikely(!entry_covers(entry, addr, len)))
		return false;
	if (unlikely(load_fenced(&entry->reg.access) != access) &&
	    !access_allows(load_acquire(&entry->reg.access), access))
		return false;
	/* Between this and the load, usrc_fence_threads() supplies the barrier. */
	local_inc(own_refs(thread, entry)->gets);
	if (unlikely(load_fenced(&entry->generation) != generation)) {
		thread->raced = entry;
		return false;
	}
	local_inc(thread->hits);
	return true;
}

/*
 * Holds the likeliest entry for a range, if that one serves. If it returns NULL, the caller
 * must go on to usrcache_get_ex(), which searches, and drops any reference that was left.
 */
static inline const struct usrcache_reg *usrc_try_hit(struct usrcache *cache, const void *addr,
						      size_t len, unsigned int access)
{
	struct cache_thread *thread = own_part(cache);
	struct entry *entry = index_guess(&cache->index, &thread->probe, (uintptr_t)addr);

	/* In this order: a forked child finds no entry, and has no counter yet. */
	if (unlikely(!entry) || unlikely(!is_quiet(cache)))
		return NULL;
	return likely(try_entry(thread, entry, (uintptr_t)addr, len, access)) ? &entry->reg : NULL;
}

#endif
