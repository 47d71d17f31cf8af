// SPDX-License-Identifier: MIT
/* The cache's lock, and starting a cache: at create, and again in a forked child. */
#include "cache/cache.h"

static bool wants_module(const struct usrcache *cache)
{
	enum usrcache_monitor monitor = limits_of(cache)->monitor;

	if (cache->forked && attr_of(cache)->flags & USRCACHE_NO_FORK)
		return false;
	return monitor == USRCACHE_MONITOR_AUTO || monitor == USRCACHE_MONITOR_KERNEL;
}

static void kind_init(struct kind *kind, size_t max_bytes)
{
	list_init(&kind->free);
	list_init(&kind->free_never_cached);
	list_init(&kind->lru);
	kind->max_bytes = max_bytes;
}

/* Sets up a zeroed cache. That cannot fail, but it returns why the module cannot be had. */
int usrc_cache_start(struct usrcache *cache)
{
	const struct cache_settings *settings = settings_of(cache);
	int err = usrc_client_join(&cache->client, settings->ops, &settings->common,
				   wants_module(cache));

	if (cache->client.mailbox)
		cache->mode = USRCACHE_MONITOR_KERNEL;
	else if (settings->common.monitor == USRCACHE_MONITOR_MANUAL)
		cache->mode = USRCACHE_MONITOR_MANUAL;
	else
		cache->mode = USRCACHE_MONITOR_NONE;
	cache->changes = cache->client.changes;
	cache->changes_swept = cache->client.changes_collected;
	cache->has_membarrier = (cache->mode != USRCACHE_MONITOR_NONE || settings->attr.nr_providers) &&
				usrc_fence_threads_init();
	cache->first_id = settings->next_id;
	kind_init(&cache->host, settings->common.max_bytes);
	kind_init(&cache->device, settings->attr.nr_providers ? settings->common.max_device_bytes : 0);
	list_init(&cache->retiring);
	list_init(&cache->idle);
	list_init(&cache->refused);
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
 * Lets hits go ahead while the counter shows @handled. The releases pair with the acquires
 * in is_quiet() and usrcache_local_count(): the dead are hidden, and their records closed.
 */
void usrc_cache_set_handled(struct usrcache *cache, uint64_t handled)
{
	store_release(&cache->changes_handled, handled);
	for_each_front(front, cache->fronts)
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
	bool backlog = !list_empty(&cache->idle) || !list_empty(&cache->retiring);
	uint64_t collected = cache->client.changes_collected, handled;

	if (!usrc_has_others_to_sweep())
		cache->changes_swept = collected;
	handled = collected - (backlog || cache->changes_swept != collected || usrc_is_forking());
	cache->backlog = backlog;
	if (cache->changes_handled != handled)
		usrc_cache_set_handled(cache, handled);
	usrc_wakeup_set(&cache->wakeup, backlog);
	/* Entries that wait to be deregistered still pin memory, so their room is not yet free. */
	for (unsigned int kind = 0; kind < USRC_QUOTA_KINDS && !backlog; kind++)
		usrc_quota_set(&cache->client.quotas[kind], quota_use(cache, kind));
	cache->calling_front = NULL;
	usrc_unlock(&cache->lock);
}

/*
 * Ends a call that may run callbacks. Once the lock is dropped another thread may destroy the
 * cache. A call from inside a callback leaves the sweep to a later one, so that none recurses.
 */
void usrc_cache_unlock_and_sweep(struct usrcache *cache)
{
	const struct usrc_client *client = &cache->client;
	bool sweeps = usrc_has_others_to_sweep() && usrc_depth == 1;

	if (sweeps)
		cache->changes_swept = client->changes_collected;
	usrc_cache_unlock(cache);
	if (sweeps)
		usrc_sweep_others(client);
}

/* A thread that was cancelled in a callback would leave the cache in use for ever. */
int usrc_cache_step_out(struct usrcache *cache)
{
	int cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	cache->callers++;
	usrc_depth++;
	usrc_cache_unlock(cache);
	return cancel;
}

void usrc_cache_step_in(struct usrcache *cache, int cancel)
{
	usrc_cache_lock(cache);
	usrc_depth--;
	cache->callers--;
	pthread_setcancelstate(cancel, NULL);
}
