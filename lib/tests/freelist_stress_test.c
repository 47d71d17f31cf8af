// SPDX-License-Identifier: MIT
/* Many threads do everything to one free list, at random. USRCACHE_TEST_SEED varies it. */
#include <sched.h>

#include "freelist_rig.h"

#define WORKERS 8
#define QUOTA 12
#define MAILBOXES 4
#define STEPS 20000

/* With its mailboxes full and every quota used, the list is exactly at its maximum. */
#define STRESS_MAX (WORKERS * QUOTA + MAILBOXES)

static struct rig rig;
static struct usrcache_item *mailboxes[MAILBOXES];

/* With handles, each worker has one of its own, and all share one more under a lock. */
static bool with_handles;
static struct usrcache_freelist_local *shared;
static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;

enum way { EACH, BULK, OWN_HANDLE, SHARED_HANDLE, WAYS };

struct worker {
	unsigned int id, seed;
	struct usrcache_item *held[QUOTA];
	size_t count;
	bool waits;
	struct usrcache_freelist_local *local;
};

/* Plain accesses: TSan reports an item that passes between threads unordered. */
static void pass(struct usrcache_item *item, unsigned int from, unsigned int to)
{
	struct message *message = message_of(item);

	must(message->built == BUILT && message->holder == from);
	must(*(unsigned long *)item->payload == message->uses);
	message->holder = to;
	*(unsigned long *)item->payload = ++message->uses;
}

static struct usrcache_freelist_local *take_handle(struct worker *worker, enum way way)
{
	if (way == OWN_HANDLE)
		return worker->local;
	pthread_mutex_lock(&shared_lock);
	return shared;
}

static void leave_handle(enum way way)
{
	if (way == SHARED_HANDLE)
		pthread_mutex_unlock(&shared_lock);
}

static void worker_get(struct worker *worker, size_t count, enum way way)
{
	struct usrcache_item **items = worker->held + worker->count;
	size_t got = 0;

	if (way >= OWN_HANDLE) {
		got = get_each_through(take_handle(worker, way), items, count);
		leave_handle(way);
	}
	if (worker->waits)
		must(got || !usrcache_freelist_get_wait(rig.list, -1, NULL, NULL, items));
	else if (way == BULK)
		must(!usrcache_freelist_get_bulk(rig.list, items, count));
	else
		must((way == EACH ? get_each(&rig, items, count) : got) == count);
	for (size_t i = 0; i < count; i++)
		pass(items[i], 0, worker->id);
	worker->count += count;
}

static void worker_put(struct worker *worker, size_t count, enum way way)
{
	struct usrcache_item **items = worker->held + worker->count - count;

	for (size_t i = 0; i < count; i++)
		pass(items[i], worker->id, 0);
	if (way >= OWN_HANDLE) {
		put_each_through(take_handle(worker, way), items, count);
		leave_handle(way);
	} else if (way == BULK) {
		must(!usrcache_freelist_put_bulk(rig.list, items, count));
	} else {
		put_each(&rig, items, count);
	}
	worker->count -= count;
}

static void worker_trade(struct worker *worker, struct usrcache_item **mailbox)
{
	struct usrcache_item *item = worker->held[--worker->count];

	pass(item, worker->id, ~0U);
	item = __atomic_exchange_n(mailbox, item, __ATOMIC_ACQ_REL);
	if (item) {
		pass(item, ~0U, worker->id);
		worker->held[worker->count++] = item;
	}
}

static void worker_reopen(struct worker *worker)
{
	usrcache_freelist_local_close(worker->local);
	worker->local = with_handles ? rig_open(&rig) : NULL;
}

