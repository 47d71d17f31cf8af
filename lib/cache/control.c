// SPDX-License-Identifier: MIT
/* The calls that act on a cache without getting or putting. */
#include "cache/dereg.h"
#include "cache/host.h"
#include "cache/identity.h"

int usrcache_invalidate(struct usrcache *cache, const void *addr, size_t len)
{
	static const struct usrc_thread bad_range = {
		.message = "Cannot invalidate without a cache, or a range that is null, empty or wraps: pass a real one.",
	};
	uintptr_t start = (uintptr_t)addr;

	if (!cache || !start || start + len <= start) {
		usrc_thread_set_message(&bad_range);
		return -EINVAL;
	}
	/* Not usrc_cache_lock(): in a child that has not started it, the cache is empty. */
	usrc_lock(&cache->lock);
	if (cache->started) {
		usrc_invalidate(&cache->ranges, &cache->ranges.host, start, start + len);
		usrc_invalidate(&cache->ranges, &cache->ranges.device, start, start + len);
		usrc_cache_unlock(cache);
	} else {
		usrc_unlock(&cache->lock);
	}
	return 0;
}

int usrcache_check(struct usrcache *cache, const struct usrcache_reg *reg)
{
	struct entry *entry;
	bool good;

	if (!cache || !reg)
		return fail_null(cache ? "reg" : "cache");
	entry = entry_of(reg);
	usrc_cache_enter(cache);
	good = !is_inherited(&cache->ranges.pool, entry) &&
	       (entry->provider ? usrc_identity_check(cache, entry) : entry->tracked);
	usrc_cache_unlock(cache);
	if (good)
		return 0;
	return usrc_fail(-ESTALE,
			 "The pages at %p were replaced, or are not watched: put this registration and get another.",
			 reg->addr);
}

int usrcache_evict(struct usrcache *cache, size_t count, size_t *evicted)
{
	if (!cache)
		return fail_null("cache");
	usrc_cache_lock(cache);
	usrc_identity_sweep(cache);
	usrc_watch_collect(&cache->client);
	count = usrc_evict(&cache->ranges, NULL, count, SIZE_MAX);
	usrc_retry_refused(cache, SIZE_MAX);
	usrc_deregister(cache, SIZE_MAX);
	usrc_cache_unlock_and_sweep(cache);
	if (evicted)
		*evicted = count;
	return 0;
}

int usrcache_progress(struct usrcache *cache)
{
	return usrcache_evict(cache, 0, NULL);
}

static void evict_all(struct ranges *ranges, struct kind *kind)
{
	while (!list_empty(&kind->lru))
		usrc_evict_entry(ranges, entry_first(&kind->lru));
}

int usrcache_flush(struct usrcache *cache)
{
	if (!cache)
		return fail_null("cache");
	usrc_cache_enter(cache);
	evict_all(&cache->ranges, &cache->ranges.host);
	evict_all(&cache->ranges, &cache->ranges.device);
	usrc_retry_refused(cache, SIZE_MAX);
	usrc_deregister(cache, SIZE_MAX);
	usrc_cache_unlock_and_sweep(cache);
	return 0;
}

/*
 * Gives the cache an open of the device to itself, since the one that the process shares
 * is readable for every client's watches. An entry is dropped if its pages cannot be
 * watched a second time, as at the memlock limit.
 */
static int unshare_device(struct usrcache *cache)
{
	struct entry *entry;
	int err = usrc_client_unshare(&cache->client);

	if (err || cache->changes == cache->client.changes)
		return err;

	/* No hit may compare the new counter with a value that belongs to the old one. */
	usrc_cache_set_handled(cache, UINT64_MAX);
	/* Sequentially consistent, for the sake of open_record() in local.c. */
	__atomic_store_n(&cache->changes, cache->client.changes, __ATOMIC_SEQ_CST);
	/*
	 * Nor the other way round, and an open record names the old counter. Once it is closed,
	 * only the mark tells usrc_retire() that a get may have gone through it.
	 */
	for_each_front(front, cache->ranges.holders.fronts)
		for (uint32_t id = 0; id < min_size(pool_end(&cache->ranges.pool), FRONT_RECORDS); id++)
			if (front_close_record(&front->records[id]))
				entry_mark_seen(pool_entry(&cache->ranges.pool, id));

	tree_for_each(entry, cache->ranges.host.tree, 0, UINTPTR_MAX)
		usrc_move_watch(cache, entry);
	return 0;
}

static int open_wakeup(struct usrcache *cache)
{
	struct usrc_device *device = usrc_client_device(&cache->client);
	int err = device && usrc_device_is_open(device) ? unshare_device(cache) : 0;

	if (err)
		return err;
	device = usrc_client_device(&cache->client);
	usrc_watch_collect(&cache->client);
	return usrc_wakeup_open(&cache->wakeup, device && !READ_ONCE(device->lost) ? device->fd : -1);
}

int usrcache_fd(struct usrcache *cache, int *fd)
{
	int err;

	if (!cache || !fd)
		return fail_null(cache ? "fd" : "cache");
	usrc_cache_lock(cache);
	err = open_wakeup(cache);
	if (!err)
		*fd = cache->wakeup.poll_fd;
	usrc_cache_unlock(cache);
	if (err)
		return usrc_fail(err, "Cannot make a descriptor to poll (%m): raise the limit on open files (ulimit -n), and ask while %s can still be opened.",
				 USRCACHE_DEVICE);
	return 0;
}
