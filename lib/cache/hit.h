/* SPDX-License-Identifier: MIT */
/*
 * The hit, which takes no lock and makes no system call. It is one path:
 *
 *  1. Guess. If no event is pending, and the likeliest entry seems to serve, count a reference.
 *  2. If the entry's generation is then as it was, and has no flag, that is the hit.
 *  3. Otherwise, if the guess counted nothing, search the index and count what is found.
 *  4. Confirm that the counted entry serves. If it does not, take the reference back.
 *
 * The first two steps are here, for callers of ours that cannot afford a call. holders.h says why
 * a reference that is counted before the last check is enough.
 */
#ifndef USRC_HIT_H
#define USRC_HIT_H

#include "cache/cache.h"

/* Steps 1 and 2. Returns true for a hit. Either way, *@counted is the entry that it holds, or NULL. */
static __always_inline bool usrc_guess(struct usrcache *cache, uintptr_t addr, size_t len,
				       unsigned int access, struct entry **counted)
{
	struct cache_thread *thread = own_thread(&cache->ranges.holders);
	size_t slot = index_home_slot(&cache->ranges.index, &thread->probe, addr);
	struct entry *entry;
	uint32_t generation;

	*counted = NULL;
	/* In this order: a forked child finds every slot empty, and has no counter yet. */
	if (unlikely(!slot) || unlikely(!is_quiet(cache)))
		return false;
	entry = slot_entry(&cache->ranges.index, slot);
	/*
	 * Pairs with the release in usrc_publish(), so that we see all of the entry. The compiler
	 * may move this load before the last one in is_quiet(). That is safe, because the second
	 * load of the generation follows local_inc(), and so follows both.
	 */
	generation = load_fenced(&entry->generation) & ~GENERATION_FLAGS;
	barrier();
	if (unlikely(!entry_covers(entry, addr, len)) || unlikely(!entry_has_access(entry, access)))
		return false;

	local_inc(thread->refs[entry->id].gets);
	*counted = entry;
	/* Between the count and this load, usrc_fence_threads() supplies the barrier. */
	if (unlikely(load_fenced(&entry->generation) != generation))
		return false;
	local_inc(thread->hits);
	return true;
}

#pragma GCC visibility push(hidden)

/* Steps 3 and 4. Returns the entry, held, or NULL if the get needs the lock. */
struct entry *usrc_finish_hit(struct usrcache *cache, const struct lookup *lookup, struct entry *counted);

/* usrcache_get() for a handle, so that what it retires needs no barrier on the handle's account. */
int usrc_get_through(struct usrcache *cache, const struct front *front, const void *addr, size_t len,
		     unsigned int access, const struct usrcache_reg **reg);

#pragma GCC visibility pop

#endif
