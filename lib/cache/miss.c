// SPDX-License-Identifier: MIT
/*
 * Making an entry: watch the range, register it, and insert it if nothing died meanwhile.
 *
 * The entry is in the tree before its watch exists, so that a death or
 * usrcache_invalidate() can reach it however early its pages go.
 */
#include "cache/miss.h"
#include "cache/provider.h"
#include "cache/tree.h"

/* One attempt's work with the module and the device, which is done without the lock. */
struct attempt {
	struct usrcache_request what;
	struct usrc_watch_range range;
	int not_cacheable;	/* the plan's reason, or the module's error */
	bool wants_watch;
	bool may_reclaim;	/* a merge is not worth an eviction */

	struct usrc_watch watch;
	void *handle;
	unsigned int failures;
	bool kept, eager;
};

static void add_watch(struct usrcache *cache, struct attempt *attempt)
{
	/* Whether read-only memory will do for writing is for the device to say. */
	unsigned int flags = USRC_WATCH_OR_READ;

	if (attempt->what.access & USRCACHE_LOCAL_WRITE)
		flags |= USRC_WATCH_WRITE;
	if (attempt->may_reclaim)
		flags |= USRC_WATCH_RECLAIM;
	attempt->not_cacheable = usrc_watch_add(&cache->client, &attempt->watch, &attempt->range, flags);
	if (attempt->not_cacheable)
		usrc_log(&cache->client, USRC_LOG_INFO, "cannot watch %p+%zu: %d", attempt->what.addr,
			 attempt->what.len, attempt->not_cacheable);
}

/* Tells whether the range is ordinary memory that allows the access. */
static bool is_good_range(const struct usrcache *cache, const struct attempt *attempt)
{
	const struct usrc_driver *driver = &settings_of(cache)->driver;
	bool write = attempt->what.access & USRCACHE_LOCAL_WRITE;
	int err = attempt->not_cacheable;

	if (attempt->watch.id)
		return attempt->watch.write == write;
	if (err == -EFAULT || err == -EACCES || err == -EOPNOTSUPP)
		return false;
	return driver->is_good_range && driver->is_good_range(&attempt->what);
}

int usrc_call_reg(struct usrcache *cache, const struct usrcache_request *what, void **handle)
{
	int err = attr_of(cache)->reg(attr_of(cache)->ctx, what, handle);

	/* Verbs has taught many to return errors positive. */
	if (err > 0)
		err = -err;
	usrc_log(&cache->client, err ? USRC_LOG_INFO : USRC_LOG_DEBUG, "reg %p+%zu access %#x: %d",
		 what->addr, what->len, what->access, err);
	return err;
}

/* Calls the reg callback until it succeeds, or no more room can be made for it. */
static int call_reg(struct usrcache *cache, struct attempt *attempt)
{
	const struct usrcache_request *what = &attempt->what;
	struct usrc_shortage shortage = usrc_shortage_begin(USRC_REGISTRATIONS, what->len);

	for (;;) {
		int err = usrc_call_reg(cache, what, &attempt->handle);

		attempt->failures += !!err;
		if (!err || !attempt->may_reclaim || what->len > settings_of(cache)->driver.max_reg_len)
			return err;

		if (!is_shortage(err)) {
			/* It is no shortage if freeing twice the request's length has not ended it. */
			if (!is_ambiguous(cache, err) || shortage.bytes_freed / 2 >= what->len ||
			    !is_good_range(cache, attempt))
				return err;
			/* The address is good, so this can only be the memlock limit. */
			if (err == -EFAULT)
				err = -ENOMEM;
		}
		if (!usrc_budget_reclaim(&cache->client, &shortage))
			return err;
	}
}

/*
 * An address that was not allocated when the providers were asked looked like host memory. It may
 * have become device memory in time to be registered, so ask again. Only the MANUAL monitor needs
 * this: the module refuses to watch an address that has no memory behind it.
 */
