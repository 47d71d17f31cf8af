// SPDX-License-Identifier: MIT
#include "cache/dereg.h"
#include "cache/device.h"
#include "cache/identity.h"
#include "cache/miss.h"
#include "cache/overlap.h"
#include "cache/room.h"
#include "cache/survey.h"
#include "core/pages.h"
#include "watch/report.h"

/* Rounds in which the memory may change, before we stop trying to cache it. */
#define MAX_ROUNDS 3

/* How many device entries each miss checks, to find those that have been freed. */
#define CHECKED_BY_MISS 8

/* The registration keeps the dma-buf alive by itself, so the descriptor is closed at once. */
static int reg_by_dmabuf(const struct cache_config *config, struct attempt *attempt)
{
	const struct usrcache_request *what = &attempt->what;
	const struct usrcache_provider *provider = what->provider;
	uint64_t offset = 0;
	int fd = -1, err;

	if (!provider || !provider->export_dmabuf || !config->driver.reg_dmabuf)
		return -EOPNOTSUPP;
	err = provider->export_dmabuf(provider->ctx, what->addr, what->len, &fd, &offset);
	if (err) {
		usrc_log(&config->settings, USRC_LOG_INFO, "%s cannot export %p+%zu: %d",
			 provider->name, what->addr, what->len, err);
		return -EOPNOTSUPP;
	}
	err = config->driver.reg_dmabuf(config->attr.ctx, what, fd, offset, &attempt->handle);
	/* Unlike close(), this is not a cancellation point. */
	syscall(SYS_close, fd);
	usrc_log(&config->settings, err ? USRC_LOG_INFO : USRC_LOG_DEBUG,
		 "reg %p+%zu access %#x by dma-buf: %d", what->addr, what->len, what->access, err);
	return err;
}

/* Tries a dma-buf and then the address, as libfabric's vrb_reg_hmem_dmabuf() does. */
static int reg_once(const struct cache_config *config, struct attempt *attempt)
{
	const struct usrcache_request *what = &attempt->what;
	int dmabuf_err = reg_by_dmabuf(config, attempt), err;

	attempt->by_dmabuf = !dmabuf_err;
	if (attempt->by_dmabuf)
		return 0;
	err = config->attr.reg(config->attr.ctx, what, &attempt->handle);
	/* Verbs has taught many to return errors positive. */
	if (err > 0)
		err = -err;
	usrc_log(&config->settings, err ? USRC_LOG_INFO : USRC_LOG_DEBUG, "reg %p+%zu access %#x: %d",
		 what->addr, what->len, what->access, err);
	/* Where only a dma-buf can work, the other way's error would hide a shortage. */
	return err && is_shortage(dmabuf_err) ? dmabuf_err : err;
}

/* Registers, for as long as the adapter is short and room can be made. */
static int reg(struct usrcache *cache, const struct memory_ops *ops, struct attempt *attempt)
{
	const struct cache_config *config = config_of(cache);
	size_t len = attempt->what.len;
	int err;

	attempt->device_memory = usrc_shortage_begin(USRC_DEVICE_MEMORY, len);
	attempt->registrations = usrc_shortage_begin(USRC_REGISTRATIONS,
						     attempt->plan->is_optional ? 1 : len);
	while ((err = reg_once(config, attempt))) {
		attempt->failures++;
		if (attempt->plan->may_evict && len <= config->driver.max_reg_len &&
		    (is_shortage(err) || is_ambiguous(config, err)))
			err = ops->make_room(cache, attempt, err);
		if (err)
			break;
	}
	return err;
}

/* The part of an attempt that runs without the lock. */
static int follow_and_register(struct usrcache *cache, const struct memory_ops *ops,
			       struct attempt *attempt)
{
	const struct usrc_driver *driver = driver_of(cache);
	int err = ops->follow ? ops->follow(cache, attempt) : 0;

	if (err)
		return err;
	if (attempt->not_cacheable && driver->not_cached)
		driver->not_cached(attempt->not_cacheable);
	err = reg(cache, ops, attempt);
	if (err) {
		usrc_watch_remove(&cache->client, &attempt->watch);
		return err;
	}
	if (driver->keep && !attempt->not_cacheable && !attempt->by_dmabuf) {
		attempt->kept = driver->keep(attempt->handle);
		attempt->eager = !attempt->kept;
	}
	return 0;
}

/* Gives a pending entry for the plan, or NULL. It may drop the lock. */
static struct entry *new_entry(struct usrcache *cache, const struct miss *miss, const struct plan *plan)
{
	struct ranges *ranges = &cache->ranges;
	struct entry *entry = usrc_entry_alloc(&ranges->pool, plan->not_cacheable);

	if (!entry) {
		usrc_evict(ranges, NULL, 1, SIZE_MAX);
		usrc_deregister(cache, DEREG_BATCH);
		entry = usrc_entry_alloc(&ranges->pool, plan->not_cacheable);
		if (!entry)
			return NULL;
	}
	/*
	 * A hit may still be looking at the entry's last use. These pair with its acquires:
	 * if it sees a new value, it also sees that the generation has changed.
	 */
	store_release(&entry->reg.addr, (void *)plan->start);
	store_release(&entry->reg.len, plan_len(plan));
	store_release(&entry->reg.access, plan->access);
	WRITE_ONCE(entry->slow_put, true);
	entry->provider = miss->provider;
	if (miss->provider)
		entry->identity = miss->identity;
	else
		entry->watch = (struct usrc_watch) {};
	if (!plan->not_cacheable)
		usrc_track(ranges, entry);
	return entry;
}

/* Gives a registered entry that is still pending, with what the attempt found, or an error. */
static int register_plan(struct usrcache *cache, const struct memory_ops *ops, struct miss *miss,
			 struct attempt *attempt)
{
	struct entry *entry = new_entry(cache, miss, attempt->plan);
	struct outing outing;
	int err;

