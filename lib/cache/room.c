// SPDX-License-Identifier: MIT
#include "cache/room.h"
#include "watch/balance.h"

/* Held entries that eviction passes over before a new entry goes uncached instead. */
#define PATIENCE 64

bool usrc_make_room(struct ranges *ranges, struct kind *kind, size_t len)
{
	if (len > kind->max_bytes || kind->refused_bytes + kind->lingering_bytes > kind->max_bytes - len)
		return false;
	while (!has_room(kind, len))
		if (!usrc_evict_one(ranges, kind, PATIENCE))
			return false;
	return true;
}

static bool fit_own_limits(struct usrcache *cache, const struct entry *entry)
{
	struct ranges *ranges = &cache->ranges;

	if (nr_refused(ranges) >= limits_of(cache)->max_entries)
		return false;
	if (!cold_of(entry)->over_limit && !usrc_make_room(ranges, kind_of(ranges, entry), entry->reg.len)) {
		if (!entry->provider || !limits_of(cache)->device_limit_is_default)
			return false;
		cold_of(entry)->over_limit = true;
		cold_of(entry)->eager = true;
	}
	while (is_at_max_entries(cache))
		if (!usrc_evict_one(ranges, NULL, PATIENCE))
			return false;
	return true;
}

/* What an entry counts against a quota. */
static size_t cost(const struct entry *entry, enum usrc_quota_kind kind)
{
	if (kind == USRC_QUOTA_ENTRIES)
		return 1;
	return entry->provider ? 0 : entry->reg.len;
}

static bool fit_quota(struct usrcache *cache, const struct entry *entry, enum usrc_quota_kind kind)
{
	struct usrc_quota *quota = &cache->client.quotas[kind];
	struct ranges *ranges = &cache->ranges;
	size_t more = cost(entry, kind);

	if (!quota->sum || !more)
		return true;
	/* No eviction of ours frees what the others use, or what lingers. */
	if (usrc_quota_excess(quota, more + (kind == USRC_QUOTA_BYTES ? ranges->host.lingering_bytes : 0)))
		return false;
	while (!usrc_quota_try(quota, quota_use(ranges, kind) + more))
		if (!usrc_evict_one(ranges, kind == USRC_QUOTA_BYTES ? &ranges->host : NULL, PATIENCE))
			return false;
	return true;
}

/* Has other clients evict, where they should. Returns whether it asked any, and dropped the lock. */
static bool take_from_others(struct usrcache *cache, const struct entry *entry, bool desperate)
{
	bool asked = false;

	for (unsigned int kind = 0; kind < USRC_QUOTA_KINDS; kind++) {
		struct usrc_claim claim;
		struct outing outing;

		if (!cache->client.quotas[kind].sum || !cost(entry, kind) ||
		    !usrc_balance_claim(&cache->client, kind, quota_use(&cache->ranges, kind),
					cost(entry, kind), desperate, &claim))
			continue;
		/* A lease is taken under libfabric's lock, which a dereg callback may need. */
		claim.no_callbacks = config_of(cache)->for_leases;
		outing = usrc_cache_step_out(cache);
		usrc_balance_take(&cache->client, &claim);
		usrc_cache_step_in(cache, outing);
		asked = true;
	}
	return asked;
}

static bool fit(struct usrcache *cache, const struct entry *entry)
{
	struct ranges *ranges = &cache->ranges;
	size_t lingering;

	/* What has just been displaced or evicted may turn out to be held, and so to take room still. */
	do {
		lingering = ranges->host.lingering_bytes;
		if (!entry->tracked || !fit_own_limits(cache, entry) ||
		    !fit_quota(cache, entry, USRC_QUOTA_BYTES) || !fit_quota(cache, entry, USRC_QUOTA_ENTRIES))
			return false;
		if (ranges->counts_lingering)
			usrc_sort_retiring(ranges);
	} while (ranges->host.lingering_bytes != lingering);
	return true;
}

bool usrc_make_room_for_entry(struct usrcache *cache, const struct entry *entry)
{
	take_from_others(cache, entry, false);
	return fit(cache, entry) || (take_from_others(cache, entry, true) && fit(cache, entry));
}
