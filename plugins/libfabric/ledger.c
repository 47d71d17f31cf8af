// SPDX-License-Identifier: MIT
#include <pthread.h>

#include "cache/pins.h"
#include "core/error.h"
#include "core/list.h"
#include "core/table.h"
#include "ledger.h"
#include "watch/fork.h"

/*
 * This is sixteen of libfabric's caches at their default size, and leaves the other records for
 * stale ranges. The cache's limits cannot do instead, since any number of ranges may share a pin.
 */
#define MAX_WATCHED (MAX_RANGES / 4)

/* An exact address and length, for which libfabric may have entries. */
struct range {
	struct usrc_node node;
	const void *addr;
	size_t len;
	struct usrc_lease lease;	/* of its watch; @lease.reg is NULL once the range is stale */
	uintptr_t serial;		/* rises with each range made */
	uint64_t entries;		/* libfabric has at most this many for it */
	struct list link;		/* in one of the ledger's lists */
};

/* A forked child finds this zero: unlocked, closed, and vouching for nothing. */
struct ledger {
	pthread_mutex_t lock;
	bool open;
	bool hears_drops;	/* libfabric reports drops, as the first refusal shows */
	bool refused;		/* the next drop is of an entry that we never counted */
	struct list watched;	/* not stale when we last looked; least recently used first */
	struct list stale, free;
	size_t nr_stale;
	uint64_t leases_lost;	/* when we last looked at all of them */
	struct usrc_table table;
	size_t nr_touched;	/* the pages of later ranges cost no memory yet */
	struct range ranges[MAX_RANGES];
};

/* Constant once created. */
static struct ledger *ledger;
static struct usrcache *watches;

/* For each thread, last_serial as it was when the thread last left usrc_ledger_admit(). */
static pthread_key_t serial_seen;

/* The ledger's lock guards this. A child inherits it, as it does serial_seen. */
static uintptr_t last_serial;

int usrc_ledger_create(void)
{
	int err = usrc_leases_create("libfabric watches", &watches);

	if (err)
		return err;
	ledger = usrc_fork_alloc(0, sizeof(*ledger));
	if (ledger && !pthread_key_create(&serial_seen, NULL))
		return 0;
	usrc_fork_free(ledger, 0, sizeof(*ledger));
	usrcache_destroy(watches);
	return usrc_fail(-ENOMEM, "Out of memory, or of pthread keys: release some and try again.");
}

void usrc_ledger_destroy(void)
{
	pthread_key_delete(serial_seen);
	usrc_fork_free(ledger, 0, sizeof(*ledger));
	usrcache_destroy(watches);
}

static uint64_t key_of(const void *addr, size_t len)
{
	return (uintptr_t)addr + len * GOLDEN_RATIO;
}

static struct range *find(const void *addr, size_t len)
{
	struct usrc_node *node = NULL;

	while ((node = usrc_table_find(&ledger->table, key_of(addr, len), node))) {
		struct range *range = container_of(node, struct range, node);

		if (range->addr == addr && range->len == len)
			return range;
	}
	return NULL;
}

static struct range *first_range(const struct list *list)
{
	return container_of(list->next, struct range, link);
}

static bool is_watched(const struct range *range)
{
	return range && range->lease.reg;
}

static void forget_stale(struct range *range)
{
	ledger->nr_stale--;
	usrc_table_remove(&ledger->table, &range->node);
	list_move(&range->link, &ledger->free);
}

/* For a range whose lease is over. It is forgotten too, unless libfabric may have an entry for it. */
static void make_stale(struct range *range)
{
	range->lease.reg = NULL;
	ledger->nr_stale++;
	list_move_tail(&range->link, &ledger->stale);
	if (!range->entries)
		forget_stale(range);
}

static void unwatch(struct range *range)
{
	usrc_lease_end(watches, &range->lease);
	make_stale(range);
}

static void start_watching(const void *addr, size_t len)
{
	struct usrc_lease lease;
	struct range *range;

	if (ledger->table.count - ledger->nr_stale == MAX_WATCHED)
		unwatch(first_range(&ledger->watched));
	if (ledger->table.count == MAX_RANGES || !usrc_lease_start(watches, addr, len, &lease))
		return;
	if (list_empty(&ledger->free)) {
		range = &ledger->ranges[ledger->nr_touched++];
	} else {
		range = first_range(&ledger->free);
		list_del(&range->link);
	}
	*range = (struct range) { .addr = addr, .len = len, .lease = lease, .serial = ++last_serial };
	usrc_table_add(&ledger->table, &range->node, key_of(addr, len));
	list_add_tail(&range->link, &ledger->watched);
}

