// SPDX-License-Identifier: MIT
#include "core/error.h"
#include "core/pages.h"
#include "watch/balance.h"
#include "watch/before_fork.h"
#include "watch/budget.h"
#include "watch/fork.h"
#include "watch/report.h"
#include "watch/set.h"
#include "watch/set_table.h"

/* Watches of a range that keeps changing, before we give up. */
#define MAX_ATTEMPTS 3

/* What a forked child inherits. It lies just before the set. */
struct set_settings {
	struct usrc_settings common;
	enum usrc_set_policy policy;
};

/* A forked child finds this zero. The lock guards it all. */
struct usrc_set {
	pthread_mutex_t lock;
	bool started;
	struct usrc_client client;
	struct usrc_set_table table;
	struct list lru;		/* the entries that may be evicted, oldest first */
	struct list unwanted;		/* dead or evicted entries that nobody holds */
	uint64_t deaths;
	struct usrcache_stats stats;
};

static struct set_settings *settings_of(const struct usrc_set *set)
{
	return (struct set_settings *)set - 1;
}

static struct usrc_set *set_of(const struct usrc_client *client)
{
	return container_of(client, struct usrc_set, client);
}

/* Takes an entry out of use. Unless it is held, set_unlock() will free it. */
static void retire(struct usrc_set *set, struct usrc_set_entry *entry)
{
	usrc_set_table_unlist(&set->table, entry);
	list_del(&entry->lru);
	if (!entry->holders) {
		entry->alive = false;
		list_add(&entry->lru, &set->unwanted);
	}
}

static void kill_entry(struct usrc_set *set, struct usrc_set_entry *entry)
{
	entry->alive = false;
	set->deaths++;
	retire(set, entry);
}

static void invalidate(struct usrc_set *set, struct usrc_set_entry *entry)
{
	set->stats.invalidations += entry->listed;
	kill_entry(set, entry);
}

static void watch_died(struct usrc_client *client, uint64_t cookie, enum usrcache_cause cause)
{
	struct usrc_set_entry *entry = usrc_set_table_by_cookie(&set_of(client)->table, cookie);

	(void)cause;
	if (entry && entry->alive) {
		entry->watch.id = 0;
		invalidate(set_of(client), entry);
	}
}

static void all_died(struct usrc_client *client, bool for_good)
{
	struct usrc_set *set = set_of(client);

	if (for_good)
		set->stats.monitor = USRCACHE_MONITOR_NONE;
	for (uint32_t i = 0; i < set->table.nr_allocated; i++)
		if (usrc_set_table_at(&set->table, i)->alive)
			invalidate(set, usrc_set_table_at(&set->table, i));
}

/* Evicts an entry that may be, and returns its length. */
static size_t evict(struct usrc_set *set, struct usrc_set_entry *entry)
{
	usrc_watch_remove(&set->client, &entry->watch);
	usrc_budget_released();
	kill_entry(set, entry);
	set->stats.evictions++;
	return entry->range.len;
}

/* There must be one. */
static size_t evict_oldest(struct usrc_set *set)
{
	return evict(set, container_of(set->lru.next, struct usrc_set_entry, lru));
}

static void set_unlock(struct usrc_set *set)
{
	while (!list_empty(&set->unwanted)) {
		struct usrc_set_entry *entry = container_of(set->unwanted.next,
							    struct usrc_set_entry, lru);

		list_del(&entry->lru);
		if (entry->watch.id) {
			usrc_watch_remove(&set->client, &entry->watch);
			usrc_budget_released();
		}
		usrc_set_table_free(&set->table, entry);
		set->stats.deregistrations++;
	}
	usrc_quota_set(&set->client.quotas[USRC_QUOTA_BYTES], set->table.listed_bytes);
	usrc_unlock(&set->lock);
}

static size_t give_way(struct usrc_client *client, const struct usrc_demand *demand)
{
	struct usrc_set *set = set_of(client);
	size_t freed = 0;

	/* A revocable set's own user decides which of its watches it wants least. */
	if (demand->resource == USRC_REGISTRATIONS || demand->resource == USRC_DEVICE_MEMORY ||
	    (demand->own && settings_of(set)->policy == USRC_SET_REVOCABLE))
		return 0;
	usrc_lock(&set->lock);
	usrc_watch_collect(client);
	for (size_t n = 0; n < demand->entries && freed < demand->bytes && !list_empty(&set->lru); n++)
		freed += evict_oldest(set);
	set_unlock(set);
	return freed;
}

static void shrink(struct usrc_client *client, enum usrc_quota_kind kind, size_t amount,
		   bool no_callbacks)
{
	const struct usrc_demand demand = { .resource = USRC_WATCHES, .entries = SIZE_MAX, .bytes = amount };

	(void)kind;
	(void)no_callbacks;
	give_way(client, &demand);
}

static bool holds_private_memory(struct usrc_set *set)
{
	for (uint32_t i = 0; i < set->table.nr_allocated; i++) {
		const struct usrc_set_entry *entry = usrc_set_table_at(&set->table, i);

		if (entry->alive && !entry->watch.shared)
			return true;
	}
	return false;
}

