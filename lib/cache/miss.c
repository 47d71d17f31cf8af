// SPDX-License-Identifier: MIT
/*
 * Making an entry: plan, watch, register, and publish if nothing died meanwhile.
 *
 * The entry is in the tree before its watch exists, so that the collector and
 * usrcache_invalidate() can reach it however early its pages go.
 */
#include <time.h>

#include "cache/cache.h"
#include "cache/tree.h"
#include "core/pages.h"

/* Registrations of a range that keeps changing, before we stop trying to cache it. */
#define MAX_ATTEMPTS 3

/* Rounds of eviction in one shortage. Each evicts twice as many as the last. */
#define MAX_ROUNDS 64

/* Held entries that eviction passes over before a new entry goes uncached instead. */
#define PATIENCE 64

/*
 * A merged registration is at most this many times the request, or this many
 * bytes: about as many pages as double the fixed cost of registering.
 */
#define MERGE_FACTOR 3
#define MERGE_BYTES (128 << 10)

#define MAX_DONORS 4

/* Not an errno: the attempt is to be made again. */
#define AGAIN 1

struct plan {
	uintptr_t start, end;
	unsigned int access;
	bool keep;

	/* Entries whose pages or rights it adds to the request. They must outlive the miss. */
	unsigned int nr_donors;
	struct {
		const struct entry *entry;
		uint32_t life;
	} donors[MAX_DONORS];
};

static bool add_donor(struct plan *plan, const struct entry *entry)
{
	if (plan->nr_donors == MAX_DONORS)
		return false;
	plan->donors[plan->nr_donors].entry = entry;
	plan->donors[plan->nr_donors++].life = entry->life;
	return true;
}

static bool donors_live(const struct plan *plan)
{
	for (unsigned int i = 0; i < plan->nr_donors; i++)
		if (plan->donors[i].entry->life != plan->donors[i].life)
			return false;
	return true;
}

/* Only from entries over the whole request: no page may gain a right that nobody asked. */
static void add_rights(const struct usrcache *cache, struct plan *plan)
{
	const struct entry *entry;

	tree_for_each(entry, cache->tree, plan->start, plan->start + 1)
		if (entry_allows(entry, plan->access & ~RIGHTS) &&
		    entry_end(entry) >= plan->end && entry->reg.access & ~plan->access &&
		    add_donor(plan, entry))
			plan->access |= entry->reg.access;
}

/* Only from overlapping entries with the very same access, for the same reason. */
static void add_pages(const struct usrcache *cache, struct plan *plan, size_t asked)
{
	size_t most = min_size(max_size(MERGE_FACTOR * asked, MERGE_BYTES),
			       attr_of(cache)->max_bytes);
	uintptr_t start = plan->start, end = plan->end;
	const struct entry *entry;

	tree_for_each(entry, cache->tree, start, end) {
		uintptr_t low = min_size(plan->start, entry_start(entry));
		uintptr_t high = max_size(plan->end, entry_end(entry));

		if (entry->state == ENTRY_LIVE && entry->reg.access == plan->access &&
		    high - low > plan->end - plan->start && high - low <= most &&
		    add_donor(plan, entry)) {
			plan->start = low;
			plan->end = high;
		}
	}
}

/*
 * Frees something after a shortage. Returns whether anything was deregistered
 * since *@seen, by us or by another thread, or soon will be.
 */
static bool relieve(struct usrcache *cache, unsigned int round, uint64_t *seen)
{
	static const struct timespec pause = { .tv_nsec = 1000000 };
	bool freed, wait;

	if (round >= MAX_ROUNDS)
		return false;
	usrc_cache_lock(cache);
	usrc_collect(cache);
	if (list_empty(&cache->idle) && list_empty(&cache->retiring))
		usrc_evict(cache, (size_t)1 << min_size(round, 24));
	usrc_deregister(cache, SIZE_MAX);
	freed = cache->stats.deregistrations != *seen;
	*seen = cache->stats.deregistrations;
	wait = !freed && cache->deregistering;
	usrc_cache_unlock(cache);

	if (wait)
		nanosleep(&pause, NULL);
	return freed || wait;
}

