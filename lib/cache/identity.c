// SPDX-License-Identifier: MIT
/*
 * Finding out that a device entry's memory has gone. Nothing tells us, so we ask its provider.
 * libfabric does the same for CUDA, at each hit (cuda_mm_valid(), in cuda_mem_monitor.c).
 *
 * It all needs the lock, and drops it to ask.
 */
#include <string.h>

#include "cache/provider.h"
#include "cache/tree.h"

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

/*
 * Tells whether a device entry is of the memory that is there now, and invalidates it if not.
 *
 * It takes no reference, which would keep a thread that is short from evicting the entry. So
 * unless the caller holds it, the entry may be in another use by the time that this returns.
 */
bool usrc_identity_check(struct usrcache *cache, struct entry *entry)
{
	const struct usrcache_provider *provider = provider_at(cache, entry->provider);
	struct part parts[PARTS_AT_ONCE];
	uint64_t cookie = cold_of(entry)->cookie;
	size_t count;
	int cancel;

	for (size_t done = 0; entry->tracked && (count = copy_parts(entry, done, parts)); done += count) {
		bool same = true;

		cancel = usrc_cache_step_out(cache);
		for (size_t i = 0; i < count && same; i++)
			same = provider_confirms(provider, parts[i].addr, parts[i].id);
		usrc_cache_step_in(cache, cancel);

		if (cold_of(entry)->cookie != cookie)
			return false;
		if (!same)
			usrc_invalidate_entry(cache, entry);
	}
	return entry->tracked;
}

/*
 * Checks the device entries over a range. Those that are of allocation @id of provider @number
 * alone are passed over: the caller has just asked.
 */
void usrc_identity_sweep_range(struct usrcache *cache, uintptr_t start, uintptr_t end,
			       unsigned int number, uint64_t id)
{
	struct entry *entry = usrc_tree_next(cache->device.tree, start, end, NULL);

	while (entry) {
		/* Its place in the tree, which the entry itself may lose while we ask. */
		const struct entry place = { .reg.addr = entry->reg.addr, .id = entry->id };

		if (!entry_is_of(entry, number, id))
			usrc_identity_check(cache, entry);
		entry = usrc_tree_next(cache->device.tree, start, end, &place);
	}
}

void usrc_identity_sweep(struct usrcache *cache)
{
	usrc_identity_sweep_range(cache, 0, UINTPTR_MAX, 0, 0);
}

/* Checks @count device entries, going on from where the last batch ended. */
static void sweep_batch(struct usrcache *cache, size_t count)
{
	while (count-- && cache->device.tree) {
		const struct entry place = { .reg.addr = cache->swept_addr, .id = cache->swept_id };
		struct entry *entry = usrc_tree_next(cache->device.tree, 0, UINTPTR_MAX, &place) ?:
				      usrc_tree_next(cache->device.tree, 0, UINTPTR_MAX, NULL);

		cache->swept_addr = entry->reg.addr;
		cache->swept_id = entry->id;
		usrc_identity_check(cache, entry);
	}
}

/*
 * Checks device entries for a get that is short of room: all, unless there are more than @most.
 * A full cache is short at every miss, so the cost must not grow with the number of entries.
 *
 * A provider that we ask may make a get of its own, which is short too. That get must not ask
 * the provider again, or it would recurse for ever. Threads with no number share the flag,
 * which at worst makes one of them evict a good entry.
 */
void usrc_identity_sweep_for_room(struct usrcache *cache, size_t most)
{
	struct device_thread *thread = own_device_part(cache);

	if (thread->sweeping || !cache->device.tree)
		return;
	thread->sweeping = true;
	if (cache->device.entries <= most)
		usrc_identity_sweep(cache);
	else
		sweep_batch(cache, most);
	thread->sweeping = false;
}
