// SPDX-License-Identifier: MIT
/* Free lists between threads: items that others keep, waiting, and races. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "freelist_rig.h"

#define MILLISECOND 1000000

static struct rig rig;
static sem_t arrived, dismissed;

static pthread_t spawn(void *(*run)(void *arg), void *arg)
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 256 << 10);
	must(!pthread_create(&thread, &attr, run, arg));
	pthread_attr_destroy(&attr);
	return thread;
}

static void *join(pthread_t thread)
{
	void *result;

	must(!pthread_join(thread, &result));
	return result;
}

static void pause_here(void)
{
	sem_post(&arrived);
	sem_wait(&dismissed);
}

static void *keep_some(void *then_idle)
{
	struct usrcache_item *items[3];

	must(get_each(&rig, items, 3) == 3);
	put_each(&rig, items, 3);
	if (then_idle)
		pause_here();
	return NULL;
}

/* Leaves items with one thread that has ended and one, returned, that is idle. */
static pthread_t scatter_items(void)
{
	pthread_t idle = spawn(keep_some, &rig);

	sem_wait(&arrived);
	join(spawn(keep_some, NULL));
	return idle;
}

static void dismiss(pthread_t thread)
{
	sem_post(&dismissed);
	join(thread);
}

static void must_give_all_64(int then_errno)
{
	struct usrcache_item *items[65];

	must(get_each(&rig, items, 65) == 64 && errno == then_errno && all_differ(items, 64));
	put_each(&rig, items, 64);
}

static __attribute__((__constructor__)) void init_semaphores(void)
{
	sem_init(&arrived, 0, 0);
	sem_init(&dismissed, 0, 0);
}

