// SPDX-License-Identifier: MIT
#include "cache/dereg.h"
#include "cache/identity.h"
#include "cache/others.h"
#include "cache/stats.h"
#include "core/loaded.h"

static void watch_died(struct usrc_client *client, uint64_t cookie, enum usrcache_cause cause)
{
	struct ranges *ranges = &cache_of(client)->ranges;
	uint32_t id = usrc_cookie_index(cookie);
	struct entry *entry;

	(void)cause;
	if (id < ranges->pool.first_id || id >= pool_end(&ranges->pool))
		return;
	entry = pool_entry(&ranges->pool, id);
	if (cold_of(entry)->cookie != cookie || !entry->tracked || entry->provider)
		return;
	usrc_watch_note_death(&entry->watch);
	usrc_invalidate_entry(ranges, entry);
}

static void all_died(struct usrc_client *client, bool for_good)
{
	struct usrcache *cache = cache_of(client);

	if (for_good)
		cache->mode = USRCACHE_MONITOR_NONE;
	usrc_invalidate(&cache->ranges, &cache->ranges.host, 0, UINTPTR_MAX);
}

/*
 * Takes the lock for somebody else's call. A plugin may have been unloaded without destroying its
 * cache. The cache then forgets its registrations as they end, since its callbacks have gone.
 */
static struct usrcache *enter_as_visitor(struct usrc_client *client)
{
	struct usrcache *cache = cache_of(client);
	uint64_t home = config_of(cache)->callbacks_home;
	bool unloaded = home && usrc_loaded_at((void *)attr_of(cache)->dereg) != home;

	usrc_cache_enter(cache);
	if (unloaded)
		cache->forgetting = true;
	return cache;
}

static bool wants_registrations(const struct usrc_demand *demand)
{
	return demand->resource == USRC_REGISTRATIONS || demand->resource == USRC_DEVICE_MEMORY;
}

/* Evicts what can help. A device entry has no watch, and seldom counts as locked memory. */
static size_t evict_for(struct ranges *ranges, const struct usrc_demand *demand)
{
	size_t evicted = 0;

	if (demand->resource != USRC_DEVICE_MEMORY)
		evicted = usrc_evict(ranges, &ranges->host, demand->entries, demand->bytes);
	if (evicted || !wants_registrations(demand))
		return evicted;
	return usrc_evict(ranges, &ranges->device, demand->entries, demand->bytes);
}

/* Gives up watches alone, which runs no callback. The cache's next call deregisters their entries. */
static size_t give_watches(struct usrcache *cache, const struct usrc_demand *demand)
{
	size_t freed = usrc_unwatch_idle(cache);

	if (freed || cache->mode != USRCACHE_MONITOR_KERNEL)
		return freed;
	evict_for(&cache->ranges, demand);
	return usrc_unwatch_idle(cache);
}

static size_t give_entries(struct usrcache *cache, const struct usrc_demand *demand)
{
	size_t freed = usrc_deregister(cache, SIZE_MAX) ?: usrc_retry_refused(cache, SIZE_MAX);

	/* What we evict may turn out to be held after all, or be refused. */
	while (!freed && list_empty(&cache->ranges.retiring) && evict_for(&cache->ranges, demand))
		freed = usrc_deregister(cache, SIZE_MAX);
	return freed;
}

static size_t give_way(struct usrc_client *client, const struct usrc_demand *demand)
{
	struct usrcache *cache = enter_as_visitor(client);
	size_t freed = 0;

	/* Entries whose memory has been freed go before any that could still be hit. */
	if (wants_registrations(demand) && !cache->forgetting)
		usrc_identity_sweep_for_room(cache, SWEEP_BATCH);
	if (!demand->own && demand->resource == USRC_WATCHES)
		freed = give_watches(cache, demand);
	else if (demand->own || !confines_callbacks(config_of(cache)))
		freed = give_entries(cache, demand);
	else if (!has_backlog(&cache->ranges))
		/* This frees nothing yet, but its owner is woken, and a later get will fit. */
		evict_for(&cache->ranges, demand);
	usrc_cache_unlock(cache);
	return freed;
}

/* Pins take nothing of an adapter, and ending one runs no code of the program's. */
static size_t give_pins(struct usrc_client *client, const struct usrc_demand *demand)
{
	struct usrcache *cache = cache_of(client);
	size_t freed;

	/* A lease can be done without, so a new one that finds no room must not end all the others. */
	if (wants_registrations(demand) || (demand->own && config_of(cache)->for_leases))
		return 0;
	usrc_cache_enter(cache);
	freed = give_entries(cache, demand);
	usrc_cache_unlock(cache);
	return freed;
}

static void shrink(struct usrc_client *client, enum usrc_quota_kind kind, size_t amount,
		   bool no_callbacks)
{
	struct usrcache *cache = enter_as_visitor(client);
	size_t counted = client->quotas[kind].used, use = quota_use(&cache->ranges, kind);

	/* Dead entries go first, and may be enough. */
	amount -= counted > use ? min_size(counted - use, amount) : 0;
	if (kind == USRC_QUOTA_BYTES)
		usrc_evict(&cache->ranges, &cache->ranges.host, SIZE_MAX, amount);
	else
		usrc_evict(&cache->ranges, NULL, amount, SIZE_MAX);
	/* Otherwise its owner is woken, and the room comes free at its next call. */
	if (config_of(cache)->pins_only || (!no_callbacks && !confines_callbacks(config_of(cache))))
		usrc_deregister(cache, SIZE_MAX);
	usrc_cache_unlock(cache);
}

/*
 * A cache that has a descriptor is left to whoever polls that. Without the cache's lock the answer
 * may be out of date, but only if another thread is in a call on that cache at this moment.
 */