static bool turned_out_device(struct usrcache *cache, const struct attempt *attempt)
{
	struct usrcache_allocation allocation;

	return !attempt->not_cacheable && !attempt->wants_watch && attr_of(cache)->nr_providers &&
	       usrc_providers_query(cache, attempt->range.addr, &allocation);
}

static int watch_and_register(struct usrcache *cache, struct attempt *attempt)
{
	const struct usrc_driver *driver = &settings_of(cache)->driver;
	int err;

	/* Ask only now that the entry is in the tree, so that usrcache_invalidate() finds it later. */
	if (!attempt->not_cacheable && attr_of(cache)->nr_providers &&
	    usrc_providers_claim_part(cache, attempt->range.addr, attempt->range.addr + attempt->range.len))
		attempt->not_cacheable = -EOPNOTSUPP;
	else if (attempt->wants_watch)
		add_watch(cache, attempt);
	/* What cannot be watched is registered all the same, but not merged. */
	if (attempt->not_cacheable && !attempt->may_reclaim)
		return attempt->not_cacheable;
	if (attempt->not_cacheable && driver->not_cached)
		driver->not_cached(attempt->not_cacheable);
	err = call_reg(cache, attempt);
	if (err) {
		usrc_watch_remove(&cache->client, &attempt->watch);
		return err;
	}
	if (turned_out_device(cache, attempt))
		attempt->not_cacheable = -EOPNOTSUPP;
	if (driver->keep && !attempt->not_cacheable) {
		attempt->kept = driver->keep(attempt->handle);
		attempt->eager |= !attempt->kept;
	}
	return 0;
}

/* Lets lookups find an entry, if there is room for it. */
static bool insert(struct usrcache *cache, struct entry *entry)
{
	struct index *index = index_for(cache, entry);
	struct kind *kind = kind_of(cache, entry);

	usrc_displace(cache, entry);
	cache->was_full = !usrc_make_room_for_entry(cache, entry);
	if (cache->was_full || (index && !usrc_index_insert(index, entry)))
		return false;

	entry->state = ENTRY_LIVE;
	cold_of(entry)->gets_seen = usrc_entry_refs(cache, entry).gets;
	list_add_tail(&cold_of(entry)->link, &kind->lru);
	kind->entries++;
	kind->bytes += entry->reg.len;
	WRITE_ONCE(entry->slow_put, cold_of(entry)->eager);
	/* Pairs with the acquire in try_entry(), which then sees the whole entry. */
	store_release(&entry->generation, entry_next_generation(entry));
	return true;
}

void usrc_miss_finish(struct usrcache *cache, const struct usrcache_request *request,
		      struct entry *entry)
{
	bool counts = !(request->flags & USRCACHE_GET_PRIVATE);

	cold_of(entry)->locked_refs.gets++;
	if (entry->state == ENTRY_LIVE || (entry->tracked && insert(cache, entry)))
		return;
	if (entry->tracked && settings_of(cache)->driver.not_cached)
		settings_of(cache)->driver.not_cached(-ENOBUFS);
	entry->state = ENTRY_HELD;
	cache->stats.uncached += counts;
	cache->stats.device_uncached += counts && entry->provider;
}

struct entry *usrc_miss_begin(struct usrcache *cache, struct kind *kind, const struct plan *plan)
{
	struct entry *entry = usrc_entry_alloc(cache, kind, plan->not_cacheable);

	if (!entry) {
		usrc_evict(cache, kind, 1, SIZE_MAX);
		usrc_deregister(cache, DEREG_BATCH);
		entry = usrc_entry_alloc(cache, kind, plan->not_cacheable);
		if (!entry)
			return NULL;
	}
	/*
	 * A hit may still be looking at the entry's last use. These pair with its acquires:
	 * if it sees a new value, it also sees that the generation has changed.
	 */
	store_release(&entry->reg.addr, (void *)plan->start);
	store_release(&entry->reg.len, plan->end - plan->start);
	store_release(&entry->reg.access, plan->access);
	WRITE_ONCE(entry->slow_put, true);
	entry->tracked = !plan->not_cacheable;
	if (entry->tracked)
		usrc_tree_insert(&kind->tree, entry);
	return entry;
}