/* Finds a range that is about to be used, having noticed if it is stale. */
static struct range *look_up(const void *addr, size_t len)
{
	struct range *range = find(addr, len);

	if (!is_watched(range))
		return range;
	if (usrc_lease_is_good(watches, &range->lease, true)) {
		list_move_tail(&range->link, &ledger->watched);
		return range;
	}
	make_stale(range);
	return range->entries ? range : NULL;
}

static void count_drop(struct range *range)
{
	if (!range || !range->entries || --range->entries)
		return;
	if (is_watched(range))
		unwatch(range);
	else
		forget_stale(range);
}

void usrc_ledger_open(void)
{
	pthread_mutex_lock(&ledger->lock);
	if (!ledger->open) {
		list_init(&ledger->watched);
		list_init(&ledger->stale);
		list_init(&ledger->free);
		ledger->nr_touched = 0;
		ledger->open = true;
	}
	pthread_mutex_unlock(&ledger->lock);
}

void usrc_ledger_close(void)
{
	pthread_mutex_lock(&ledger->lock);
	while (ledger->open && !list_empty(&ledger->watched))
		unwatch(first_range(&ledger->watched));
	while (ledger->nr_stale)
		forget_stale(first_range(&ledger->stale));
	ledger->open = false;
	pthread_mutex_unlock(&ledger->lock);
}

bool usrc_ledger_admit(const void *addr, size_t len)
{
	/* This thread has registered since it was last here: watches made by then are older. */
	uintptr_t seen = (uintptr_t)pthread_getspecific(serial_seen);
	struct range *range;
	bool admitted;

	pthread_mutex_lock(&ledger->lock);
	range = look_up(addr, len);
	admitted = is_watched(range) && range->serial <= seen;
	if (admitted)
		range->entries++;
	else if (!range && ledger->open)
		start_watching(addr, len);
	ledger->refused = !admitted;
	seen = last_serial;
	pthread_mutex_unlock(&ledger->lock);

	/* If it fails the old value stays, which admits less. */
	pthread_setspecific(serial_seen, (void *)seen);
	return admitted;
}

bool usrc_ledger_vouch(const void *addr, size_t len)
{
	struct range *range;
	bool good;

	pthread_mutex_lock(&ledger->lock);
	range = look_up(addr, len);
	good = is_watched(range) && range->entries;
	/* Wait for the drop if we will hear of it: some builds ask without their lock. */
	if (!good && !ledger->hears_drops)
		count_drop(range);
	pthread_mutex_unlock(&ledger->lock);
	return good;
}

/*
 * A libfabric that reports drops also reports each entry that we refuse to admit, before it
 * releases its lock. So the drop that follows a refusal is of that entry.
 */
void usrc_ledger_dropped(const void *addr, size_t len)
{
	pthread_mutex_lock(&ledger->lock);
	if (!ledger->refused)
		count_drop(find(addr, len));
	ledger->refused = false;
	ledger->hears_drops = true;
	pthread_mutex_unlock(&ledger->lock);
}

/* The cache says that some leases were lost, but not which. */
static void find_stale(void)
{
	uint64_t lost = usrc_leases_lost(watches);

	if (lost == ledger->leases_lost)
		return;
	ledger->leases_lost = lost;
	for (struct list *link = ledger->watched.next, *next; link != &ledger->watched; link = next) {
		struct range *range = container_of(link, struct range, link);

		next = link->next;
		if (!usrc_lease_is_good(watches, &range->lease, false))
			make_stale(range);
	}
}

void usrc_ledger_purge_stale(void (*purge)(const void *addr))
{
	pthread_mutex_lock(&ledger->lock);
	if (ledger->open)
		find_stale();
	/* Bounded, since other threads may add more. */
	for (size_t left = ledger->nr_stale; left && ledger->nr_stale; left--) {
		struct range *range = first_range(&ledger->stale);
		const struct range was = *range;

		pthread_mutex_unlock(&ledger->lock);
		purge(was.addr);
		pthread_mutex_lock(&ledger->lock);

		/* If it is still there it was stale throughout, and so admitted nothing. */
		range = find(was.addr, was.len);
		if (range && range->serial == was.serial)
			forget_stale(range);
	}
	pthread_mutex_unlock(&ledger->lock);
}