/* It never waits, because a set removes watches under its lock. */
static bool before_fork(struct usrc_client *client, unsigned int *patience)
{
	struct usrc_set *set = set_of(client);
	bool pinned;

	(void)patience;
	usrc_lock(&set->lock);
	usrc_watch_collect(client);
	for (struct list *link = set->lru.next, *next; link != &set->lru; link = next) {
		struct usrc_set_entry *entry = container_of(link, struct usrc_set_entry, lru);

		next = link->next;
		if (!entry->watch.shared)
			evict(set, entry);
	}
	pinned = holds_private_memory(set);
	set_unlock(set);
	return pinned;
}

static bool is_in_the_way_of_a_fork(const struct usrc_set_entry *entry)
{
	return unlikely(usrc_is_forking()) && !entry->watch.shared;
}

static __racy void peek_stats(const struct usrc_client *client, struct usrcache_stats *stats)
{
	const struct usrc_set *set = set_of(client);

	*stats = set->stats;
	stats->entries = set->table.nr_listed;
	stats->bytes = set->table.listed_bytes;
}

static const struct usrc_client_ops set_ops = {
	.watch_died = watch_died,
	.all_died = all_died,
	.give_way = give_way,
	.peek_stats = peek_stats,
	.before_fork = before_fork,
	.shrink = shrink,
};

/* Needs the lock. Returns why the device cannot be opened. */
static int start(struct usrc_set *set)
{
	list_init(&set->lru);
	list_init(&set->unwanted);
	set->stats.monitor = USRCACHE_MONITOR_KERNEL;
	set->started = true;
	return usrc_client_join(&set->client, &set_ops, &settings_of(set)->common, true);
}

/* Takes the lock, starts the set again if this is a forked child, and handles any deaths. */
static void set_lock(struct usrc_set *set)
{
	usrc_lock(&set->lock);
	if (unlikely(!set->started))
		start(set);
	usrc_watch_collect(&set->client);
}

int usrc_set_create(const char *name, enum usrc_set_policy policy, size_t max_entries,
		    size_t max_bytes, struct usrc_set **set)
{
	struct set_settings settings = {
		.common = { .max_entries = max_entries, .max_bytes = max_bytes },
		.policy = policy,
	};
	int err = usrc_settings_complete(&settings.common, name, SIZE_MAX, SIZE_MAX);
	struct usrc_set *made;

	if (err)
		return err;
	/* Its entries take nothing of an adapter. */
	settings.common.process_entries = SIZE_MAX;
	made = usrc_before_fork_init() ? usrc_fork_alloc(sizeof(settings), sizeof(*made)) : NULL;
	if (!made)
		return usrc_fail(-ENOMEM, "No memory for a set of watches: free some.");
	*settings_of(made) = settings;

	usrc_lock(&made->lock);
	err = start(made);
	usrc_unlock(&made->lock);
	if (err) {
		usrc_set_destroy(made);
		return usrc_device_explain(err);
	}
	usrc_report_start(&made->client, USRCACHE_MONITOR_KERNEL);
	*set = made;
	return 0;
}

void usrc_set_destroy(struct usrc_set *set)
{
	if (!set)
		return;
	if (set->started) {
		usrc_budget_close(&set->client);
		set_lock(set);
		for (uint32_t i = 0; i < set->table.nr_allocated; i++) {
			struct usrc_set_entry *entry = usrc_set_table_at(&set->table, i);

			if (entry->alive || entry->holders) {
				entry->holders = 0;
				retire(set, entry);
			}
		}
		set_unlock(set);
		usrc_report_summary(&set->client);
		usrc_client_leave(&set->client);
		usrc_set_table_destroy(&set->table);
	}
	usrc_fork_free(set, sizeof(struct set_settings), sizeof(*set));
}

const struct usrc_settings *usrc_set_settings(const struct usrc_set *set)
{
	return &settings_of(set)->common;
}

struct usrc_device *usrc_set_device(struct usrc_set *set)
{
	set_lock(set);
	set_unlock(set);
	return usrc_client_device(&set->client);
}

/* Notes a use of an entry that is alive and held. */
static void mark_used(struct usrc_set *set, struct usrc_set_entry *entry)
{
	list_del(&entry->lru);
	if (settings_of(set)->policy == USRC_SET_REVOCABLE)
		list_add_tail(&entry->lru, &set->lru);
}

/* Lets later gets find a new entry, if the limits allow. It replaces any of the same range. */
static bool publish(struct usrc_set *set, struct usrc_set_entry *entry)
{
	const struct usrc_settings *limits = usrc_set_settings(set);
	struct usrc_set_table *table = &set->table;
	struct usrc_quota *quota = &set->client.quotas[USRC_QUOTA_BYTES];
	struct usrc_set_entry *twin = usrc_set_table_find(table, entry->range.addr, entry->range.len);

	if (!limits->max_entries || entry->range.len > limits->max_bytes ||
	    usrc_quota_excess(quota, entry->range.len) ||
	    (twin && twin->watch.write && !entry->watch.write))
		return false;
	if (twin) {
		retire(set, twin);
		set->stats.merges++;
	}
	while (table->nr_listed >= limits->max_entries ||
	       table->listed_bytes > limits->max_bytes - entry->range.len ||
	       !usrc_quota_try(quota, table->listed_bytes + entry->range.len)) {
		if (list_empty(&set->lru))
			return false;
		evict_oldest(set);
	}
	return usrc_set_table_list(table, entry);
}

