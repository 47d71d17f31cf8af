// SPDX-License-Identifier: MIT
#include <string.h>

#include "cache/identity.h"

/* How many of a span's identities are checked each time the lock is dropped. */
#define PARTS_AT_ONCE 32

/* All entries are checked each time that one part in this many of the limit has been registered. */
#define GROWTH_PART 32

/* Copies some of an entry's parts, from number @first on, and returns how many. */
static size_t copy_parts(const struct entry *entry, size_t first, struct part *parts)
{
	const struct span *span = entry->identity.span;
	size_t count;

	if (!span) {
		parts[0] = (struct part) { entry_start(entry), entry->identity.id };
		return !first;
	}
	count = min_size(span->count - first, PARTS_AT_ONCE);
	memcpy(parts, span->parts + first, count * sizeof(*parts));
	return count;
}

bool usrc_identity_check(struct usrcache *cache, struct entry *entry)
{
	const struct usrcache_provider *provider = provider_at(config_of(cache), entry->provider);
	struct part parts[PARTS_AT_ONCE];
	uint64_t cookie = cold_of(entry)->cookie;
	size_t count;

	for (size_t done = 0; entry->tracked && (count = copy_parts(entry, done, parts)); done += count) {
		struct outing outing = usrc_cache_step_out(cache);
		bool same = true;

		for (size_t i = 0; i < count && same; i++)
			same = provider_confirms(provider, parts[i].addr, parts[i].id);
		usrc_cache_step_in(cache, outing);

		if (cold_of(entry)->cookie != cookie)
			return false;
		if (!same)
			usrc_invalidate_entry(&cache->ranges, entry);
	}
	return entry->tracked;
}

void usrc_identity_sweep_range(struct usrcache *cache, uintptr_t start, uintptr_t end,
			       unsigned int number, uint64_t id)
{
	struct tree_place place = TREE_START;
	struct entry *entry;

	while ((entry = usrc_tree_next(cache->ranges.device.tree, start, end, place))) {
		/* The entry itself may be reused while we ask. */
		place = place_of(entry);
		if (!entry_is_of(entry, number, id))
			usrc_identity_check(cache, entry);
	}
}

void usrc_identity_sweep(struct usrcache *cache)
{
	cache->sweep.new_bytes = 0;
	usrc_identity_sweep_range(cache, 0, UINTPTR_MAX, 0, 0);
}

/* Checks the entry after the one that was checked last, and returns how many allocations it has. */
static size_t check_next(struct usrcache *cache)
{
	struct entry_cold *tree = cache->ranges.device.tree;
	struct entry *entry = usrc_tree_next(tree, 0, UINTPTR_MAX, cache->sweep.cursor) ?:
			      usrc_tree_next(tree, 0, UINTPTR_MAX, TREE_START);
	size_t count = entry->identity.span ? entry->identity.span->count : 1;

	cache->sweep.cursor = place_of(entry);
	usrc_identity_check(cache, entry);
	return count;
}

/*
 * A provider that we ask may make a get of its own. That get must not start another sweep, or it
 * would recurse for ever. Threads with no number share the flag, which at worst makes one of them
 * miss a sweep. Returns the flag, set, or NULL if there is to be no sweep.
 */
static bool *begin_sweep(struct usrcache *cache)
{
	bool *sweeping = &own_thread(&cache->ranges.holders)->sweeping;

	if (*sweeping || !cache->ranges.device.tree)
		return NULL;
	*sweeping = true;
	return sweeping;
}

void usrc_identity_sweep_for_room(struct usrcache *cache, size_t most)
{
	bool *sweeping = begin_sweep(cache);

	if (!sweeping)
		return;
	if (cache->ranges.device.entries <= most)
		usrc_identity_sweep(cache);
	else
		while (most-- && cache->ranges.device.tree)
			check_next(cache);
	*sweeping = false;
}

void usrc_identity_check_in_turn(struct usrcache *cache, size_t count)
{
	size_t left = cache->ranges.device.entries;
	bool *sweeping = begin_sweep(cache);

	if (!sweeping)
		return;
	cache->sweep.credit = (long)count + (cache->sweep.credit < 0 ? cache->sweep.credit : 0);
	while (left-- && cache->sweep.credit > 0 && cache->ranges.device.tree) {
		size_t checked = check_next(cache);

		cache->sweep.credit -= (long)checked;
	}
	*sweeping = false;
}

void usrc_identity_before_growth(struct usrcache *cache, size_t len)
{
	cache->sweep.new_bytes += len;
	if (cache->sweep.new_bytes >= cache->ranges.device.max_bytes / GROWTH_PART)
		usrc_identity_sweep_for_room(cache, SIZE_MAX);
}
