// SPDX-License-Identifier: MIT
/* How much freed device memory a cache keeps allocated, while the program makes no call on it. */
#include <poll.h>
#include <sched.h>
#include <semaphore.h>

#include "gpu_fixture.h"

#define POOL (60 * GIB)
#define SMALL_PART (80 * GIB / 16)

/* The ways in which a cache can be unable to let go at a free. */
enum hindrance {
	NONE,
	SILENT_PROVIDER,
	NO_FLAG,
	DEFERRED,
	HINDRANCES,
};

static void start(struct __test_metadata *_metadata, FIXTURE_DATA(cache) *self,
		  enum hindrance hindrance, unsigned int flags)
{
	self->attr.flags = flags;
	WITH_LARGE_GPU();
	gpu.calls_on_free = hindrance != SILENT_PROVIDER;
	if (hindrance == NO_FLAG)
		self->attr.flags &= ~USRCACHE_DEREG_IN_FREE;
	if (hindrance == DEFERRED)
		self->attr.flags |= USRCACHE_DEFER_DEREG;
	REMAKE_GPU();
}

#define START(hindrance) start(_metadata, self, hindrance, 0)

TEST_F(cache, a_freed_pool_goes_before_the_free_returns)
{
	START(NONE);
	ALLOC(0, POOL);
	ALLOC(POOL, GIB);
	TOUCH(0, 1, 0);
	TOUCH(POOL, 1, 0);
	FREE(0, POOL);
	EXPECT_EQ(GIB * PAGE, self->fake.bytes);
	EXPECT_EQ(1, STAT(device_invalidations));
	EXPECT_TRUE(CACHED(POOL, GIB, 0));
}

TEST_F(cache, every_cache_lets_go)
{
	struct usrcache *other;

	START(NONE);
	ASSERT_EQ(0, usrcache_create(&self->attr, &other));
	ALLOC(0, POOL);
	TOUCH(0, 1, 0);
	ASSERT_EQ(0, touch(other, AT(0), 1, 0));
	ASSERT_EQ(2, fake_live(&self->fake));
	FREE(0, POOL);
	EXPECT_EQ(0, fake_live(&self->fake));
	EXPECT_EQ(0, usrcache_destroy(other));
}

TEST_F(cache, a_held_entry_goes_at_its_put)
{
	const struct usrcache_reg *reg;

	START(NONE);
	ALLOC(0, POOL);
	GET(0, 1, &reg);
	FREE(0, POOL);
	EXPECT_EQ(1, fake_live(&self->fake));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(0, fake_live(&self->fake));
	EXPECT_EQ(1, STAT(device_invalidations));
}

TEST_F(cache, naming_too_much_harms_no_holder_and_no_host_entry)
{
	const struct usrcache_reg *reg;

	START(NONE);
	ALLOC(0, GIB);
	TOUCH(0, 1, 0);
	TOUCH(POOL, 1, 0);
	gpu.on_free(AT(1), 0);
	GET(0, 1, &reg);
	gpu.on_free(AT(1), SIZE_MAX);
	TOUCH(0, GIB, 0);
	TOUCH(POOL, 1, 0);
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_EQ(0, usrcache_check(self->cache, reg));
	usrcache_put(self->cache, reg);
}

TEST_F(cache, a_callback_runs_in_no_free_unless_it_may)
{
	for (enum hindrance hindrance = NO_FLAG; hindrance <= DEFERRED; hindrance++) {
		struct pollfd woken = { .events = POLLIN };

		START(hindrance);
		ASSERT_EQ(0, usrcache_fd(self->cache, &woken.fd));
		ALLOC(0, GIB);
		TOUCH(0, 1, 0);
		ASSERT_EQ(0, poll(&woken, 1, 0));
		FREE(0, GIB);
		EXPECT_EQ(1, fake_live(&self->fake));
		EXPECT_EQ(1, poll(&woken, 1, 0));
		ASSERT_EQ(0, usrcache_progress(self->cache));
		EXPECT_EQ(0, fake_live(&self->fake));
	}
}