/* One attempt's work with the module and the device, done without the lock. */
struct trip {
	struct usrcache_request what;
	uint64_t cookie, watch;
	uint64_t deregistrations;
	unsigned int failures;
	bool may_evict;
	void *handle;
};

static int make_watch(struct usrcache *cache, struct trip *trip)
{
	bool write = trip->what.access & USRCACHE_LOCAL_WRITE;
	bool required = trip->what.flags & GET_WATCH;
	unsigned int round = 0;

	for (;;) {
		int err = usrc_monitor_watch(&cache->monitor, (uintptr_t)trip->what.addr,
					     trip->what.len, write, trip->cookie, &trip->watch);

		/* Whether read-only memory will do is for the device to say. */
		if (err == -EACCES && write && !required)
			write = false;
		else if (!(err == -EDQUOT || err == -ENOSPC || (err == -EMLINK && required)) ||
			 !trip->may_evict || !relieve(cache, round++, &trip->deregistrations))
			return err;
	}
}

static int call_reg(struct usrcache *cache, struct trip *trip)
{
	const struct usrcache_attr *attr = attr_of(cache);
	const struct usrcache_request *what = &trip->what;

	for (unsigned int round = 0;; round++) {
		int err = attr->reg(attr->ctx, what, &trip->handle);

		/* Verbs has taught many to return errors positive. */
		if (err > 0)
			err = -err;
		cache_log(cache, err ? LOG_INFO : LOG_DEBUG, "reg %p+%zu access %#x: %d",
			  what->addr, what->len, what->access, err);
		trip->failures += !!err;
		if (!is_shortage(err) || !trip->may_evict ||
		    !relieve(cache, round, &trip->deregistrations))
			return err;
	}
}

static int make_trip(struct usrcache *cache, struct trip *trip, bool watch)
{
	int err = watch ? make_watch(cache, trip) : 0;

	if (err) {
		cache_log(cache, LOG_INFO, "cannot watch %p+%zu: %d", trip->what.addr,
			  trip->what.len, err);
		if (!trip->may_evict || trip->what.flags & GET_WATCH)
			return err;
	}
	err = call_reg(cache, trip);
	if (err && trip->watch)
		usrc_monitor_unwatch(&cache->monitor, trip->watch);
	return err;
}

static void retire_covered(struct usrcache *cache, const struct entry *by, bool exact)
{
	struct entry *entry;

	tree_for_each(entry, cache->tree, entry_start(by), entry_end(by)) {
		if (entry->state == ENTRY_LIVE && access_allows(by->reg.access, entry->reg.access) &&
		    entry_covers(by, entry_start(entry), entry->reg.len) &&
		    (!exact || entry->reg.len == by->reg.len)) {
			usrc_retire(cache, entry);
			cache->stats.merges++;
		}
	}
}

static bool can_keep(const struct usrcache *cache, size_t len)
{
	return attr_of(cache)->max_entries && len <= attr_of(cache)->max_bytes;
}

static bool publish(struct usrcache *cache, struct entry *entry, bool exact)
{
	const struct usrcache_attr *attr = attr_of(cache);

	if (!can_keep(cache, entry->reg.len))
		return false;
	retire_covered(cache, entry, exact);
	while (cache->stats.entries >= attr->max_entries ||
	       cache->stats.bytes > attr->max_bytes - entry->reg.len)
		if (!usrc_evict_one(cache, PATIENCE))
			return false;
	if (!usrc_index_insert(&cache->index, entry))
		return false;

	entry->state = ENTRY_LIVE;
	entry->gets_seen = usrc_entry_refs(cache, entry).gets;
	list_add_tail(&entry->link, &cache->lru);
	cache->stats.entries++;
	cache->stats.bytes += entry->reg.len;
	WRITE_ONCE(entry->slow_put, !!(attr->flags & USRCACHE_EAGER));
	store_release(&entry->life, entry->life + 1);
	return true;
}

static struct entry *begin_entry(struct usrcache *cache, const struct plan *plan)
{
	struct entry *entry = usrc_entry_alloc(cache);

