// SPDX-License-Identifier: MIT
#include "cache/cache.h"
#include "watch/before_fork.h"
#include "watch/sweep.h"

static bool wants_module(const struct usrcache *cache)
{
	enum usrcache_monitor monitor = limits_of(cache)->monitor;

	if (cache->forked && attr_of(cache)->flags & USRCACHE_NO_FORK)
		return false;
	return monitor == USRCACHE_MONITOR_AUTO || monitor == USRCACHE_MONITOR_KERNEL;
}

int usrc_cache_start(struct usrcache *cache)
{
	const struct cache_config *config = config_of(cache);
	int err = usrc_client_join(&cache->client, config->client_ops, &config->settings,
				   wants_module(cache));
	bool can_hit;

	if (cache->client.mailbox)
		cache->mode = USRCACHE_MONITOR_KERNEL;
	else if (config->settings.monitor == USRCACHE_MONITOR_MANUAL)
		cache->mode = USRCACHE_MONITOR_MANUAL;
	else
		cache->mode = USRCACHE_MONITOR_NONE;
	can_hit = cache->mode != USRCACHE_MONITOR_NONE || config->attr.nr_providers;
	cache->changes = cache->client.changes;
	cache->changes_swept = cache->client.changes_collected;
	cache->providers.config = config;
	usrc_ranges_init(&cache->ranges, &inherited_of(cache)->entries, &config->settings,
			 can_hit && usrc_fence_threads_init());
	cache->started = true;
	return err;
}

/*
 * A zeroed mutex is an unlocked one, so this works in a child too. The child leaves the
 * descriptors that it inherited alone, since it may have reused their numbers.
 */
void usrc_cache_lock(struct usrcache *cache)
{
	usrc_lock(&cache->lock);
	if (unlikely(!cache->started)) {
		cache->forked = true;
		usrc_cache_start(cache);
	}
}

/*
 * The releases pair with the acquires in is_quiet() and usrcache_local_count(): whoever sees the
 * new value also sees the dead entries hidden, and their records closed.
 */
void usrc_cache_set_handled(struct usrcache *cache, uint64_t handled)
{
	store_release(&cache->changes_handled, handled);
	for_each_front(front, cache->ranges.holders.fronts)
		store_release(&front->table.limit, handled + 1);
}

/*
 * While entries wait to be deregistered, this keeps changes_handled behind the counter,
 * so that even hits come to do the work, and keeps usrcache_fd() readable. It also stays
 * behind until a call has swept the other caches for the latest event, and during a fork, so
 * that every put takes the lock.
 */
void usrc_cache_unlock(struct usrcache *cache)
{
	uint64_t collected = cache->client.changes_collected, handled;
	bool backlog = has_backlog(&cache->ranges);

	if (!usrc_has_others_to_sweep(&cache->client))
		cache->changes_swept = collected;
	handled = collected - (backlog || cache->changes_swept != collected || usrc_is_forking());
	cache->backlog = backlog;
	if (cache->changes_handled != handled)
		usrc_cache_set_handled(cache, handled);
	usrc_wakeup_set(&cache->wakeup, backlog);
	/* Entries that wait to be deregistered still pin memory, so their room is not yet free. */
	if (!backlog) {
		struct usrc_quota *quotas = cache->client.quotas;

		usrc_quota_set(&quotas[USRC_QUOTA_BYTES], quota_use(&cache->ranges, USRC_QUOTA_BYTES));
		usrc_quota_set(&quotas[USRC_QUOTA_ENTRIES], quota_use(&cache->ranges, USRC_QUOTA_ENTRIES));
	}
	cache->ranges.holders.calling_front = NULL;
	usrc_unlock(&cache->lock);
}

/* A call from inside a callback leaves the sweep to a later call, so that none recurses. */
void usrc_cache_unlock_and_sweep(struct usrcache *cache)
{
	const struct usrc_client *client = &cache->client;
	bool sweeps = usrc_has_others_to_sweep(client) && usrc_depth == 1;

	if (sweeps)
		cache->changes_swept = client->changes_collected;
	usrc_cache_unlock(cache);
	if (sweeps)
		usrc_sweep_others(client);
}

struct outing usrc_cache_step_out(struct usrcache *cache)
{
	struct outing outing = { .calling_front = cache->ranges.holders.calling_front };

	/* A thread that was cancelled in a callback would leave the cache in use for ever. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &outing.cancel_state);
	cache->callers++;
	usrc_depth++;
	usrc_cache_unlock(cache);
	return outing;
}

void usrc_cache_step_in(struct usrcache *cache, struct outing outing)
{
	usrc_cache_lock(cache);
	usrc_depth--;
	cache->callers--;
	cache->ranges.holders.calling_front = outing.calling_front;
	pthread_setcancelstate(outing.cancel_state, NULL);
}
