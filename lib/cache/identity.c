// SPDX-License-Identifier: MIT
#include <string.h>

#include "cache/identity.h"

/* How many of a span's identities are checked each time the lock is dropped. */
#define PARTS_AT_ONCE 32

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
	usrc_identity_sweep_range(cache, 0, UINTPTR_MAX, 0, 0);
}

/* Checks @count device entries, going on from where the last batch ended. */
static void sweep_batch(struct usrcache *cache, size_t count)
{
	const struct kind *device = &cache->ranges.device;

	while (count-- && device->tree) {
		struct entry *entry = usrc_tree_next(device->tree, 0, UINTPTR_MAX, cache->identity_cursor) ?:
				      usrc_tree_next(device->tree, 0, UINTPTR_MAX, TREE_START);

		cache->identity_cursor = place_of(entry);
		usrc_identity_check(cache, entry);
	}
}

/*
 * A provider that we ask may make a get of its own, which is short too. That get must not ask
 * the provider again, or it would recurse for ever. Threads with no number share the flag,
 * which at worst makes one of them evict a good entry.
 */
void usrc_identity_sweep_for_room(struct usrcache *cache, size_t most)
{
	struct cache_thread *thread = own_thread(&cache->ranges.holders);

	if (thread->sweeping || !cache->ranges.device.tree)
		return;
	thread->sweeping = true;
	if (cache->ranges.device.entries <= most)
		usrc_identity_sweep(cache);
	else
		sweep_batch(cache, most);
	thread->sweeping = false;
}
