// SPDX-License-Identifier: MIT
/* What a cache gives up for the rest of the process. These calls come from lib/watch. */
#include "cache/cache.h"

/*
 * A plugin may have been unloaded without destroying its cache. The cache then forgets its
 * registrations as they end, since its callbacks have gone.
 */
static void lock_as_visitor(struct usrcache *cache)
{
	uint64_t home = settings_of(cache)->callbacks_home;
	bool unloaded = home && usrc_loaded_at((void *)attr_of(cache)->dereg) != home;

	usrc_cache_lock(cache);
	if (unloaded)
		cache->forgetting = true;
}

static bool wants_registrations(const struct usrc_demand *demand)
{
	return demand->resource == USRC_REGISTRATIONS || demand->resource == USRC_DEVICE_MEMORY;
}

static size_t give_watches(struct usrcache *cache, const struct usrc_demand *demand)
{
	size_t freed = usrc_unwatch_idle(cache);

	if (freed || cache->mode != USRCACHE_MONITOR_KERNEL)
		return freed;
	usrc_evict(cache, &cache->host, demand->entries, demand->bytes);
	return usrc_unwatch_idle(cache);
}

/* Evicts what can help. A device entry has no watch, and seldom counts as locked memory. */
static size_t evict_for(struct usrcache *cache, const struct usrc_demand *demand)
{
	size_t evicted = 0;

	if (demand->resource != USRC_DEVICE_MEMORY)
		evicted = usrc_evict(cache, &cache->host, demand->entries, demand->bytes);
	if (evicted || !wants_registrations(demand))
		return evicted;
	return usrc_evict(cache, &cache->device, demand->entries, demand->bytes);
}

static size_t give_registrations(struct usrcache *cache, const struct usrc_demand *demand)
{
	size_t freed = usrc_deregister(cache, SIZE_MAX) ?: usrc_retry_refused(cache, SIZE_MAX);

	/* What we evict may turn out to be held after all, or be refused. */
	while (!freed && list_empty(&cache->retiring) && evict_for(cache, demand))
		freed = usrc_deregister(cache, SIZE_MAX);
	return freed;
}

size_t usrc_cache_give_way(struct usrc_client *client, const struct usrc_demand *demand)
{
	struct usrcache *cache = cache_of(client);
	size_t freed = 0;

	lock_as_visitor(cache);
	/* Entries whose memory has been freed go before any that could still be hit. */
	if (wants_registrations(demand) && !cache->forgetting)
		usrc_identity_sweep_for_room(cache, SWEEP_BATCH);
	usrc_watch_collect(client);
	if (!demand->own && demand->resource == USRC_WATCHES)
		freed = give_watches(cache, demand);
	else if (demand->own || !confines_callbacks(cache))
		freed = give_registrations(cache, demand);
	else if (list_empty(&cache->idle) && list_empty(&cache->retiring))
		/* This frees nothing yet, but its owner is woken, and a later get will fit. */
		evict_for(cache, demand);
	usrc_cache_unlock(cache);
	return freed;
}

static void evict_for_quota(struct usrcache *cache, enum usrc_quota_kind kind, size_t amount)
{
	size_t counted = cache->client.quotas[kind].used, use = quota_use(cache, kind);

	/* Dead entries go first, and may be enough. */
	amount -= counted > use ? min_size(counted - use, amount) : 0;
	if (kind == USRC_QUOTA_BYTES)
		usrc_evict(cache, &cache->host, SIZE_MAX, amount);
	else
		usrc_evict(cache, NULL, amount, SIZE_MAX);
}

void usrc_cache_shrink(struct usrc_client *client, enum usrc_quota_kind kind, size_t amount,
		       bool no_callbacks)
{
	struct usrcache *cache = cache_of(client);

	lock_as_visitor(cache);
	usrc_watch_collect(client);
	evict_for_quota(cache, kind, amount);
	/* Otherwise its owner is woken, and the room comes free at its next call. */
	if (!no_callbacks && !confines_callbacks(cache))
		usrc_deregister(cache, SIZE_MAX);
	usrc_cache_unlock(cache);
}

/*
 * A cache that has a descriptor is left to whoever polls that. Without the cache's lock the answer
 * may be out of date, but only if another thread is in a call on that cache at this moment.
 */
__racy bool usrc_cache_has_dead(const struct usrc_client *client)
{
	const struct usrcache *cache = cache_of(client);

	return (cache->backlog || load_acquire(client->changes) != client->changes_collected) &&
	       !cache->wakeup.open && !confines_callbacks(cache);
}

void usrc_cache_release_dead(struct usrc_client *client)
{
	struct usrcache *cache = cache_of(client);

	lock_as_visitor(cache);
	usrc_watch_collect(client);
	usrc_deregister(cache, SIZE_MAX);
	usrc_cache_unlock(cache);
}

static void evict_idle_private(struct usrcache *cache)
{
	/*
	 * From here on every put takes the lock. After the barrier, a put that has not seen this
	 * shows in the counts. So either we evict an entry, or its last put does.
	 */
	usrc_cache_set_handled(cache, cache->client.changes_collected - 1);
	usrc_refs_adopt_orphans(cache);
	usrc_refs_fence(cache);
	for (struct list *link = cache->host.lru.next, *next; link != &cache->host.lru; link = next) {
		struct entry *entry = entry_of_link(link);

		next = link->next;
		if (entry_may_be_private(entry) && !usrc_entry_is_held(cache, entry))
			usrc_evict_entry(cache, entry);
	}
}

/* Waits for the deregistrations that other threads are in the middle of. It drops the lock. */
static void wait_for_deregistrations(struct usrcache *cache, unsigned int *patience)
{
	int cancel;

	for (uint32_t id = cache->first_id; cache->callers && id < settings_of(cache)->next_id; id++) {
		const struct entry *entry = usrc_entry_at(cache, id);
		uint64_t cookie = cold_of(entry)->cookie;

		while (entry->state == ENTRY_DEREGISTERING && !entry->provider &&
		       cold_of(entry)->cookie == cookie && *patience) {
			--*patience;
			cancel = usrc_cache_step_out(cache);
			usrc_pause();
			usrc_cache_step_in(cache, cancel);
		}
	}
}

static bool may_pin_private_memory(const struct usrcache *cache)
{
	for (uint32_t id = cache->first_id; id < settings_of(cache)->next_id; id++) {
		const struct entry *entry = usrc_entry_at(cache, id);

		/* Until a miss has finished, its entry has the watch of its last use. */
		if (entry->state == ENTRY_PENDING ? !entry->provider :
		    entry->state != ENTRY_FREE && entry_may_be_private(entry))
			return true;
	}
	return false;
}

bool usrc_cache_before_fork(struct usrc_client *client, unsigned int *patience)
{
	struct usrcache *cache = cache_of(client);
	bool pinned;

	lock_as_visitor(cache);
	usrc_watch_collect(client);
	if (cache->host.entries)
		evict_idle_private(cache);
	if (confines_callbacks(cache)) {
		usrc_unwatch_idle(cache);
	} else {
		usrc_deregister(cache, SIZE_MAX);
		usrc_retry_refused(cache, SIZE_MAX);
	}
	wait_for_deregistrations(cache, patience);
	pinned = cache->host.nr_used && may_pin_private_memory(cache);
	usrc_cache_unlock(cache);
	return pinned;
}