	if (!entry) {
		usrc_evict(cache, 1);
		usrc_deregister(cache, DEREG_BATCH);
		entry = usrc_entry_alloc(cache);
		if (!entry)
			return NULL;
	}
	/* Release: pairs with a hit that still looks at the entry's last use. */
	store_release(&entry->reg.addr, (void *)plan->start);
	store_release(&entry->reg.len, plan->end - plan->start);
	store_release(&entry->reg.access, plan->access);
	WRITE_ONCE(entry->slow_put, true);
	entry->tracked = plan->keep;
	if (entry->tracked)
		usrc_tree_insert(&cache->tree, entry);
	return entry;
}

static int attempt(struct usrcache *cache, const struct usrcache_request *request,
		   const struct plan *plan, struct entry **result)
{
	struct trip trip = { .what = *request, .may_evict = !plan->nr_donors };
	struct entry *entry = begin_entry(cache, plan);
	bool watch = plan->keep && cache->mode != USRCACHE_MONITOR_MANUAL;
	int err;

	if (!entry)
		return -ENOMEM;
	trip.what.addr = entry->reg.addr;
	trip.what.len = entry->reg.len;
	trip.what.access = entry->reg.access;
	trip.cookie = entry_cookie(entry);
	trip.deregistrations = cache->stats.deregistrations;

	usrc_cache_step_out(cache);
	err = make_trip(cache, &trip, watch);
	usrc_cache_step_in(cache);

	cache->stats.reg_failures += trip.failures;
	if (err) {
		usrc_untrack(cache, entry);
		usrc_entry_free(cache, entry);
		return err;
	}
	cache->stats.registrations++;
	entry->reg.handle = trip.handle;
	entry->watch = trip.watch;

	/* The device's own pin may have broken copy-on-write, so ask the module again. */
	usrc_collect(cache);
	if (watch && !trip.watch) {
		usrc_untrack(cache, entry);
	} else if (plan->keep && !(entry->tracked && donors_live(plan))) {
		usrc_set_idle(cache, entry);
		return AGAIN;
	}

	entry->locked_refs.gets++;
	if (!entry->tracked || !publish(cache, entry, request->flags & GET_WATCH)) {
		entry->state = ENTRY_HELD;
		cache->stats.uncached += !(request->flags & USRCACHE_GET_PRIVATE);
	}
	*result = entry;
	return 0;
}

static struct plan plan_for(const struct usrcache *cache, const struct usrcache_request *request)
{
	uintptr_t addr = (uintptr_t)request->addr, mask = usrc_page_size() - 1;
	struct plan plan = { .start = addr, .end = addr + request->len, .access = request->access };

	if (request->flags & USRCACHE_GET_PRIVATE)
		return plan;
	plan.start &= ~mask;
	plan.end = (plan.end + mask) & ~mask;
	/* An entry over page 0 would make a hit of a null pointer. */
	plan.keep = cache->mode != USRCACHE_MONITOR_NONE && plan.start &&
		    (request->flags & GET_WATCH || can_keep(cache, plan.end - plan.start));
	return plan;
}

int usrc_miss(struct usrcache *cache, const struct usrcache_request *request, bool may_widen,
	      struct entry **entry)
{
	struct plan plan = plan_for(cache, request);
	int err = AGAIN;

	if (may_widen && plan.keep) {
		add_rights(cache, &plan);
		if (!(attr_of(cache)->flags & USRCACHE_NO_MERGE))
			add_pages(cache, &plan, request->len);
		/* Whatever goes wrong with more than was asked, the request alone may do. */
		if (plan.nr_donors && !attempt(cache, request, &plan, entry))
			return 0;
	}
	for (int i = 0; err == AGAIN; i++) {
		plan = plan_for(cache, request);
		plan.keep &= i < MAX_ATTEMPTS;
		if (!plan.keep && request->flags & GET_WATCH)
			return i ? -EAGAIN : plan.start ? -ENODEV : -EFAULT;
		err = attempt(cache, request, &plan, entry);
	}
	return err;
}
