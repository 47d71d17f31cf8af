// SPDX-License-Identifier: MIT
/* How entries leave the index: by invalidation and by eviction. It all needs the lock. */
#include "cache/cache.h"
#include "cache/tree.h"

/* Notes that an entry's pages are no longer known to be those that are mapped. */
void usrc_untrack(struct usrcache *cache, struct entry *entry)
{
	if (entry->tracked)
		usrc_tree_remove(&kind_of(cache, entry)->tree, entry);
	entry->tracked = false;
}

/* Closes an entry's records. Returns true if another thread may have been getting through one. */
static bool close_records(struct usrcache *cache, const struct entry *entry)
{
	bool was_open = false;

	for_each_front(front, cache->fronts)
		was_open |= front_close_record(front_record(front, entry->record)) &&
			    front != cache->calling_front;
	return was_open;
}

/* Hides a live entry from lookups. It stays tracked, for the sake of usrcache_check(). */
void usrc_retire(struct usrcache *cache, struct entry *entry)
{
	struct index *index = index_for(cache, entry);
	struct kind *kind = kind_of(cache, entry);
	uint32_t was;

	/* Sequentially consistent, for the sake of open_record() in local.c. */
	was = __atomic_fetch_or(&entry->generation, GENERATION_HIDDEN, __ATOMIC_SEQ_CST);
	WRITE_ONCE(entry->slow_put, true);
	cold_of(entry)->needs_barrier = close_records(cache, entry) || !(was & GENERATION_UNSEEN);
	if (index)
		usrc_index_remove(index, entry);
	kind->entries--;
	kind->bytes -= entry->reg.len;
	list_del(&cold_of(entry)->link);
	list_add_tail(&cold_of(entry)->link, &cache->retiring);
	entry->state = ENTRY_RETIRING;
}

void usrc_evict_entry(struct usrcache *cache, struct entry *entry)
{
	usrc_retire(cache, entry);
	cache->stats.evictions++;
	cache->stats.device_evictions += !!entry->provider;
}

void usrc_invalidate_entry(struct usrcache *cache, struct entry *entry)
{
	usrc_untrack(cache, entry);
	if (entry->state == ENTRY_LIVE) {
		usrc_retire(cache, entry);
		cache->stats.invalidations++;
		cache->stats.device_invalidations += !!entry->provider;
	}
}

void usrc_invalidate(struct usrcache *cache, struct kind *kind, uintptr_t start, uintptr_t end)
{
	struct entry *entry;

	tree_for_each(entry, kind->tree, start, end)
		usrc_invalidate_entry(cache, entry);
}

void usrc_cache_watch_died(struct usrc_client *client, uint64_t cookie, enum usrcache_cause cause)
{
	struct usrcache *cache = cache_of(client);
	uint32_t id = usrc_cookie_index(cookie);
	struct entry *entry;

	(void)cause;
	if (id < cache->first_id || id >= settings_of(cache)->next_id)
		return;
	entry = usrc_entry_at(cache, id);
	if (cold_of(entry)->cookie != cookie || !entry->tracked)
		return;
	entry->watch.id = 0;
	usrc_invalidate_entry(cache, entry);
}

void usrc_cache_all_died(struct usrc_client *client, bool for_good)
{
	struct usrcache *cache = cache_of(client);

	if (for_good)
		cache->mode = USRCACHE_MONITOR_NONE;
	usrc_invalidate(cache, &cache->host, 0, UINTPTR_MAX);
}

/* Brings a tracked entry's watch over to the cache's own channel, if it has to be. */
void usrc_move_watch(struct usrcache *cache, struct entry *entry)
{
	const struct usrc_watch_range range = entry_watch_range(entry);

	if (usrc_watch_must_move(&cache->client, &entry->watch) &&
	    usrc_watch_move(&cache->client, &entry->watch, &range))
		usrc_invalidate_entry(cache, entry);
}

/*
 * Evicts an idle entry and returns its length, or 0 if it finds none.
 *
 * This is the clock algorithm, since a hit may not move an entry on a shared list. One
 * that was used since we last passed goes round again. So does one that is held, but we
 * give up after @patience of those.
 */
static size_t evict_one(struct usrcache *cache, struct kind *kind, size_t patience)
{
	size_t entries = kind->entries;

	usrc_refs_adopt_orphans(cache);
	for (size_t passed = 0; passed < 2 * entries; passed++) {
		struct entry *entry = entry_first(&kind->lru);
		struct refs refs = usrc_entry_refs(cache, entry);
		struct entry_cold *cold = cold_of(entry);

		if (refs.gets == refs.puts && (refs.gets == cold->gets_seen || passed >= entries)) {
			usrc_evict_entry(cache, entry);
			return entry->reg.len;
		}
		cold->gets_seen = refs.gets;
		list_del(&cold->link);
		list_add_tail(&cold->link, &kind->lru);
		if (refs.gets != refs.puts && !patience--)
			break;
	}
	return 0;
}

/* Where either kind will do, it is the one with more entries, so that neither starves the other. */
size_t usrc_evict_one(struct usrcache *cache, struct kind *kind, size_t patience)
{
	bool more_device = cache->device.entries > cache->host.entries;

	if (kind)
		return evict_one(cache, kind, patience);
	return evict_one(cache, more_device ? &cache->device : &cache->host, patience) ?:
	       evict_one(cache, more_device ? &cache->host : &cache->device, patience);
}

/* Evicts until @count entries or @bytes bytes have gone, and returns how many entries. */
size_t usrc_evict(struct usrcache *cache, struct kind *kind, size_t count, size_t bytes)
{
	size_t evicted = 0, len;

	while (evicted < count && bytes && (len = usrc_evict_one(cache, kind, SIZE_MAX))) {
		bytes -= min_size(bytes, len);
		evicted++;
	}
	return evicted;
}
