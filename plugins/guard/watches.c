// SPDX-License-Identifier: MIT
#include <string.h>

#include "core/pages.h"
#include "core/thread.h"
#include "watch/budget.h"
#include "watch/fork.h"
#include "watches.h"

#define CHUNK_SIZE (64 << 10)

/* A forked child finds this zero. */
static struct {
	pthread_mutex_t lock;
	struct usrc_client client;
	bool has_joined;
	bool missed_deaths;
	uint64_t last_cookie;
	struct usrc_table by_cookie, by_start;
	struct usrc_spares spares;
} *watches;

struct usrc_marks *usrc_marks;

bool usrc_watches_init(void)
{
	return usrc_process_init() && usrc_fork_singleton((void **)&watches, sizeof(*watches)) &&
	       usrc_fork_singleton((void **)&usrc_marks, sizeof(*usrc_marks));
}

void usrc_guard_lock(void)
{
	usrc_lock(&watches->lock);
}

void usrc_guard_unlock(void)
{
	usrc_unlock(&watches->lock);
}

void usrc_record_free(struct usrc_spares *spares, void *record)
{
	*(void **)record = spares->first;
	spares->first = record;
}

void *usrc_record_alloc(struct usrc_spares *spares, size_t size)
{
	char *chunk = spares->first ? NULL : usrc_pages_alloc(CHUNK_SIZE, USRC_FORK_UNMAPPED);
	void *record;

	for (size_t at = 0; chunk && at + size <= CHUNK_SIZE; at += size)
		usrc_record_free(spares, chunk + at);
	record = spares->first;
	if (!record)
		return NULL;
	spares->first = *(void **)record;
	return memset(record, 0, size);
}

static void add_marks(const struct usrc_guard_watch *watch, int delta)
{
	size_t count = min_size((watch->end - watch->start) >> USRC_MARK_SHIFT, USRC_NR_MARKS);

	for (size_t i = 0; i < count; i++) {
		union usrc_mark *mark = usrc_mark_of(usrc_marks, watch->start + (i << USRC_MARK_SHIFT));

		WRITE_ONCE(mark->dead_watches, mark->dead_watches + delta);
	}
}

static void unlist(struct usrc_guard_watch *watch)
{
	usrc_table_remove(&watches->by_cookie, &watch->by_cookie);
	usrc_table_remove(&watches->by_start, &watch->by_start);
}

static void kill_watch(struct usrc_guard_watch *watch, unsigned int cause)
{
	watch->cause = cause;
	unlist(watch);
	add_marks(watch, 1);
}

static void watch_died(struct usrc_client *client, uint64_t cookie, enum usrcache_cause cause)
{
	struct usrc_node *node = usrc_table_find(&watches->by_cookie, cookie, NULL);

	(void)client;
	if (node)
		kill_watch(container_of(node, struct usrc_guard_watch, by_cookie), cause);
}

static void all_died(struct usrc_client *client, bool for_good)
{
	(void)client;
	(void)for_good;
	watches->missed_deaths = true;
}

/* Each of our watches stands for a registration that a runtime has, so none is ours to end. */
static size_t give_way(struct usrc_client *client, const struct usrc_demand *demand)
{
	(void)client;
	(void)demand;
	return 0;
}

static void peek_stats(const struct usrc_client *client, struct usrcache_stats *stats)
{
	(void)client;
	*stats = (struct usrcache_stats) {};
}

/* Not before the first watch, because an open of the device makes every munmap() dearer. */
static void join(void)
{
	static const struct usrc_settings settings = { .name = "guard" };
	static const struct usrc_client_ops ops = {
		.watch_died = watch_died,
		.all_died = all_died,
		.give_way = give_way,
		.peek_stats = peek_stats,
	};

	/* If the device cannot be opened, each watch fails with -EBADF. */
	usrc_client_join(&watches->client, &ops, &settings, true);
	watches->has_joined = true;
	WRITE_ONCE(usrc_marks->changes_marked, watches->client.changes_collected);
	store_release(&usrc_marks->changes, watches->client.changes);
}

bool usrc_watches_collect(void)
{
	struct usrc_client *client = &watches->client;

	if (watches->has_joined && load_acquire(client->changes) != client->changes_collected) {
		usrc_watch_collect(client);
		/* Last, so that a lookup which sees the new value sees the new marks too. */
		store_release(&usrc_marks->changes_marked, client->changes_collected);
	}
	return !watches->missed_deaths;
}

void usrc_watches_tally(unsigned int number)
{
	struct usrc_device *device = usrc_client_device(&watches->client);

	if (device)
		usrc_device_tally(device, number);
}

static struct usrc_guard_watch *find_alive(uintptr_t start, uintptr_t end)
{
	struct usrc_node *node = NULL;

	usrc_watches_collect();
	while ((node = usrc_table_find(&watches->by_start, start, node))) {
		struct usrc_guard_watch *watch = container_of(node, struct usrc_guard_watch, by_start);

		if (watch->end == end)
			return watch;
	}
	return NULL;
}

/* Called without the lock. */
static int ask_module(struct usrc_watch *watch, struct usrc_watch_range range, bool write)
{
	struct usrc_client *client = &watches->client;
	int err = usrc_watch_add(client, watch, &range,
				 USRC_WATCH_RECLAIM | (write ? USRC_WATCH_WRITE | USRC_WATCH_OR_READ : 0));
	int first_page;

	/* Older kernels let an adapter write to a file on a disk. The module only reads one. */
	if (err == -EOPNOTSUPP && write)
		err = usrc_watch_add(client, watch, &range, USRC_WATCH_RECLAIM);
	if (!err || usrc_is_device_memory(err))
		return err;

	/* The module looks at its limits first, and a GPU's memory is not subject to them. */
	range.len = usrc_page_size();
	first_page = usrc_watch_add(client, watch, &range, 0);
	usrc_watch_remove(client, watch);
	return usrc_is_device_memory(first_page) ? first_page : err;
}

struct usrc_guard_watch *usrc_watch_get(uintptr_t start, uintptr_t end, bool write)
{
	struct usrc_guard_watch *watch = find_alive(start, end);
	struct usrc_watch_range range = { .addr = start, .len = end - start };
	int err;

	if (watch) {
		watch->users++;
		return watch;
	}
	watch = usrc_record_alloc(&watches->spares, sizeof(*watch));
	if (!watch)
		return NULL;
	if (!watches->has_joined)
		join();
	watch->start = start;
	watch->end = end;
	watch->users = 1;
	/* Listed first, since another thread may read of its death before we are back. */
	range.cookie = ++watches->last_cookie;
	usrc_table_add(&watches->by_cookie, &watch->by_cookie, range.cookie);

	usrc_guard_unlock();
	err = ask_module(&watch->watch, range, write);
	usrc_guard_lock();

	if (err == -EMLINK) {
		kill_watch(watch, USRC_CAUSE_CROWDED);
	} else if (err) {
		watch->error = err;
		unlist(watch);
	} else if (!watch->cause) {
		usrc_table_add(&watches->by_start, &watch->by_start, start);
	}
	return watch;
}

void usrc_watch_put(struct usrc_guard_watch *watch)
{
	struct usrc_watch ending = watch->watch;
	bool is_in_module = !watch->cause && !watch->error;

	if (--watch->users)
		return;
	unlist(watch);
	if (watch->cause)
		add_marks(watch, -1);
	usrc_record_free(&watches->spares, watch);
	if (!is_in_module)
		return;
	usrc_guard_unlock();
	usrc_watch_remove(&watches->client, &ending);
	usrc_budget_released();
	usrc_guard_lock();
}