static void *work(void *arg)
{
	struct worker *worker = arg;

	worker_reopen(worker);
	for (int step = 0; step < STEPS; step++) {
		unsigned int dice = rand_r(&worker->seed) % 1000, n = rand_r(&worker->seed);
		size_t room = (worker->waits ? 1 : QUOTA) - worker->count;
		enum way way = dice % (with_handles ? WAYS : OWN_HANDLE);

		if (dice < 500 && room)
			worker_get(worker, 1 + n % room, way);
		else if (dice < 900 && worker->count)
			worker_put(worker, 1 + n % worker->count, way);
		else if (dice < 990 && worker->count)
			worker_trade(worker, &mailboxes[n % MAILBOXES]);
		else if (dice == 990 && n % 4 == 0)
			must(!usrcache_freelist_trim(rig.list, 0, NULL));
		else if (dice == 991)
			must(!usrcache_freelist_reserve(rig.list, n % rig.attr.max));
		else if (dice == 992)
			must(rig_stats(&rig).items <= rig.attr.max);
		else if (dice == 993)
			sched_yield();
		else if (dice == 994)
			worker_reopen(worker);
	}
	worker_put(worker, worker->count, EACH);
	usrcache_freelist_local_close(worker->local);
	return NULL;
}

/* No get may fail, no item be held twice, and none be missing at the end. */
static struct usrcache_freelist_stats stress(size_t max, bool waits, unsigned int flags)
{
	const char *text = getenv("USRCACHE_TEST_SEED");
	unsigned int seed = text ? strtoul(text, NULL, 0) : 1;
	struct usrcache_item *items[STRESS_MAX + 1];
	struct usrcache_freelist_stats stats;
	struct worker workers[WORKERS];
	pthread_t threads[WORKERS];

	printf("# USRCACHE_TEST_SEED=%u\n", seed);
	fflush(stdout);
	rig_init(&rig, 0, 3, max);
	rig.attr.flags = flags;
	must(!rig_create(&rig));
	shared = with_handles ? rig_open(&rig) : NULL;
	for (int i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker) { .id = i + 1, .seed = seed * WORKERS + i, .waits = waits };
		threads[i] = spawn(work, &workers[i]);
	}
	for (int i = 0; i < WORKERS; i++)
		join(threads[i]);
	for (int i = 0; i < MAILBOXES; i++)
		if (mailboxes[i])
			pass(mailboxes[i], ~0U, 0);
	put_each(&rig, mailboxes, MAILBOXES);

	stats = rig_stats(&rig);
	must(get_each(&rig, items, max + 1) == max && all_differ(items, max));
	put_each(&rig, items, max);
	usrcache_freelist_local_close(shared);
	must(!rig_end(&rig));
	return stats;
}

TEST(stress_within_the_maximum_never_fails_a_get)
{
	struct usrcache_freelist_stats stats = stress(STRESS_MAX, false, 0);

	EXPECT_EQ(0, stats.in_use);
	EXPECT_GT(stats.reclaims, 0);
	EXPECT_GT(stats.trims, 0);
}

TEST(stress_of_waiters_loses_no_item)
{
	EXPECT_EQ(0, stress(MAILBOXES + 2, true, 0).in_use);
}

TEST(stress_passes_the_checks)
{
	EXPECT_EQ(0, stress(STRESS_MAX, false, USRCACHE_FREELIST_CHECK).bad_puts);
}

TEST(stress_with_handles_never_fails_a_get)
{
	struct usrcache_freelist_stats stats;

	with_handles = true;
	stats = stress(STRESS_MAX, false, 0);
	EXPECT_EQ(0, stats.in_use);
	EXPECT_GT(stats.reclaims, 0);
	EXPECT_GT(stats.trims, 0);
}

TEST(stress_of_waiters_with_handles_loses_no_item)
{
	with_handles = true;
	EXPECT_EQ(0, stress(MAILBOXES + 2, true, 0).in_use);
}

TEST(stress_with_handles_passes_the_checks)
{
	with_handles = true;
	EXPECT_EQ(0, stress(STRESS_MAX, false, USRCACHE_FREELIST_CHECK).bad_puts);
}

TEST_HARNESS_MAIN
