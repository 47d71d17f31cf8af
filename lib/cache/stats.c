// SPDX-License-Identifier: MIT
#include "cache/cache.h"

/* With the lock this is exact. Without it, each figure is one that was true lately. */
__racy void usrc_cache_peek_stats(const struct usrc_client *client, struct usrcache_stats *stats)
{
	const struct usrcache *cache = cache_of(client);
	const struct cache_thread *thread;

	*stats = cache->stats;
	for_each_cache_thread(thread, cache)
		stats->hits += READ_ONCE(thread->hits);
	for_each_front(front, cache->fronts)
		stats->hits += READ_ONCE(front->table.hits);
	for (size_t i = 0; attr_of(cache)->nr_providers && i < USRC_THREAD_NUMBERS; i++) {
		uint64_t hits = READ_ONCE(cache->device_threads[i].hits);

		stats->hits += hits;
		stats->device_hits += hits;
	}
	stats->device_entries = cache->device.entries + cache->device.nr_refused;
	stats->device_bytes = cache->device.bytes + cache->device.refused_bytes;
	stats->entries = cache->host.entries + cache->host.nr_refused + stats->device_entries;
	stats->bytes = cache->host.bytes + cache->host.refused_bytes + stats->device_bytes;
	stats->provider_failures = READ_ONCE(cache->provider_failures);
	stats->max_device_bytes = cache->device.max_bytes;
	stats->max_entries = limits_of(cache)->max_entries;
	stats->max_bytes = limits_of(cache)->max_bytes;
	stats->monitor = cache->mode;
}

int usrcache_get_stats(struct usrcache *cache, struct usrcache_stats *stats)
{
	struct usrcache_stats ours;

	if (!cache)
		return fail_null("cache");
	usrc_cache_lock(cache);
	usrc_watch_collect(&cache->client);
	usrc_cache_peek_stats(&cache->client, &ours);
	usrc_cache_unlock(cache);
	return usrc_copy_out(stats, &ours, sizeof(ours),
			     offsetofend(struct usrcache_stats, monitor), "usrcache_stats");
}