/* Makes a watch, with the lock dropped. Returns -EAGAIN if it died before it could be used. */
static int add(struct usrc_set *set, uintptr_t addr, size_t len, bool write,
	       struct usrc_set_entry **result)
{
	unsigned int flags = USRC_WATCH_RECLAIM | USRC_WATCH_REQUIRED | (write ? USRC_WATCH_WRITE : 0);
	struct usrc_set_entry *entry = usrc_set_table_alloc(&set->table);
	struct usrc_device *device = usrc_client_device(&set->client);
	struct usrc_watch watch = {};
	struct usrc_claim claim;
	bool revocable = settings_of(set)->policy == USRC_SET_REVOCABLE, takes, listed;
	int err;

	if (!entry)
		return -ENOMEM;
	/* Making the watch checks the protection. */
	entry->gated.protections[0] = device ? usrc_protections(device) : 0;
	entry->gated.protections[1] = entry->gated.protections[0];
	entry->range.addr = addr;
	entry->range.len = len;
	entry->holders = 1;
	/* Another thread may collect its death before we have the lock again, and clear this. */
	entry->alive = true;
	takes = len <= usrc_set_settings(set)->max_bytes &&
		usrc_balance_claim(&set->client, USRC_QUOTA_BYTES, set->table.listed_bytes, len,
				   list_empty(&set->lru), &claim);
	/* A revocable set is called under libfabric's lock, which a dereg callback may need. */
	claim.no_callbacks = revocable;

	set_unlock(set);
	if (takes)
		usrc_balance_take(&set->client, &claim);
	err = usrc_watch_add(&set->client, &watch, &entry->range, flags);
	if (err)
		usrc_log(&set->client, USRC_LOG_INFO, "cannot watch %p+%zu: %d", (void *)addr, len, err);
	set_lock(set);

	entry->watch = watch;
	listed = !err && entry->alive && !(revocable && is_in_the_way_of_a_fork(entry)) &&
		 publish(set, entry);
	/* Nothing is using a revocable watch, so it must not exceed the limits as a held one may. */
	if (!err && entry->alive && revocable && !listed)
		err = -EBUSY;
	if (err || !entry->alive) {
		usrc_watch_remove(&set->client, &entry->watch);
		entry->alive = false;
		entry->holders = 0;
		usrc_set_table_free(&set->table, entry);
		return err ?: -EAGAIN;
	}
	set->stats.registrations++;
	set->stats.uncached += !listed;
	*result = entry;
	return 0;
}

int usrc_set_get(struct usrc_set *set, const void *addr, size_t len, bool write,
		 struct usrc_set_entry **entry, uint64_t *id)
{
	uintptr_t mask = usrc_page_size() - 1, start = (uintptr_t)addr & ~mask, end;
	struct usrc_set_entry *found;
	int err = 0, attempts = 0;

	if (!len || (uintptr_t)addr > ~mask || len > ~mask - (uintptr_t)addr)
		return -EINVAL;
	end = ((uintptr_t)addr + len + mask) & ~mask;

	set_lock(set);
	found = usrc_set_table_find(&set->table, start, end - start);
	if (found && (found->watch.write || !write)) {
		set->stats.hits++;
		found->holders++;
	} else {
		set->stats.misses++;
		do {
			err = add(set, start, end - start, write, &found);
		} while (err == -EAGAIN && ++attempts < MAX_ATTEMPTS);
	}
	if (!err) {
		mark_used(set, found);
		*entry = found;
		*id = found->watch.id;
	}
	set_unlock(set);
	return err;
}

void usrc_set_put(struct usrc_set *set, struct usrc_set_entry *entry)
{
	set_lock(set);
	if (!--entry->holders) {
		if (entry->listed && settings_of(set)->policy == USRC_SET_KEEP_IDLE &&
		    !is_in_the_way_of_a_fork(entry))
			list_add_tail(&entry->lru, &set->lru);
		else
			retire(set, entry);
	}
	set_unlock(set);
}

struct usrc_gated_grant *usrc_set_gated_grant(struct usrc_set_entry *entry)
{
	return &entry->gated;
}

bool usrc_set_is_alive(struct usrc_set *set, struct usrc_set_entry *entry)
{
	bool alive;

	set_lock(set);
	alive = entry->alive;
	if (alive)
		mark_used(set, entry);
	set_unlock(set);
	return alive;
}

uint64_t usrc_set_deaths(struct usrc_set *set)
{
	uint64_t deaths;

	set_lock(set);
	deaths = set->deaths;
	set_unlock(set);
	return deaths;
}