TEST_F(cache, a_pool_that_is_held_is_registered_once_by_any_cache)
{
	for (enum hindrance hindrance = NONE; hindrance < HINDRANCES; hindrance++) {
		long regs = self->fake.regs;
		const struct usrcache_reg *pool;

		START(hindrance);
		ALLOC(0, POOL);
		ALLOC(POOL, GIB);
		GET(0, POOL, &pool);
		for (long i = 0; i < 1000; i++) {
			TOUCH(i * 7919 % (60 * 1024) * MIB, MIB, 0);
			TOUCH(POOL, 1, 0);
		}
		EXPECT_EQ(regs + 2, self->fake.regs);
		EXPECT_EQ((hindrance ? SMALL_PART : 80 * GIB) * PAGE, STAT(max_device_bytes));
		usrcache_put(self->cache, pool);
		ASSERT_EQ(0, usrcache_progress(self->cache));
		EXPECT_EQ((hindrance ? GIB : POOL + GIB) * PAGE, self->fake.bytes);
	}
}

TEST_F(cache, a_pool_that_is_held_outlasts_a_get_with_more_rights)
{
	const struct usrcache_reg *pool;

	START(NO_FLAG);
	ALLOC(0, POOL);
	GET(0, POOL, &pool);
	TOUCH(0, POOL, USRCACHE_REMOTE_READ);
	EXPECT_TRUE(CACHED(GIB, 1, 0));
	usrcache_put(self->cache, pool);
}

TEST_F(cache, mappings_that_are_held_are_registered_once)
{
	const struct usrcache_reg *regs[60];

	START(NO_FLAG);
	for (long i = 0; i < 60; i++) {
		ALLOC(i * GIB, GIB);
		GET(i * GIB, GIB, &regs[i]);
	}
	for (long i = 0; i < 60; i++)
		TOUCH(i * GIB + 1, 1, 0);
	EXPECT_EQ(60, self->fake.regs);
	for (long i = 0; i < 60; i++)
		usrcache_put(self->cache, regs[i]);
	EXPECT_EQ(SMALL_PART * PAGE, self->fake.bytes);
	EXPECT_EQ(55, STAT(device_uncached));
}

/* Leaves no room, with idle entries of 1 GiB from @first on. */
static void fill_cache(struct __test_metadata *_metadata, FIXTURE_DATA(cache) *self, size_t first)
{
	for (size_t at = first; at < first + SMALL_PART; at += GIB) {
		ALLOC(at, GIB);
		TOUCH(at, 1, 0);
	}
}

/* One get is always held, as by a transfer that is in flight. */
TEST_F(cache, small_gets_of_a_new_allocation_come_to_evict_for_it)
{
	const struct usrcache_reg *last, *next;

	START(NO_FLAG);
	fill_cache(_metadata, self, GIB);
	ALLOC(0, GIB);
	GET(0, 1, &last);
	for (long i = 1; i < 1000; i++) {
		GET(i * MIB, MIB, &next);
		usrcache_put(self->cache, last);
		last = next;
	}
	usrcache_put(self->cache, last);
	EXPECT_EQ(5 + 16, self->fake.regs);
	EXPECT_EQ(1, STAT(device_evictions));
}

TEST_F(cache, other_allocations_do_not_put_that_off)
{
	START(NO_FLAG);
	ALLOC(GIB, SMALL_PART - GIB / 2);
	TOUCH(GIB, 1, 0);
	ALLOC(0, GIB);
	for (int i = 0; i < 16; i++) {
		ALLOC(POOL, 128 * MIB);
		TOUCH(POOL, 1, 0);
		ASSERT_EQ(0, usrcache_invalidate(self->cache, AT(POOL), 1));
		TOUCH(0, 1, 0);
	}
	EXPECT_TRUE(CACHED(0, GIB, 0));
}

TEST_F(cache, an_allocation_that_cannot_fit_beside_the_held_costs_the_idle_nothing)
{
	const struct usrcache_reg *held;
	long calls;

	START(NO_FLAG);
	ALLOC(0, 2 * GIB);
	GET(0, 1, &held);
	for (long i = 0; i < 500; i++) {
		ALLOC(POOL + 2 * i * MIB, 2 * MIB);
		TOUCH(POOL + 2 * i * MIB, 1, 0);
	}
	ALLOC(2 * GIB, 4 * GIB);
	calls = gpu.calls[GPU_IDENTIFY];
	for (long i = 0; i < 200; i++)
		TOUCH(2 * GIB, 1, 0);
	EXPECT_EQ(0, STAT(device_evictions));
	EXPECT_GE(200 * 10, gpu.calls[GPU_IDENTIFY] - calls);
	usrcache_put(self->cache, held);
}

