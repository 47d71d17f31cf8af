// SPDX-License-Identifier: MIT
/* Free lists between threads: items that others keep, waiting, and races. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "freelist/freelist.h"
#include "freelist_rig.h"

#define MILLISECOND 1000000

static struct rig rig;
static sem_t arrived, dismissed;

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

static void pause_at_fault(int signal, siginfo_t *info, void *context)
{
	pause_here();
	mprotect(info->si_addr, PAGE, PROT_READ | PROT_WRITE);
}

static void *get_into(void *page)
{
	keep_some(NULL);
	must(!usrcache_freelist_get_bulk(rig.list, page, 1));
	return NULL;
}

static void *trim_all(void *freed)
{
	sem_post(&arrived);
	must(!usrcache_freelist_trim(rig.list, 0, freed));
	return NULL;
}

/* A page fault stops the owner inside its fast path, once it has counted its item as taken. */
TEST(a_trim_leaves_the_item_of_a_running_get)
{
	struct sigaction action = { .sa_sigaction = pause_at_fault, .sa_flags = SA_SIGINFO };
	struct usrcache_item **page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t owner, trimmer;
	size_t freed;

	ASSERT_EQ(0, sigaction(SIGSEGV, &action, NULL));
	rig_start(&rig, 64, 0, 0);
	owner = spawn(get_into, page);
	sem_wait(&arrived);
	trimmer = spawn(trim_all, &freed);
	sem_wait(&arrived);
	/* Time for the trim to finish. */
	usleep(50000);
	dismiss(owner);
	join(trimmer);
	ASSERT_EQ(0, freed);
	usrcache_freelist_put(rig.list, *page);
	EXPECT_EQ(0, rig_end(&rig));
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

TEST(nothing_is_stranded_in_a_handle_without_membarrier)
{
	struct usrcache_freelist_local *local;

	rig_start(&rig, 64, 0, 64);
	local = rig_open(&rig);
	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < 300; i++)
			usrcache_freelist_local_put(local, usrcache_freelist_local_get(local));
		forbid_membarrier();
		must_give_all_64(EAGAIN);
	}
	EXPECT_EQ(1, rig_stats(&rig).reclaims);
	usrcache_freelist_local_close(local);
	EXPECT_EQ(0, rig_end(&rig));
}

static bool stop_cycling;

/* Plain accesses: TSan reports an item that passes between threads unordered. */
static void use_alone(struct usrcache_item *item)
{
	volatile unsigned int *holder = &message_of(item)->holder;

	must(!(*holder)++);
	must(!--*holder);
}

static void *cycle_through_handle(void *local)
{
	while (!READ_ONCE(stop_cycling)) {
		struct usrcache_item *items[4];
		size_t count = get_each_through(local, items, 4);

		for (size_t i = 0; i < count; i++)
			use_alone(items[i]);
		put_each_through(local, items, count);
	}
	return NULL;
}

