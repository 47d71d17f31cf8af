// SPDX-License-Identifier: MIT
#include "cache/host.h"
#include "cache/identity.h"
#include "cache/room.h"
#include "watch/before_fork.h"

void usrc_host_plan(struct usrcache *cache, const struct miss *miss, struct plan *least)
{
	const struct kind *host = &cache->ranges.host;
	struct bounds bounds = { .high = UINTPTR_MAX, .max_bytes = host->max_bytes };

	/* A device entry whose memory has been freed should go before this miss evicts a good entry. */
	if (unlikely(cache->ranges.device.entries) && is_at_max_entries(cache))
		usrc_identity_sweep_for_room(cache, SWEEP_BATCH);
	bounds.is_followed = cache->mode != USRCACHE_MONITOR_NONE;
	usrc_plan_least(least, config_of(cache), miss->request, &bounds);
	if (!usrc_tree_next(host->tree, least->start, least->end, TREE_START))
		least->alone_at = host->insertions + 1;
}

static bool widen(struct usrcache *cache, const struct miss *miss, struct plan *plan)
{
	const struct kind *host = &cache->ranges.host;
	bool binds = limits_of(cache)->memlock_binds;
	size_t len = plan_len(plan);

	if (plan->alone_at)
		return false;
	/* A fork would have to copy whatever we added to the request. */
	if (miss->of != MISS_OF_GET || miss->is_repeat || usrc_is_forking())
		return false;
	usrc_plan_add_rights(plan, host);
	if (!(attr_of(cache)->flags & USRCACHE_NO_MERGE) && !(binds && cache->was_full))
		usrc_merge(&cache->merge_history, host, plan, miss->request->len,
			   min_size(host->max_bytes, driver_of(cache)->max_reg_len));
	plan->must_fit = binds && plan_len(plan) > len;
	/* A merge is not worth an eviction. */
	plan->may_evict = false;
	return plan->nr_merged;
}

static int follow(struct usrcache *cache, struct attempt *attempt)
{
	const struct usrc_watch_range *range = &attempt->range;
	/* Whether read-only memory will do for writing is for the adapter to say. */
	unsigned int flags = USRC_WATCH_OR_READ | USRC_WATCH_MAY_KEEP;

	if (attempt->not_cacheable)
		return 0;
	if (attempt->what.access & USRCACHE_LOCAL_WRITE)
		flags |= USRC_WATCH_WRITE;
	if (attempt->plan->may_evict)
		flags |= USRC_WATCH_RECLAIM;

	/* Ask only now that the entry is tracked, so that a later usrcache_invalidate() finds it. */
	if (attr_of(cache)->nr_providers &&
	    usrc_providers_claim_part(&cache->providers, range->addr, range->addr + range->len))
		attempt->not_cacheable = -EOPNOTSUPP;
	else if (limits_of(cache)->monitor != USRCACHE_MONITOR_MANUAL)
		attempt->not_cacheable = usrc_watch_add(&cache->client, &attempt->watch, range, flags);
	/* What cannot be watched is registered all the same, but not merged. */
	return attempt->plan->is_optional ? attempt->not_cacheable : 0;
}

/* Tells whether the range is ordinary memory that allows the access. */
static bool is_good_range(const struct usrc_driver *driver, const struct attempt *attempt)
{
	bool write = attempt->what.access & USRCACHE_LOCAL_WRITE;
	int err = attempt->not_cacheable;

	if (attempt->watch.id)
		return attempt->watch.write == write;
	if (err == -EFAULT || err == -EACCES || err == -EOPNOTSUPP)
		return false;
	return driver->is_good_range && driver->is_good_range(&attempt->what);
}

static int make_room(struct usrcache *cache, struct attempt *attempt, int err)
{
	struct usrc_shortage *shortage = &attempt->registrations;

	if (!is_shortage(err)) {
		/* It is no shortage if freeing twice the request's length has not ended it. */
		if (shortage->bytes_freed / 2 >= attempt->what.len ||
		    !is_good_range(driver_of(cache), attempt))
			return err;
		/* The address is good, so this can only be the memlock limit. */
		if (err == -EFAULT)
			err = -ENOMEM;
	}
	return usrc_budget_reclaim(&cache->client, shortage) ? 0 : err;
}

void usrc_move_watch(struct usrcache *cache, struct entry *entry)
{
	struct usrc_watch_range range;

	if (likely(!usrc_watch_must_move(&cache->client, &entry->watch)))
		return;
	range = entry_watch_range(entry);
	if (usrc_watch_move(&cache->client, &entry->watch, &range))
		usrc_invalidate_entry(&cache->ranges, entry);
}

/*
 * An address that was not allocated when the providers were asked looked like host memory. It may
 * have become device memory in time to be registered, so ask again. Only the MANUAL monitor needs
 * this: the module refuses to watch an address that has no memory behind it.
 */
static bool turned_out_device(struct usrcache *cache, uintptr_t addr)
{
	struct usrcache_allocation allocation;
	struct outing outing = usrc_cache_step_out(cache);
	bool claimed = usrc_providers_query(&cache->providers, addr, &allocation);

	usrc_cache_step_in(cache, outing);
	return claimed;
}

int usrc_host_check(struct usrcache *cache, struct entry *entry, const struct plan *plan)
{
	if (cache->mode == USRCACHE_MONITOR_MANUAL && attr_of(cache)->nr_providers &&
	    turned_out_device(cache, plan->start))
		return -EOPNOTSUPP;
	/* A usrcache_fd() in another thread meanwhile could not see this watch to move it. */
	if (entry->tracked)
		usrc_move_watch(cache, entry);
	/* The adapter's own pin may have broken copy-on-write, so ask the module again. */
	usrc_watch_collect(&cache->client);
	return entry->tracked && usrc_plan_is_current(plan) ? 0 : AGAIN;
}

const struct memory_ops usrc_host_ops = {
	.plan = usrc_host_plan,
	.widen = widen,
	.check = usrc_host_check,
	.follow = follow,
	.make_room = make_room,
};