/* Returns 0 with *@result held, an error, or AGAIN if the pages changed or the plan did not fit. */
static int try_plan(struct usrcache *cache, const struct usrcache_request *request,
		    const struct plan *plan, struct entry **result)
{
	const struct front *front = cache->calling_front;
	struct entry *entry = usrc_miss_begin(cache, &cache->host, plan);
	struct attempt attempt = {
		.what = *request,
		.not_cacheable = plan->not_cacheable,
		.wants_watch = !plan->not_cacheable && cache->mode != USRCACHE_MONITOR_MANUAL,
		.may_reclaim = !plan->nr_merged,
		.eager = attr_of(cache)->flags & USRCACHE_EAGER,
	};
	int err, cancel;

	if (!entry)
		return -ENOMEM;
	attempt.what.addr = entry->reg.addr;
	attempt.what.len = entry->reg.len;
	attempt.what.access = entry->reg.access;
	attempt.range = entry_watch_range(entry);

	cancel = usrc_cache_step_out(cache);
	err = watch_and_register(cache, &attempt);
	usrc_cache_step_in(cache, cancel);
	cache->calling_front = front;

	cache->stats.reg_failures += attempt.failures;
	if (err) {
		usrc_untrack(cache, entry);
		usrc_entry_free(cache, entry);
		return err;
	}
	cache->stats.registrations++;
	entry->reg.handle = attempt.handle;
	entry->watch = attempt.watch;
	cold_of(entry)->kept = attempt.kept;
	cold_of(entry)->eager = attempt.eager;

	/* A usrcache_fd() in another thread meanwhile could not see this watch to move it. */
	if (unlikely(usrc_watch_must_move(&cache->client, &entry->watch)) && entry->tracked)
		usrc_move_watch(cache, entry);
	/* The device's own pin may have broken copy-on-write, so ask the module again. */
	usrc_watch_collect(&cache->client);
	if (attempt.not_cacheable) {
		usrc_untrack(cache, entry);
	} else if (!entry->tracked || !usrc_plan_is_current(plan) ||
		   (plan->must_fit && !insert(cache, entry))) {
		usrc_set_idle(cache, entry);
		return AGAIN;
	}

	usrc_miss_finish(cache, request, entry);
	*result = entry;
	return 0;
}

int usrc_miss(struct usrcache *cache, const struct usrcache_request *request, bool may_widen,
	      bool may_cache, struct entry **entry)
{
	struct plan plan;
	int err;

	/* An entry whose memory has been freed should go before this evicts a good one. */
	if (unlikely(cache->device.entries) && is_at_max_entries(cache))
		usrc_identity_sweep_for_room(cache, SWEEP_BATCH);

	plan = usrc_plan_exact(cache, request);
	if (!may_cache && !plan.not_cacheable)
		plan.not_cacheable = -EOPNOTSUPP;
	/* A fork would have to copy whatever we added to the request. */
	may_widen &= !plan.not_cacheable && !usrc_is_forking();
	if (may_widen && usrc_plan_widen(cache, &plan, request->len)) {
		/* Until we know whether they fit, the extra pages can make another thread run short. */
		if (plan.must_fit)
			usrc_budget_release_begin();
		err = try_plan(cache, request, &plan, entry);
		if (plan.must_fit)
			usrc_budget_release_end(true);
		if (!err)
			return 0;
		/* Whatever went wrong with more than was asked, the request alone may do. */
		plan = usrc_plan_exact(cache, request);
	}
	for (int i = 1; (err = try_plan(cache, request, &plan, entry)) == AGAIN; i++)
		if (i == MAX_ATTEMPTS)
			plan.not_cacheable = -EAGAIN;
	return err;
}