TEST(nothing_is_stranded_at_the_maximum)
{
	pthread_t idle;

	rig_start(&rig, 64, 0, 64);
	idle = scatter_items();
	EXPECT_EQ(0, rig_stats(&rig).in_use);
	must_give_all_64(EAGAIN);
	EXPECT_EQ(1, rig_stats(&rig).reclaims);
	dismiss(idle);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(nothing_is_stranded_when_growth_fails)
{
	pthread_t idle;

	rig_start(&rig, 64, 0, 0);
	rig.fakes[0].reg_error = -EIO;
	idle = scatter_items();
	must_give_all_64(EIO);
	dismiss(idle);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(trim_and_destroy_reach_what_others_keep)
{
	pthread_t idle;
	size_t freed;

	rig_start(&rig, 64, 0, 0);
	idle = scatter_items();
	EXPECT_EQ(0, usrcache_freelist_trim(rig.list, 0, &freed));
	EXPECT_EQ(64, freed);
	dismiss(idle);
	EXPECT_EQ(0, rig_end(&rig));

	rig_start(&rig, 64, 0, 0);
	idle = scatter_items();
	EXPECT_EQ(0, rig_end(&rig));
	dismiss(idle);
}

static void forbid_membarrier(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(rules), rules };

	must(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	must(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

/* The filter comes after the first list is made, and so before the second. */
TEST(nothing_is_stranded_without_membarrier)
{
	for (int second = 0; second < 2; second++) {
		rig_start(&rig, 64, 0, 64);
		for (int round = 0; round < 4; round++) {
			pthread_t idle = scatter_items();

			forbid_membarrier();
			must_give_all_64(EAGAIN);
			dismiss(idle);
		}
		EXPECT_EQ(!second, rig_stats(&rig).reclaims);
		EXPECT_EQ(0, rig_end(&rig));
	}
}

TEST(more_threads_than_numbers)
{
	static pthread_t threads[USRC_THREAD_NUMBERS + 8];

	rig_start(&rig, 0, 8, 64);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		threads[i] = spawn(keep_some, &rig);
		sem_wait(&arrived);
	}
	must_give_all_64(EAGAIN);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		sem_post(&dismissed);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join(threads[i]);
	EXPECT_EQ(0, rig_stats(&rig).in_use);
	/* What remains is the threads' records. */
	rig_end(&rig);
}

static void *wait_for_item(void *unused)
{
	struct usrcache_item *item;

	must(!usrcache_freelist_get_wait(rig.list, -1, NULL, NULL, &item));
	return item;
}

static pthread_t spawn_waiter(void)
{
	uint64_t waits = rig_stats(&rig).waits;
	pthread_t waiter = spawn(wait_for_item, NULL);

	while (rig_stats(&rig).waits == waits)
		sched_yield();
	return waiter;
}

TEST(every_put_wakes_a_waiter)
{
	struct usrcache_item *items[600];
	pthread_t waiters[3];

	rig_start(&rig, 600, 0, 600);
	ASSERT_EQ(600, get_each(&rig, items, 600));
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < 3; i++)
			waiters[i] = spawn_waiter();
		/* Locked calls, after which a put would be free to keep its item. */
		for (int i = 0; i < 1000; i++)
			usrcache_freelist_put_bulk(rig.list, NULL, 0);
		put_each(&rig, items, 3);
		for (int i = 0; i < 3; i++)
			items[i] = join(waiters[i]);
	}
	EXPECT_TRUE(all_differ(items, 600));
	put_each(&rig, items, 600);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(a_wait_times_out)
{
	struct usrcache_item *held, *item = NULL;

	rig_start(&rig, 0, 0, 1);
	ASSERT_EQ(0, usrcache_freelist_get_wait(rig.list, 0, NULL, NULL, &held));
	EXPECT_EQ(-ETIMEDOUT, usrcache_freelist_get_wait(rig.list, 0, NULL, NULL, &item));
	EXPECT_EQ(-ETIMEDOUT, usrcache_freelist_get_wait(rig.list, MILLISECOND, NULL, NULL, &item));
	EXPECT_TRUE(error_says("in time"));
	EXPECT_EQ(NULL, item);
	EXPECT_EQ(2, rig_stats(&rig).waits);
	usrcache_freelist_put(rig.list, held);
	EXPECT_EQ(0, rig_end(&rig));
}

struct poller {
	int calls, result;
	struct usrcache_item *completed;
};

static int poll_five_times(void *arg)
{
	struct poller *poller = arg;

	if (++poller->calls < 5)
		return 0;
	usrcache_freelist_put(rig.list, poller->completed);
	must(usrcache_freelist_destroy(rig.list) == -EBUSY);
	return poller->result;
}

TEST(progress_runs_until_it_puts_fails_or_time_is_up)
{
	struct poller idle = {}, failing = { .result = -EIO }, working = { .result = 1 };
	struct usrcache_item *item = NULL;

	rig_start(&rig, 1, 0, 1);
	working.completed = usrcache_freelist_get(rig.list);
	EXPECT_EQ(-ETIMEDOUT,
		  usrcache_freelist_get_wait(rig.list, MILLISECOND, poll_five_times, &idle, &item));
	EXPECT_EQ(-EIO, usrcache_freelist_get_wait(rig.list, -1, poll_five_times, &failing, &item));
	EXPECT_TRUE(error_says("progress"));
	EXPECT_EQ(0, usrcache_freelist_get_wait(rig.list, INT64_MAX, poll_five_times, &working, &item));
	EXPECT_EQ(5, working.calls);
	EXPECT_EQ(working.completed, item);
	usrcache_freelist_put(rig.list, item);
	EXPECT_EQ(0, rig_end(&rig));
}

static int fail_three_times(struct rig *self)
{
	return self->attempts >= 2 && self->attempts < 5 ? -ENOMEM : 0;
}

TEST(a_waiter_retries_growth_unless_the_list_is_empty)
{
	struct usrcache_item *items[2];

	rig_start(&rig, 0, 1, 0);
	rig.fail_nth = 1;
	rig.on_construct = fail_three_times;
	EXPECT_EQ(-EILSEQ, usrcache_freelist_get_wait(rig.list, -1, NULL, NULL, items));
	items[0] = wait_for_item(NULL);
	items[1] = wait_for_item(NULL);
	EXPECT_EQ(4, rig_stats(&rig).grow_failures);
	put_each(&rig, items, 2);
	EXPECT_EQ(0, rig_end(&rig));
}

static int stall(struct rig *self)
{
	pause_here();
	return 0;
}

static void *get_one(void *unused)
{
	return usrcache_freelist_get(rig.list);
}

TEST(the_grower_gets_its_item_and_holds_nobody_up)
{
	struct usrcache_item *items[2];
	pthread_t grower, rival;
	pid_t child;

	rig_start(&rig, 1, 1, 2);
	items[0] = get_one(NULL);
	rig.on_construct = stall;
	grower = spawn(get_one, NULL);
	sem_wait(&arrived);

	usrcache_freelist_put(rig.list, items[0]);
	EXPECT_EQ(items[0], join(spawn(get_one, NULL)));
	child = fork();
	if (!child)
		_exit(usrcache_freelist_get(rig.list) || usrcache_freelist_destroy(rig.list));
	EXPECT_TRUE(child_succeeded(child));

	rival = spawn(get_one, NULL);
	sem_post(&dismissed);
	items[1] = join(grower);
	EXPECT_NE(NULL, items[1]);
	EXPECT_EQ(NULL, join(rival));
	put_each(&rig, items, 2);
	EXPECT_EQ(0, rig_end(&rig));
}

static void *put_three(void *items)
{
	put_each(&rig, items, 3);
	return NULL;
}

TEST(destroy_may_race_the_last_put)
{
	for (int round = 0; round < 200; round++) {
		struct usrcache_item *items[3];
		pthread_t putter;

		rig_start(&rig, 16, 0, 0);
		ASSERT_EQ(3, get_each(&rig, items, 3));
		putter = spawn(put_three, items);
		while (usrcache_freelist_destroy(rig.list))
			sched_yield();
		rig.list = NULL;
		join(putter);
		ASSERT_EQ(0, rig_end(&rig));
	}
}

#define WORKERS 8
#define QUOTA 12
#define MAILBOXES 4
#define STEPS 20000

/* With its mailboxes full and every quota used, the list is exactly at its maximum. */
#define STORM_MAX (WORKERS * QUOTA + MAILBOXES)

static struct usrcache_item *mailboxes[MAILBOXES];

struct worker {
	unsigned int id, seed;
	struct usrcache_item *held[QUOTA];
	size_t count;
	bool waits;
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

static void worker_get(struct worker *worker, size_t count, bool bulk)
{
	struct usrcache_item **items = worker->held + worker->count;

	if (worker->waits)
		must(!usrcache_freelist_get_wait(rig.list, -1, NULL, NULL, items));
	else if (bulk)
		must(!usrcache_freelist_get_bulk(rig.list, items, count));
	else
		must(get_each(&rig, items, count) == count);
	for (size_t i = 0; i < count; i++)
		pass(items[i], 0, worker->id);
	worker->count += count;
}

static void worker_put(struct worker *worker, size_t count, bool bulk)
{
	struct usrcache_item **items = worker->held + worker->count - count;

	for (size_t i = 0; i < count; i++)
		pass(items[i], worker->id, 0);
	if (bulk)
		must(!usrcache_freelist_put_bulk(rig.list, items, count));
	else
		put_each(&rig, items, count);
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

static void *work(void *arg)
{
	struct worker *worker = arg;

	for (int step = 0; step < STEPS; step++) {
		unsigned int dice = rand_r(&worker->seed) % 1000, n = rand_r(&worker->seed);
		size_t room = (worker->waits ? 1 : QUOTA) - worker->count;

		if (dice < 500 && room)
			worker_get(worker, 1 + n % room, dice & 1);
		else if (dice < 900 && worker->count)
			worker_put(worker, 1 + n % worker->count, dice & 1);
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
	}
	worker_put(worker, worker->count, false);
	return NULL;
}

/* No get may fail, no item be held twice, and none be missing at the end. */
static struct usrcache_freelist_stats storm(size_t max, bool waits, unsigned int flags)
{
	const char *text = getenv("USRCACHE_TEST_SEED");
	unsigned int seed = text ? strtoul(text, NULL, 0) : 1;
	struct usrcache_item *items[STORM_MAX + 1];
	struct usrcache_freelist_stats stats;
	struct worker workers[WORKERS];
	pthread_t threads[WORKERS];

	printf("# USRCACHE_TEST_SEED=%u\n", seed);
	fflush(stdout);
	rig_init(&rig, 0, 3, max);
	rig.attr.flags = flags;
	must(!rig_create(&rig));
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
	must(!rig_end(&rig));
	return stats;
}

TEST(storm_within_the_maximum_never_fails_a_get)
{
	struct usrcache_freelist_stats stats = storm(STORM_MAX, false, 0);

	EXPECT_EQ(0, stats.in_use);
	EXPECT_GT(stats.reclaims, 0);
	EXPECT_GT(stats.trims, 0);
}

TEST(storm_of_waiters_loses_no_wakeup)
{
	EXPECT_EQ(0, storm(MAILBOXES + 2, true, 0).in_use);
}

TEST(storm_passes_the_checks)
{
	EXPECT_EQ(0, storm(STORM_MAX, false, USRCACHE_FREELIST_CHECK).bad_puts);
}

TEST_HARNESS_MAIN
