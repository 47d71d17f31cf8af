// SPDX-License-Identifier: MIT
#include "cache/dereg.h"
#include "cache/device.h"
#include "cache/identity.h"
#include "cache/room.h"
#include "cache/survey.h"

/* To register more than was asked, host entries are evicted for at most this many rounds. */
#define OPTIONAL_ROUNDS 3

/*
 * Good entries are evicted for a whole allocation only if it is at most this many bytes, or this
 * many times the request. Otherwise two large ones that do not fit together would evict each
 * other, and every small get would pay for registering one of them.
 */
#define EVICT_BYTES (64 << 20)
#define EVICT_FACTOR 4

/* The request's pages, as far as its allocations go. */
static void plan_least(struct usrcache *cache, const struct miss *miss, struct plan *least)
{
	const struct bounds bounds = {
		.low = miss->start,
		.high = miss->end,
		.max_bytes = limits_of(cache)->device_limit_is_default ? SIZE_MAX : cache->ranges.device.max_bytes,
		.is_followed = limits_of(cache)->monitor != USRCACHE_MONITOR_NONE,
	};

	usrc_plan_least(least, config_of(cache), miss->request, &bounds);
	least->over_limit = miss->keeps_no_part && plan_len(least) < miss->end - miss->start;
}

/* How many bytes the cache would grow by, since a new entry replaces those that it covers. */
static size_t growth(const struct kind *device, const struct miss *miss, const struct plan *plan)
{
	size_t bytes = plan_len(plan);
	const struct entry *entry;

	tree_for_each(entry, device->tree, plan->start, plan->end)
		if (entry->state == ENTRY_LIVE && !cold_of(entry)->over_limit &&
		    !entry->identity.span == !miss->identity.span &&
		    access_allows(plan->access, entry->reg.access) &&
		    entry_start(entry) >= plan->start && entry_end(entry) <= plan->end)
			bytes -= min_size(bytes, entry->reg.len);
	return bytes;
}

/*
 * Frees room for a plan before it is registered, because the limit stands for a window that
 * the adapter cannot exceed even for a moment. Returns whether the plan fits. It drops the lock.
 *
 * If the plan may not evict, nothing will make room in the adapter either. So all entries whose
 * memory has been freed go now, even if the limit is not reached.
 */
static bool clear_way(struct usrcache *cache, const struct miss *miss, const struct plan *plan)
{
	struct kind *device = &cache->ranges.device;
	bool fits;

	if (plan->may_evict && has_room(device, growth(device, miss, plan)) && !is_at_max_entries(cache)) {
		/* Freed entries that wait here take no room, but they keep their memory. */
		usrc_deregister(cache, cache->providers.max_freed ? SIZE_MAX : DEREG_BATCH);
		return true;
	}
	usrc_identity_sweep_for_room(cache, plan->may_evict ? SWEEP_BATCH : SIZE_MAX);
	if (plan->may_evict)
		fits = usrc_make_room(&cache->ranges, device, growth(device, miss, plan));
	else
		fits = has_room(device, growth(device, miss, plan));
	usrc_deregister(cache, SIZE_MAX);
	return fits;
}

static bool may_plan_whole(const struct usrcache *cache, const struct miss *miss, unsigned int access)
{
	size_t len = miss->end - miss->start;

	return may_take_whole(config_of(cache), access) && !miss->was_too_large &&
	       miss->of != MISS_OF_HALF && len <= cache->ranges.device.max_bytes &&
	       len <= driver_of(cache)->max_reg_len;
}

/* The room that no eviction can free. */
static size_t held_bytes(const struct ranges *ranges)
{
	const struct entry *entry;
	size_t bytes = 0;

	tree_for_each(entry, ranges->device.tree, 0, UINTPTR_MAX)
		if (entry->state == ENTRY_LIVE && !cold_of(entry)->over_limit &&
		    entry_is_held(&ranges->holders, entry))
			bytes += entry->reg.len;
	return bytes;
}

/*
 * A part that cannot be kept is registered at every get. So such requests add up, until together
 * they are worth evicting for. Tells whether to try the whole of this one's allocations now.
 */
static bool is_whole_due(struct usrcache *cache, const struct miss *miss)
{
	const struct kind *device = &cache->ranges.device;
	size_t len = miss->end - miss->start;

	if (len <= EVICT_BYTES || has_room(device, len))
		return true;
	cache->spent_on_parts += max_size(miss->request->len, EVICT_BYTES / EVICT_FACTOR);
	if (cache->spent_on_parts < len / EVICT_FACTOR)
		return false;
	cache->spent_on_parts = 0;
	return held_bytes(&cache->ranges) <= device->max_bytes - len;
}

/* Plans the whole of the request's allocations, and makes room. Returns false if there is none. */
static bool plan_whole(struct usrcache *cache, const struct miss *miss, struct plan *plan)
{
	struct plan whole = { .start = miss->start, .end = miss->end, .access = plan->access };
	size_t len = plan_len(&whole);

	whole.may_evict = len <= EVICT_BYTES || len / EVICT_FACTOR <= miss->request->len ||
			  (plan->over_limit && !has_room(&cache->ranges.device, len));
	usrc_plan_add_rights(&whole, &cache->ranges.device);
	if (!clear_way(cache, miss, &whole))
		return false;
	*plan = whole;
	return true;
}

/* This also makes room for the plan, even if that stays as it is. */
static bool widen(struct usrcache *cache, const struct miss *miss, struct plan *plan)
{
	bool whole = may_plan_whole(cache, miss, plan->access) && (!plan->over_limit || is_whole_due(cache, miss));
	size_t len = plan_len(plan);

	/* Whatever was at these addresses before must neither lend its rights nor stay pinned. */
	usrc_identity_sweep_range(cache, miss->start, miss->end, miss->provider, miss->identity.id);
	usrc_identity_before_growth(cache, whole ? miss->end - miss->start : len);
	if (!whole || !plan_whole(cache, miss, plan)) {
		usrc_plan_add_rights(plan, &cache->ranges.device);
		if (!plan->over_limit)
			clear_way(cache, miss, plan);
	}
	return plan_len(plan) > len || plan->nr_merged;
}

/*
 * What is short is most likely the adapter's window, so the device entries of the whole process
 * give way before any host entry does.
 */
static int make_room(struct usrcache *cache, struct attempt *attempt, int err)
{
	bool must_try = is_shortage(err) && !attempt->plan->is_optional;

	if ((must_try || attempt->device_memory.bytes_freed / 2 < attempt->what.len) &&
	    usrc_budget_reclaim(&cache->client, &attempt->device_memory))
		return 0;
	if (!is_shortage(err) || (!must_try && attempt->registrations.rounds >= OPTIONAL_ROUNDS))
		return err;
	return usrc_budget_reclaim(&cache->client, &attempt->registrations) ? 0 : err;
}

static int check(struct usrcache *cache, struct entry *entry, const struct plan *plan)
{
	(void)plan;
	return usrc_identity_check(cache, entry) ? 0 : AGAIN;
}

const struct memory_ops usrc_device_ops = {
	.plan = plan_least,
	.widen = widen,
	.check = check,
	.make_room = make_room,
};