	if (!entry)
		return -ENOMEM;
	attempt->entry = entry;
	attempt->range = entry_watch_range(entry);
	attempt->what.addr = entry->reg.addr;
	attempt->what.len = entry->reg.len;
	attempt->what.access = entry->reg.access;

	outing = usrc_cache_step_out(cache);
	err = follow_and_register(cache, ops, attempt);
	usrc_cache_step_in(cache, outing);

	cache->stats.reg_failures += attempt->failures;
	if (err) {
		usrc_untrack(&cache->ranges, entry);
		/* The miss keeps its span, for the next plan. */
		if (entry->provider)
			entry->identity.span = NULL;
		usrc_entry_free(&cache->ranges.pool, entry);
		return err;
	}
	if (entry->provider)
		miss->identity.span = NULL;
	else
		entry->watch = attempt->watch;
	entry->reg.handle = attempt->handle;
	cold_of(entry)->kept = attempt->kept;
	cold_of(entry)->over_limit = attempt->plan->over_limit;
	cold_of(entry)->eager = attempt->eager || attempt->plan->over_limit ||
				attr_of(cache)->flags & USRCACHE_EAGER;
	cache->stats.registrations++;
	cache->stats.device_registrations += !!entry->provider;
	cache->stats.dmabuf_registrations += attempt->by_dmabuf;
	return 0;
}

/* Lets lookups find an entry, if there is room for it. It may drop the lock. */
static bool insert(struct usrcache *cache, struct entry *entry, const struct plan *plan)
{
	if (plan->alone_at != kind_of(&cache->ranges, entry)->insertions)
		usrc_displace(&cache->ranges, entry, config_of(cache)->pins_only);
	cache->was_full = !usrc_make_room_for_entry(cache, entry);
	return !cache->was_full && usrc_publish(&cache->ranges, entry);
}

/* Counts an entry that ends at its last put. Lookups cannot find it, unless it is over the limit. */
static void leave_uncached(struct usrcache *cache, const struct miss *miss, struct entry *entry)
{
	if (entry->tracked && driver_of(cache)->not_cached)
		driver_of(cache)->not_cached(-ENOBUFS);
	if (entry->state != ENTRY_LIVE)
		entry->state = ENTRY_HELD;
	if (!(miss->request->flags & USRCACHE_GET_PRIVATE)) {
		cache->stats.uncached++;
		cache->stats.device_uncached += !!entry->provider;
	}
}

/* Returns 0 with *@result held, an error, or AGAIN if the memory changed or the plan did not fit. */
static int try_plan(struct usrcache *cache, const struct memory_ops *ops, struct miss *miss,
		    const struct plan *plan, struct entry **result)
{
	struct attempt attempt = {
		.plan = plan,
		.what = *miss->request,
		.not_cacheable = plan->not_cacheable,
	};
	int verdict, err = register_plan(cache, ops, miss, &attempt);
	struct entry *entry = attempt.entry;

	if (err)
		return err;
	verdict = attempt.not_cacheable ?: ops->check(cache, entry, plan);
	if (verdict == AGAIN || (!verdict && plan->must_fit && !insert(cache, entry, plan))) {
		usrc_set_idle(&cache->ranges, entry);
		return AGAIN;
	}
	if (verdict)
		usrc_untrack(&cache->ranges, entry);

	cold_of(entry)->locked_refs.gets++;
	if ((entry->state != ENTRY_LIVE && (verdict || !insert(cache, entry, plan))) ||
	    cold_of(entry)->over_limit)
		leave_uncached(cache, miss, entry);
	*result = entry;
	return 0;
}

/* Tries more than was asked if the kind of memory suggests it, and then the least that will do. */
static int try_plans(struct usrcache *cache, struct miss *miss, struct entry **entry)
{
	const struct memory_ops *ops = miss->provider ? &usrc_device_ops : config_of(cache)->host_ops;
	struct plan least, most;
	int err = -ENOENT;

	ops->plan(cache, miss, &least);
	least.not_cacheable = least.not_cacheable ?: miss->not_cacheable;
	most = least;
	if (!least.not_cacheable && ops->widen && ops->widen(cache, miss, &most)) {
		most.is_optional = true;
		/* Until we know whether they fit, the extra pages can make another thread run short. */
		if (most.must_fit)
			usrc_budget_release_begin();
		err = try_plan(cache, ops, miss, &most, entry);
		if (most.must_fit)
			usrc_budget_release_end(true);
	}
	return err < 0 ? try_plan(cache, ops, miss, &least, entry) : err;
}

int usrc_miss(struct usrcache *cache, struct usrcache_request *request, enum miss_of of,
	      struct entry **entry)
{
	int err = AGAIN;

	if (unlikely(nr_refused(&cache->ranges)))
		usrc_retry_refused(cache, 1);
	if (cache->ranges.device.entries)
		usrc_identity_check_in_turn(cache, CHECKED_BY_MISS);
	for (unsigned int round = 0; err == AGAIN; round++) {
		struct miss miss = { .request = request, .of = of, .is_repeat = round };

		err = attr_of(cache)->nr_providers ? usrc_survey(cache, &miss) : 0;
		request->provider = miss.provider ? provider_at(config_of(cache), miss.provider) : NULL;
		cache->stats.device_misses += miss.provider && !round && of != MISS_OF_HALF;
		if (round == MAX_ROUNDS)
			miss.not_cacheable = -EAGAIN;
		err = err ?: try_plans(cache, &miss, entry);
		if (miss.identity.span)
			usrc_pages_free(miss.identity.span, sizeof(*miss.identity.span));
	}
	return err;
}
