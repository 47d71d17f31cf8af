// SPDX-License-Identifier: GPL-2.0-only
/* A child gets a whole heap though an entry is held, and the program keeps its fastbins as they were. */
#include <malloc.h>
#include <usrcache/verbs.h>

#include "busy_heap.h"
#include "core/util.h"
#include "helpers/adapter.h"
#include "helpers/harness.h"
#include "tests/fake.h"

static struct usrcache *cache;

static void *get(void *addr, size_t len)
{
	const struct usrcache_reg *reg;

	must(!usrcache_get(cache, addr, len, USRCACHE_LOCAL_WRITE, &reg));
	return (void *)reg;
}

static void put(void *reg)
{
	usrcache_put(cache, reg);
}

TEST(child_gets_a_whole_heap)
{
	const struct usrcache_attr attr = { .size = sizeof(attr), .max_bytes = 4 << 20 };
	const int rounds = 10;
	struct ibv_pd *pd = loopback_open_pd(NULL);

	if (!pd)
		SKIP(return, "needs an RDMA device");
	ASSERT_EQ(0, usrcache_verbs_create(pd, &attr, &cache));
	EXPECT_EQ(0, count_torn_heaps(&(struct registrar) { get, put }, rounds));
	EXPECT_LE(rounds, stats_of(cache).hits);
}

/* Only for a moment at which no other thread allocates. */
static bool fastbins_are_on(void)
{
	void *chunks[64];
	size_t before;

	for (size_t i = 0; i < ARRAY_SIZE(chunks); i++)
		WRITE_ONCE(chunks[i], malloc(1));
	before = mallinfo2().smblks;
	for (size_t i = 0; i < ARRAY_SIZE(chunks); i++)
		free(READ_ONCE(chunks[i]));
	return mallinfo2().smblks > before;
}

static bool were_on_in_fork;
static void (*during_next_fork)(void);

/* It is installed before the library's handler, and so runs after it. */
static void look_during_fork(void)
{
	void (*fn)(void) = during_next_fork;

	during_next_fork = NULL;
	if (fn)
		fn();
	were_on_in_fork = fastbins_are_on();
}

static bool are_on_in_child(void)
{
	return !in_child(_exit(!fastbins_are_on()));
}

static pthread_barrier_t started;

/* It leaves chunks in the fastbins of an arena of its own. */
static void *free_and_sleep(void *unused)
{
	fastbins_are_on();
	pthread_barrier_wait(&started);
	pause();
	return unused;
}

static void start_thread(void)
{
	pthread_t thread;

	pthread_barrier_init(&started, NULL, 2);
	must(!pthread_create(&thread, NULL, free_and_sleep, NULL));
	pthread_barrier_wait(&started);
}

FIXTURE(fastbins) {
	struct fake fake;
	char *page;
};

FIXTURE_SETUP(fastbins)
{
	struct usrcache_attr attr = fake_attr(&self->fake);

	if (!fastbins_are_on())
		SKIP(return, "needs a glibc that has fastbins");
	attr.monitor = USRCACHE_MONITOR_KERNEL;
	ASSERT_EQ(0, pthread_atfork(look_during_fork, NULL, NULL));
	ASSERT_EQ(0, usrcache_create(&attr, &cache));
	self->page = map_anon(NULL, PAGE);
}

FIXTURE_TEARDOWN(fastbins)
{
}

TEST_F(fastbins, are_off_only_during_the_fork)
{
	start_thread();
	get(self->page, PAGE);
	EXPECT_TRUE(are_on_in_child());
	EXPECT_FALSE(were_on_in_fork);
	EXPECT_TRUE(fastbins_are_on());
}

TEST_F(fastbins, are_off_while_a_deregistration_is_deferred)
{
	struct usrcache_attr attr = fake_attr(&self->fake);

	attr.flags = USRCACHE_DEFER_DEREG;
	ASSERT_EQ(0, usrcache_create(&attr, &cache));
	start_thread();
	put(get(self->page, PAGE));
	EXPECT_TRUE(are_on_in_child());
	EXPECT_FALSE(were_on_in_fork);
}

TEST_F(fastbins, are_left_alone_with_one_thread)
{
	get(self->page, PAGE);
	EXPECT_TRUE(are_on_in_child());
	EXPECT_TRUE(were_on_in_fork);
}

TEST_F(fastbins, are_left_alone_if_no_private_memory_is_held)
{
	start_thread();
	put(get(self->page, PAGE));
	get(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), PAGE);
	EXPECT_TRUE(are_on_in_child());
	EXPECT_TRUE(were_on_in_fork);
}

TEST_F(fastbins, stay_off_if_the_program_wants_that)
{
	start_thread();
	get(self->page, PAGE);
	ASSERT_TRUE(are_on_in_child());
	mallopt(M_MXFAST, 0);
	EXPECT_FALSE(are_on_in_child());
	EXPECT_FALSE(fastbins_are_on());
}

static unsigned long spins, spins_before_fork;
static int forks_that_let_it_run;

static void *spin(void *unused)
{
	for (;;)
		WRITE_ONCE(spins, spins + 1);
	return unused;
}

static void see_if_it_ran(void)
{
	forks_that_let_it_run += READ_ONCE(spins) != spins_before_fork;
}

/* It could be in the middle of free(). With this policy it hardly runs unless the fork waits. */
TEST_F(fastbins, a_preempted_thread_runs_before_the_fork)
{
	pthread_t thread;

	keep_to_this_processor(0);
	must(!pthread_create(&thread, NULL, spin, NULL));
	must(!pthread_setschedparam(thread, SCHED_IDLE, &(struct sched_param) {}));
	get(self->page, PAGE);
	/* An emulator can charge a thread for time in which it did not run, most of all on a busy host. */
	for (int tries = 0; tries < 5 && forks_that_let_it_run <= 5; tries++) {
		forks_that_let_it_run = 0;
		for (int i = 0; i < 10; i++) {
			during_next_fork = see_if_it_ran;
			spins_before_fork = READ_ONCE(spins);
			ASSERT_TRUE(are_on_in_child());
		}
	}
	EXPECT_LT(5, forks_that_let_it_run);
}

static void *fork_too(void *unused)
{
	must(are_on_in_child());
	return unused;
}

static void fork_in_another_thread(void)
{
	pthread_t thread;

	must(!pthread_create(&thread, NULL, fork_too, NULL) && !pthread_join(thread, NULL));
}

/* Before glibc 2.36 forks take turns, and this would hang. */
#if __GLIBC_PREREQ(2, 36)
TEST_F(fastbins, stay_off_until_the_last_fork_is_over)
{
	start_thread();
	get(self->page, PAGE);
	during_next_fork = fork_in_another_thread;
	EXPECT_TRUE(are_on_in_child());
	EXPECT_FALSE(were_on_in_fork);
	EXPECT_TRUE(fastbins_are_on());
}
#endif

TEST_HARNESS_MAIN