static __racy bool has_dead(const struct usrc_client *client)
{
	const struct usrcache *cache = cache_of(client);

	return (cache->backlog || load_acquire(client->changes) != client->changes_collected) &&
	       !cache->wakeup.open && !confines_callbacks(config_of(cache));
}

static void release_dead(struct usrc_client *client)
{
	struct usrcache *cache = enter_as_visitor(client);

	usrc_deregister(cache, SIZE_MAX);
	usrc_cache_unlock(cache);
}

static void evict_idle_private(struct usrcache *cache)
{
	struct ranges *ranges = &cache->ranges;

	/*
	 * From here on every put takes the lock. After the barrier, a put that has not seen this
	 * shows in the counts. So either we evict an entry, or its last put does.
	 */
	usrc_cache_set_handled(cache, cache->client.changes_collected - 1);
	usrc_holders_drop_ended(&ranges->holders);
	usrc_holders_fence(&ranges->holders);
	for (struct list *link = ranges->host.lru.next, *next; link != &ranges->host.lru; link = next) {
		struct entry *entry = entry_of_link(link);

		next = link->next;
		if (entry_may_be_private(entry) && !entry_is_held(&ranges->holders, entry))
			usrc_evict_entry(ranges, entry);
	}
}

/* Waits for other threads that are deregistering entries of @kind in a range. It drops the lock. */
static void wait_for_deregistrations(struct usrcache *cache, const struct kind *kind, uintptr_t start,
				     uintptr_t end, unsigned int *patience)
{
	const struct entry *entry;

	pool_for_each(entry, &cache->ranges.pool) {
		uint64_t cookie = cold_of(entry)->cookie;

		while (entry->state == ENTRY_DEREGISTERING && cold_of(entry)->cookie == cookie &&
		       kind_of(&cache->ranges, entry) == kind && entry_start(entry) < end &&
		       entry_end(entry) > start && *patience) {
			struct outing outing = usrc_cache_step_out(cache);

			--*patience;
			usrc_pause();
			usrc_cache_step_in(cache, outing);
		}
	}
}

static bool may_pin_private_memory(const struct entry_pool *pool)
{
	const struct entry *entry;

	if (!pool->nr_used)
		return false;
	pool_for_each(entry, pool)
		if (entry->state != ENTRY_FREE && entry_may_be_private(entry))
			return true;
	return false;
}

static bool before_fork(struct usrc_client *client, unsigned int *patience)
{
	struct usrcache *cache = enter_as_visitor(client);
	bool pinned;

	if (cache->ranges.host.entries)
		evict_idle_private(cache);
	if (confines_callbacks(config_of(cache))) {
		usrc_unwatch_idle(cache);
	} else {
		usrc_deregister(cache, SIZE_MAX);
		usrc_retry_refused(cache, SIZE_MAX);
	}
	if (cache->callers)
		wait_for_deregistrations(cache, &cache->ranges.host, 0, UINTPTR_MAX, patience);
	pinned = may_pin_private_memory(&cache->ranges.pool);
	usrc_cache_unlock(cache);
	return pinned;
}

/*
 * Retires the idle device entries in a range, and has the held ones end at their last put. Those go
 * on serving, since a provider may name more than it frees, and every hit asks it anyway.
 */
static void let_go_of(struct ranges *ranges, uintptr_t start, uintptr_t end)
{
	struct entry *entry;
	bool held = false;

	usrc_holders_drop_ended(&ranges->holders);
	tree_for_each(entry, ranges->device.tree, start, end) {
		if (entry->state != ENTRY_LIVE)
			continue;
		ranges->device.invalidations += !cold_of(entry)->eager;
		cold_of(entry)->eager = true;
		WRITE_ONCE(entry->slow_put, true);
		held |= entry_is_held(&ranges->holders, entry);
	}
	/* After the barrier, a put that has not seen slow_put shows in the counts. */
	if (held)
		usrc_holders_fence(&ranges->holders);
	tree_for_each(entry, ranges->device.tree, start, end)
		if (entry->state == ENTRY_LIVE && !(held && entry_is_held(&ranges->holders, entry)))
			usrc_retire(ranges, entry);
}

/* A cache that cannot deregister here is woken, and does so in its next call. */
static void on_device_free(struct usrc_client *client, uintptr_t start, uintptr_t end)
{
	/* A callback that frees would wait for itself. */
	unsigned int patience = usrc_depth ? 0 : USRC_DEREG_PATIENCE;
	struct usrcache *cache = cache_of(client);

	if (!attr_of(cache)->nr_providers)
		return;
	enter_as_visitor(client);
	let_go_of(&cache->ranges, start, end);
	if (deregisters_in_free(config_of(cache))) {
		if (cache->ranges.device.nr_refused)
			usrc_retry_refused(cache, SIZE_MAX);
		usrc_deregister(cache, SIZE_MAX);
		if (cache->callers && load_acquire(&usrc_process->releasing))
			wait_for_deregistrations(cache, &cache->ranges.device, start, end, &patience);
	}
	usrc_cache_unlock(cache);
}

const struct usrc_client_ops usrc_cache_client_ops = {
	.watch_died = watch_died,
	.all_died = all_died,
	.give_way = give_way,
	.peek_stats = usrc_cache_peek_stats,
	.before_fork = before_fork,
	.shrink = shrink,
	.has_dead = has_dead,
	.release_dead = release_dead,
	.on_device_free = on_device_free,
};

const struct usrc_client_ops usrc_pins_client_ops = {
	.watch_died = watch_died,
	.all_died = all_died,
	.give_way = give_pins,
	.peek_stats = usrc_cache_peek_stats,
	.before_fork = before_fork,
	.shrink = shrink,
};
