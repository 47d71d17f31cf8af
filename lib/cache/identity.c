// SPDX-License-Identifier: MIT
#include <string.h>

#include "cache/identity.h"

/* How many of a span's identities are checked each time the lock is dropped. */
#define PARTS_AT_ONCE 32

/*
 * All entries are checked each time that the cache has registered one part in this many of its
 * smallest GPU, or of its limit if that is less.
 */
#define GROWTH_PART 32

/* Copies some of an entry's parts, from number @first to before @end, and returns how many. */
static size_t copy_parts(const struct entry *entry, size_t first, size_t end, struct part *parts)
{
	const struct span *span = entry->identity.span;
	size_t count;

	if (!span) {
		parts[0] = (struct part) { entry_start(entry), entry->identity.id };
		return !first;
	}
	count = min_size(min_size(span->count, end) - first, PARTS_AT_ONCE);
	memcpy(parts, span->parts + first, count * sizeof(*parts));
	return count;
}

/* usrc_identity_check(), for the parts from number @first to before @end. */
static bool check_parts(struct usrcache *cache, struct entry *entry, size_t first, size_t end)
{
	const struct usrcache_provider *provider = provider_at(config_of(cache), entry->provider);
	struct part parts[PARTS_AT_ONCE];
	uint64_t cookie = cold_of(entry)->cookie;
	size_t count;

	for (; entry->tracked && (count = copy_parts(entry, first, end, parts)); first += count) {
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

bool usrc_identity_check(struct usrcache *cache, struct entry *entry)
{
	return check_parts(cache, entry, 0, SIZE_MAX);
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

/* Gives the device entry whose turn it is. There must be one. */
static struct entry *next_in_turn(struct usrcache *cache)
{
	struct entry_cold *tree = cache->ranges.device.tree;
	struct entry *entry = usrc_tree_next(tree, 0, UINTPTR_MAX, cache->sweep.cursor) ?:
			      usrc_tree_next(tree, 0, UINTPTR_MAX, TREE_START);

	cache->sweep.cursor = place_of(entry);
	return entry;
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
			usrc_identity_check(cache, next_in_turn(cache));
	*sweeping = false;
}

void usrc_identity_check_in_turn(struct usrcache *cache, size_t count)
{
	size_t left = min_size(count, cache->ranges.device.entries);
	bool *sweeping = begin_sweep(cache);

	if (!sweeping)
		return;
	while (left-- && cache->ranges.device.tree) {
		struct entry *entry = next_in_turn(cache);
		struct span *span = entry->identity.span;
		size_t part = span ? span->turns++ % span->count : 0;

		check_parts(cache, entry, part, part + 1);
	}
	*sweeping = false;
}

void usrc_identity_before_growth(struct usrcache *cache, size_t len)
{
	size_t scale = min_size(cache->ranges.device.max_bytes, cache->providers.least_capacity);

	cache->sweep.new_bytes += len;
	if (cache->sweep.new_bytes >= scale / GROWTH_PART)
		usrc_identity_sweep_for_room(cache, SIZE_MAX);
}
