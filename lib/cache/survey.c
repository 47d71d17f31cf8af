// SPDX-License-Identifier: MIT
#include "cache/survey.h"
#include "core/pages.h"

/* Notes one more allocation, which follows the others. Returns why it cannot, or 0. */
static int add_part(struct miss *miss, uint64_t id)
{
	struct span *span = miss->identity.span;

	if (!span) {
		span = usrc_pages_alloc(sizeof(*span), USRC_FORK_UNMAPPED);
		if (!span)
			return -ENOMEM;
		usrc_pages_forbid_huge(span, sizeof(*span));
		span->parts[span->count++] = (struct part) { miss->start, miss->identity.id };
		miss->identity.span = span;
	}
	if (span->count == ARRAY_SIZE(span->parts))
		return -EFBIG;
	span->parts[span->count++] = (struct part) { miss->end, id };
	return 0;
}

/* Adds the allocations that follow, up to @end, and prepares them. It runs without the lock. */
static int add_rest(struct providers *providers, struct miss *miss, uintptr_t end)
{
	while (miss->end < end) {
		struct usrcache_allocation next;
		int number = usrc_providers_query(providers, miss->end, &next), err;

		/* Memory of several kinds is registered as host memory is, but not cached. */
		if (number != (int)miss->provider) {
			miss->provider = 0;
			miss->not_cacheable = -EOPNOTSUPP;
			return 0;
		}
		err = usrc_provider_prepare(providers, number, &next);
		if (err)
			return err;
		if (!miss->not_cacheable)
			miss->not_cacheable = next.flags ? -EOPNOTSUPP : add_part(miss, next.id);
		miss->end = allocation_end(&next);
	}
	return 0;
}

/*
 * Tells whether the cache has an entry of the first allocation, which has then been prepared.
 * Sets was_too_large if such an entry could have covered all of the allocation, and does not.
 */
static bool recall(const struct usrcache *cache, struct miss *miss)
{
	const struct entry *entry;
	bool known = false;

	tree_for_each(entry, cache->ranges.device.tree, miss->start, miss->end) {
		if (entry->state != ENTRY_LIVE || !entry_is_of(entry, miss->provider, miss->identity.id))
			continue;
		known = true;
		if (entry->reg.len < miss->end - miss->start && !cold_of(entry)->over_limit &&
		    may_take_whole(config_of(cache), entry->reg.access))
			miss->was_too_large = true;
	}
	return known;
}

int usrc_survey(struct usrcache *cache, struct miss *miss)
{
	struct usrcache_request *request = miss->request;
	uintptr_t addr = (uintptr_t)request->addr;
	struct usrcache_allocation first;
	struct outing outing;
	int number, err;
	bool known;

	outing = usrc_cache_step_out(cache);
	number = usrc_providers_query(&cache->providers, addr, &first);
	usrc_cache_step_in(cache, outing);
	if (number < 0 || (number && first.flags))
		miss->not_cacheable = -EOPNOTSUPP;
	if (number <= 0)
		return 0;

	usrc_providers_meet(&cache->providers, number, &first);
	if (limits_of(cache)->device_limit_is_default && cache->providers.capacity)
		cache->ranges.device.max_bytes = providers_default_limit(&cache->providers);
	/* A registration of any part keeps all of a GPU's allocation, which the limit would not count. */
	miss->keeps_no_part = limits_of(cache)->device_limit_is_default && first.device_bytes &&
			      outlives_its_free(config_of(cache), &first);
	miss->provider = number;
	miss->start = (uintptr_t)first.addr;
	miss->end = allocation_end(&first);
	miss->identity.id = first.id;
	if (miss->of != MISS_OF_GET)
		request->len = min_size(request->len, miss->end - addr);
	known = recall(cache, miss);

	outing = usrc_cache_step_out(cache);
	err = known ? 0 : usrc_provider_prepare(&cache->providers, number, &first);
	err = err ?: add_rest(&cache->providers, miss, addr + request->len);
	usrc_cache_step_in(cache, outing);
	return err;
}