TEST_F(cache, allocations_that_do_not_fit_together_seldom_evict_each_other)
{
	START(NO_FLAG);
	ALLOC(0, 4 * GIB);
	ALLOC(4 * GIB, 4 * GIB);
	for (long i = 0; i < 1280; i++)
		TOUCH(i % 2 * 4 * GIB, 1, 0);
	EXPECT_GE(10, STAT(device_evictions));
}

TEST_F(cache, a_part_that_is_not_kept_evicts_nothing)
{
	START(NO_FLAG);
	fill_cache(_metadata, self, POOL);
	ALLOC(0, POOL);
	TOUCH(0, GIB, 0);
	EXPECT_EQ(0, STAT(device_evictions));
	EXPECT_EQ(SMALL_PART * PAGE, self->fake.bytes);
}

TEST_F(cache, freed_entries_that_wait_to_be_deregistered_go_before_a_new_one_is_kept)
{
	START(NO_FLAG);
	for (size_t at = 0; at < SMALL_PART; at += 8 * MIB) {
		ALLOC(at, 8 * MIB);
		TOUCH(at, 1, 0);
	}
	ALLOC(0, SMALL_PART);
	TOUCH(0, SMALL_PART, 0);
	EXPECT_EQ(SMALL_PART * PAGE, self->fake.bytes);
}

TEST_F(cache, a_limit_that_was_set_keeps_parts_and_nothing_beyond_it)
{
	const struct usrcache_reg *pool;

	self->attr.max_device_bytes = 4 * GIB * PAGE;
	START(NO_FLAG);
	ALLOC(0, POOL);
	TOUCH(0, 1, 0);
	EXPECT_TRUE(CACHED(0, 1, 0));
	GET(0, POOL, &pool);
	EXPECT_FALSE(CACHED(GIB, 1, 0));
	usrcache_put(self->cache, pool);
}

/* Each allocation has a place of its own, this many pages apart. */
#define PLACE (64 * GIB)
#define PLACES 24

/* As with a dma-buf, a registration of any part of an allocation keeps all of it. */
static size_t kept_alive(const struct fake *fake, const size_t *pages)
{
	bool is_registered[PLACES] = {};
	size_t sum = 0;

	for (const struct fake_region *region = fake->newest; region; region = region->older)
		is_registered[((char *)region->what.addr - AT(0)) / PAGE / PLACE] |= region->registered;
	for (size_t i = 0; i < PLACES; i++)
		sum += is_registered[i] ? pages[i] : 0;
	return sum;
}

/* Uses allocations from a page to a pool in size, and frees them all. Returns the pages still kept. */
static size_t use_and_free(struct __test_metadata *_metadata, FIXTURE_DATA(cache) *self, unsigned int seed)
{
	size_t pages[PLACES];

	for (size_t i = 0; i < PLACES; i++) {
		pages[i] = 1 + rand_r(&seed) % (POOL >> rand_r(&seed) % 12);
		ALLOC(i * PLACE, pages[i]);
	}
	for (int step = 0; step < 100; step++) {
		size_t i = rand_r(&seed) % PLACES, len = 1 + rand_r(&seed) % pages[i] / (step % 3 ? 1000 : 1);
		size_t first = i * PLACE + rand_r(&seed) % (pages[i] - len + 1);

		TOUCH(first, len, step % 5 ? 0 : USRCACHE_REMOTE_READ);
	}
	/* The puts of such a cache leave their work to this call. */
	if (self->attr.flags & USRCACHE_DEFER_DEREG)
		ASSERT_EQ(0, usrcache_progress(self->cache));
	FREE(0, PLACES * PLACE);
	return kept_alive(&self->fake, pages);
}

