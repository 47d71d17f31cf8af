// SPDX-License-Identifier: MIT
#include "cache/stats.h"

__racy void usrc_cache_peek_stats(const struct usrc_client *client, struct usrcache_stats *stats)
{
	const struct usrcache *cache = cache_of(client);
	const struct kind *host = &cache->ranges.host, *device = &cache->ranges.device;

	*stats = cache->stats;
	usrc_holders_add_hits(&cache->ranges.holders, stats);
	stats->merges = cache->ranges.merges;
	stats->device_evictions = device->evictions;
	stats->device_invalidations = device->invalidations;
	stats->device_entries = device->entries + device->nr_refused;
	stats->device_bytes = device->bytes + device->refused_bytes;
	stats->evictions = host->evictions + stats->device_evictions;
	stats->invalidations = host->invalidations + stats->device_invalidations;
	stats->entries = host->entries + host->nr_refused + stats->device_entries;
	stats->bytes = host->bytes + host->refused_bytes + stats->device_bytes;
	stats->provider_failures = READ_ONCE(cache->providers.failures);
	stats->max_device_bytes = attr_of(cache)->nr_providers ? device->max_bytes : 0;
	stats->max_entries = limits_of(cache)->max_entries;
	stats->max_bytes = limits_of(cache)->max_bytes;
	stats->monitor = cache->mode;
}

int usrcache_get_stats(struct usrcache *cache, struct usrcache_stats *stats)
{
	struct usrcache_stats ours;

	if (!cache)
		return fail_null("cache");
	usrc_cache_enter(cache);
	usrc_cache_peek_stats(&cache->client, &ours);
	usrc_cache_unlock(cache);
	return usrc_copy_out(stats, &ours, sizeof(ours),
			     offsetofend(struct usrcache_stats, monitor), "usrcache_stats");
}