/* The handle's user is nearly always inside an inlined call when its stack is closed. */
TEST(reclaims_race_a_busy_handle)
{
	struct usrcache_freelist_local *local;
	time_t end = time(NULL) + 3;
	pthread_t user;

	rig_start(&rig, 64, 0, 64);
	local = rig_open(&rig);
	user = spawn(cycle_through_handle, local);
	while (time(NULL) < end) {
		while (!READ_ONCE(handle_of(local)->top.limit))
			sched_yield();
		usrc_freelist_lock(rig.list);
		usrc_stacks_reclaim(rig.list);
		for (size_t i = 0; i < rig.list->nr_free; i++)
			use_alone(rig.list->pool[i]);
		must(all_differ(rig.list->pool, rig.list->nr_free));
		rig.list->cooldown = 0;
		usrc_freelist_unlock(rig.list);
	}
	WRITE_ONCE(stop_cycling, true);
	join(user);
	must_give_all_64(EAGAIN);
	usrcache_freelist_local_close(local);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(more_threads_than_numbers)
{
	static pthread_t threads[USRC_THREAD_NUMBERS + 64];

	rig_start(&rig, 0, 8, 64);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		threads[i] = spawn(keep_some, &rig);
		sem_wait(&arrived);
		/* The surplus threads have no stack. */
		must(!rig.list->threads[0].top.limit);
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

/* A walk over the exited threads' caches faults, because they are made inaccessible. */
TEST(exited_threads_are_visited_only_once)
{
	static pthread_t threads[300];

	for (int by_trim = 0; by_trim < 2; by_trim++) {
		uintptr_t start, end;
		size_t freed;

		rig_start(&rig, 0, 8, 0);
		keep_some(NULL);
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
			threads[i] = spawn(keep_some, &rig);
			sem_wait(&arrived);
		}
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
			sem_post(&dismissed);
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
			join(threads[i]);
		ASSERT_EQ(0, by_trim ? usrcache_freelist_trim(rig.list, 1, NULL) :
				       (int)rig_stats(&rig).in_use);

		start = align_up((uintptr_t)&rig.list->threads[8], PAGE);
		end = (uintptr_t)&rig.list->threads[ARRAY_SIZE(threads)] & -PAGE;
		ASSERT_EQ(0, mprotect((void *)start, end - start, PROT_NONE));
		for (int i = 0; i < 300; i++)
			join(spawn(keep_some, NULL));
		EXPECT_EQ(0, rig_stats(&rig).in_use);
		keep_some(NULL);
		EXPECT_EQ(0, usrcache_freelist_trim(rig.list, 0, &freed));
		EXPECT_LT(0, freed);
		EXPECT_EQ(0, rig_stats(&rig).items);
		/* What remains is the threads' records. */
		rig_end(&rig);
	}
}

static void *count_until_dismissed(void *unused)
{
	while (sem_trywait(&dismissed))
		rig_stats(&rig);
	return NULL;
}

/* Counting empties an exited thread's cache, just as a new thread may be taking it over. */
TEST(counting_may_race_new_threads)
{
	pthread_t counter;

	rig_start(&rig, 64, 0, 64);
	counter = spawn(count_until_dismissed, NULL);
	for (int i = 0; i < 300; i++)
		join(spawn(keep_some, NULL));
	dismiss(counter);
	must_give_all_64(EAGAIN);
	EXPECT_EQ(0, rig_end(&rig));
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

TEST(a_put_through_a_handle_wakes_a_waiter)
{
	struct usrcache_freelist_local *local;
	struct usrcache_item *items[64];

	rig_start(&rig, 64, 0, 64);
	local = rig_open(&rig);
	ASSERT_EQ(64, get_each_through(local, items, 64));
	for (int round = 0; round < 20; round++) {
		pthread_t waiter;

		/* Until the stack is open, and so would keep the item. */
		for (int i = 0; i < 300; i++) {
			put_each_through(local, items, 2);
			ASSERT_EQ(2, get_each_through(local, items, 2));
		}
		waiter = spawn_waiter();
		usrcache_freelist_local_put(local, items[0]);
		ASSERT_EQ(items[0], join(waiter));
	}
	put_each_through(local, items, 64);
	usrcache_freelist_local_close(local);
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

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizers' way to run code inside malloc(). */
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
					      void (*on_free)(const volatile void *)) __attribute__((__weak__));

static __thread bool allocator_is_armed;

/* Does as an allocator that uses the list would. */
static void lock_the_list(const volatile void *memory, size_t size)
{
	struct timespec until = {};

	if (!allocator_is_armed)
		return;
	allocator_is_armed = false;
	until.tv_sec = time(NULL) + 10;
	must(!pthread_mutex_timedlock(&rig.list->lock, &until));
	usrc_freelist_unlock(rig.list);
}

static void ignore_free(const volatile void *memory)
{
}

static int fail_once_awaited(struct rig *self)
{
	unsigned int waiters = 0;

	sem_post(&arrived);
	while (!waiters) {
		sched_yield();
		usrc_freelist_lock(self->list);
		waiters = self->list->waiters;
		usrc_freelist_unlock(self->list);
	}
	return -EIO;
}

static void *share_the_failure(void *local)
{
	sem_wait(&arrived);
	allocator_is_armed = true;
	must(!usrcache_freelist_local_get(local) && errno == EIO && error_says("Another thread"));
	must(!allocator_is_armed);
	return NULL;
}

/* A thread that has used only handles gets its record when it first has an error to report. */
TEST(a_first_error_does_not_allocate_under_the_lock)
{
	struct usrcache_freelist_local *local;
	pthread_key_t key;
	pthread_t user;

	if (!__sanitizer_install_malloc_and_free_hooks)
		SKIP(return, "needs a sanitizer");
	ASSERT_NE(0, __sanitizer_install_malloc_and_free_hooks(lock_the_list, ignore_free));
	/* glibc allocates for a thread's keys beyond the first 32, and the library's comes next. */
	for (int i = 0; i < 32; i++)
		ASSERT_EQ(0, pthread_key_create(&key, NULL));
	rig_start(&rig, 0, 0, 64);
	rig.on_construct = fail_once_awaited;
	local = rig_open(&rig);
	user = spawn(share_the_failure, local);
	EXPECT_EQ(-EIO, usrcache_freelist_reserve(rig.list, 1));
	join(user);
	usrcache_freelist_local_close(local);
	EXPECT_EQ(0, rig_end(&rig));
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

TEST_HARNESS_MAIN