TEST_F(cache, at_most_a_sixteenth_of_the_gpu_outlives_its_free)
{
	for (enum hindrance hindrance = NONE; hindrance < HINDRANCES; hindrance++) {
		for (unsigned int seed = 0; seed < 20; seed++) {
			size_t kept;

			start(_metadata, self, hindrance, seed % 4 ? 0 : USRCACHE_NO_MERGE);
			kept = use_and_free(_metadata, self, seed);
			ASSERT_GE(hindrance ? SMALL_PART : 0, kept)
				TH_LOG("hindrance %d, seed %u", hindrance, seed);
		}
	}
}

static sem_t in_dereg;
static bool dereg_has_ended;

static void dereg_slowly(struct fake *fake, struct fake_region *region)
{
	sem_post(&in_dereg);
	usleep(100 * 1000);
	__atomic_store_n(&dereg_has_ended, true, __ATOMIC_RELAXED);
}

static void *flush(void *cache)
{
	usrcache_flush(cache);
	return NULL;
}

TEST_F(cache, a_free_waits_for_another_threads_dereg)
{
	pthread_t thread;

	START(NONE);
	ALLOC(0, POOL);
	TOUCH(0, 1, 0);
	sem_init(&in_dereg, 0, 0);
	self->fake.on_dereg = dereg_slowly;
	ASSERT_EQ(0, pthread_create(&thread, NULL, flush, self->cache));
	sem_wait(&in_dereg);
	FREE(0, POOL);
	EXPECT_TRUE(__atomic_load_n(&dereg_has_ended, __ATOMIC_RELAXED));
	pthread_join(thread, NULL);
}

#define RACES 20000

static unsigned int turn;

static void pass_turn(unsigned int mine)
{
	__atomic_store_n(&turn, mine + 1, __ATOMIC_RELEASE);
}

static void wait_for_turn(unsigned int mine)
{
	while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) < mine)
		sched_yield();
}

static void *get_and_put(void *cache)
{
	for (unsigned int race = 0; race < RACES; race++) {
		const struct usrcache_reg *reg;

		wait_for_turn(3 * race + 1);
		if (touch(cache, AT(0), 1, 0) || usrcache_get(cache, AT(0), 1, 0, &reg))
			abort();
		pass_turn(3 * race + 1);
		/* On a busy machine, only this lets the free come first. */
		if (race % 2)
			sched_yield();
		for (unsigned int spin = 0; spin < race % 1000; spin++)
			(void)__atomic_load_n(&turn, __ATOMIC_RELAXED);
		usrcache_put(cache, reg);
		pass_turn(3 * race + 2);
	}
	return NULL;
}

TEST_F(cache, either_the_free_or_the_last_put_deregisters)
{
	pthread_t thread;

	START(NONE);
	ASSERT_EQ(0, pthread_create(&thread, NULL, get_and_put, self->cache));
	for (unsigned int race = 0; race < RACES; race++) {
		ALLOC(0, 1);
		pass_turn(3 * race);
		wait_for_turn(3 * race + 2);
		FREE(0, 1);
		wait_for_turn(3 * race + 3);
		EXPECT_EQ(0, fake_live(&self->fake));
	}
	pthread_join(thread, NULL);
}

static void *come_and_go(void *attr)
{
	for (int round = 0; round < 300; round++) {
		struct usrcache *cache;

		if (usrcache_create(attr, &cache))
			abort();
		for (int i = 0; i < 10; i++)
			if (touch(cache, AT(i % 2 * GIB), 1, 0))
				abort();
		if (usrcache_destroy(cache))
			abort();
	}
	return NULL;
}

TEST_F(cache, frees_race_with_gets_and_with_caches_that_come_and_go)
{
	pthread_t thread;

	START(NONE);
	ALLOC(0, GIB);
	ALLOC(GIB, GIB);
	TOUCH(0, 1, 0);
	ASSERT_EQ(0, pthread_create(&thread, NULL, come_and_go, &self->attr));
	while (pthread_tryjoin_np(thread, NULL)) {
		ALLOC(0, GIB);
		TOUCH(0, 1, 0);
		TOUCH(GIB, 1, 0);
	}
	FREE(0, GIB);
	EXPECT_GE(1, fake_live(&self->fake));
}

TEST_HARNESS_MAIN
