// SPDX-License-Identifier: MIT
/* Handles of <usrcache/local.h>. The model test has them in its random calls too. */
#include <errno.h>
#include <sys/wait.h>

#include "fixture.h"
#include "local_calls.h"
/* After local_calls.h, which must be the first to include <usrcache/local.h>. */
#include "cache/front.h"

#define LOCAL_TOUCH(first, pages, access) \
	ASSERT_EQ(0, local_touch(local, AT(first), (pages) * PAGE, access))
#define LOCAL_GET(first, pages, reg) \
	ASSERT_EQ(0, usrcache_local_get(local, AT(first), (pages) * PAGE, 0, reg))
#define DEVICE_BIT (1U << 31)

TEST_F(cache, a_hit_makes_no_call_and_is_counted)
{
	const struct usrcache_reg *reg, *same;

	OPEN(local);
	LOCAL_TOUCH(0, 16, 0);
	local_calls = 0;
	for (int page = 0; page < 16; page++)
		LOCAL_TOUCH(page, 16 - page, 0);
	EXPECT_EQ(0, local_calls);
	EXPECT_EQ(16, STAT(hits));

	LOCAL_GET(3, 1, &reg);
	GET(5, 1, &same);
	EXPECT_EQ(reg, same);
	usrcache_put(self->cache, reg);
	usrcache_local_put(local, same);
	usrcache_local_close(local);
	EXPECT_EQ(18, STAT(hits));
	EXPECT_EQ(1, STAT(misses));
}

TEST_F(cache, a_thousand_regions_stay_inline)
{
	static const size_t layouts[][2] = { { 1, 1 }, { 1, 512 }, { 16, 17 }, { 256, 256 } };

	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		size_t pages = layouts[i][0], stride = layouts[i][1];

		OPEN(local);
		for (int round = 0; round < 4; round++) {
			local_calls = 0;
			for (size_t n = 0; n < 1000; n++)
				LOCAL_TOUCH(n * stride, pages, 0);
		}
		EXPECT_GE(50, local_calls);
		usrcache_local_close(local);
		usrcache_flush(self->cache);
	}
}

/* Their pages outnumber the slots, so granules are larger, and neighbours share some. */
TEST_F(cache, a_hundred_thousand_regions_mostly_stay_inline)
{
	const size_t count = 100000;

	OPEN(local);
	for (size_t n = 0; n < count; n++)
		LOCAL_TOUCH(n * 17, 16, 0);
	local_calls = 0;
	for (size_t n = 0; n < count; n++)
		LOCAL_TOUCH(n * 17 + n / 4 % 16, 1, 0);
	EXPECT_GE(count / 10, local_calls);
	EXPECT_EQ(count, STAT(hits));
	usrcache_local_close(local);
}

TEST_F(cache, bad_arguments_never_hit)
{
	const struct usrcache_reg *reg = NULL;
	struct usrcache_local *unset = NULL;

	OPEN(local);
	LOCAL_TOUCH(0, 1, 0);
	EXPECT_EQ(-EINVAL, usrcache_local_open(NULL, &unset));
	EXPECT_EQ(-EINVAL, usrcache_local_open(self->cache, NULL));
	EXPECT_EQ(-EINVAL, usrcache_local_get(NULL, AT(0), 1, 0, &reg));
	EXPECT_EQ(-EINVAL, usrcache_local_get(local, AT(0), 1, 0, NULL));
	EXPECT_EQ(-EINVAL, usrcache_local_get(local, AT(0), 0, 0, &reg));
	EXPECT_EQ(-EINVAL, usrcache_local_get(local, NULL, 1, 0, &reg));
	EXPECT_EQ(-EINVAL, usrcache_local_get(local, AT(0) + 8, SIZE_MAX - 3, 0, &reg));
	/* Whichever slot they hash to, addresses that wrap must not pass for low ones. */
	for (size_t page = 0; page < 20000; page++)
		ASSERT_EQ(-EINVAL, usrcache_local_get(local, (char *)-1 - page * PAGE, (page + 1) * PAGE,
						      0, &reg));
	EXPECT_EQ(NULL, reg);
	EXPECT_EQ(NULL, unset);
	usrcache_local_put(local, NULL);
	usrcache_local_close(NULL);
	usrcache_local_close(local);
}

TEST_F(cache, a_hit_covers_every_byte)
{
	self->attr.flags = USRCACHE_NO_MERGE;
	REMAKE();
	OPEN(local);
	LOCAL_TOUCH(256, 256, 0);
	ASSERT_EQ(0, local_touch(local, AT(512) - 1, 1, 0));
	EXPECT_EQ(1, self->fake.regs);
	ASSERT_EQ(0, local_touch(local, AT(512) - 1, 2, 0));
	EXPECT_EQ(2, self->fake.regs);
	ASSERT_EQ(0, local_touch(local, AT(256) - 1, 2, 0));
	EXPECT_EQ(3, self->fake.regs);
	usrcache_local_close(local);
}

TEST_F(cache, rights_may_be_fewer_and_other_bits_must_match)
{
	const unsigned int has = USRCACHE_LOCAL_WRITE | USRCACHE_REMOTE_READ | DEVICE_BIT;

	OPEN(local);
	for (unsigned int i = 0; i < 64; i++) {
		unsigned int wanted = (i & 31) | (i & 32 ? DEVICE_BIT : 0);
		long regs;

		usrcache_flush(self->cache);
		LOCAL_TOUCH(0, 1, has);
		regs = self->fake.regs;
		local_calls = 0;
		LOCAL_TOUCH(0, 1, wanted);
		EXPECT_EQ(!(wanted & ~has) && wanted & DEVICE_BIT, self->fake.regs == regs);
		EXPECT_EQ(self->fake.regs == regs, !local_calls);
	}
	usrcache_local_close(local);
}

TEST_F(cache, an_invalidation_reaches_every_handle)
{
	const struct usrcache_reg *old, *fresh;

	OPEN(local);
	OPEN(other);
	LOCAL_TOUCH(0, 4, 0);
	ASSERT_EQ(0, local_touch(other, AT(0), PAGE, 0));
	LOCAL_GET(0, 4, &old);
	ASSERT_EQ(0, usrcache_invalidate(self->cache, AT(3), 1));
	ASSERT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(0, self->fake.deregs);

	ASSERT_EQ(0, usrcache_local_get(other, AT(0), PAGE, 0, &fresh));
	EXPECT_NE(old->handle, fresh->handle);
	usrcache_local_put(other, old);
	EXPECT_EQ(1, self->fake.deregs);
	usrcache_local_put(local, fresh);
	usrcache_local_close(other);
	usrcache_local_close(local);
}

TEST_F(cache, an_entry_in_its_next_use_does_not_serve_the_last)
{
	const struct usrcache_reg *reg, *reused;

	OPEN(local);
	LOCAL_GET(0, 1, &reg);
	usrcache_put_evict(self->cache, reg);
	GET(100, 1, &reused);
	ASSERT_EQ(reg, reused);
	LOCAL_GET(0, 1, &reg);
	/* Counted against the next use, it could have kept usrcache_put_evict() from evicting. */
	EXPECT_EQ(0, local_undone);
	EXPECT_EQ(AT(0), reg->addr);
	usrcache_local_put(local, reg);
	usrcache_local_put(local, reused);
	EXPECT_EQ(0, STAT(hits));
	usrcache_local_close(local);
}

TEST_F(cache, gets_and_puts_deregister_the_dead)
{
	const struct usrcache_reg *reg;

	OPEN(local);
	LOCAL_TOUCH(0, 1, 0);
	TOUCH(10, 1, 0);
	TOUCH(20, 1, 0);
	ASSERT_EQ(0, usrcache_invalidate(self->cache, AT(10), 1));
	LOCAL_GET(0, 1, &reg);
	EXPECT_EQ(1, self->fake.deregs);
	ASSERT_EQ(0, usrcache_invalidate(self->cache, AT(20), 1));
	usrcache_local_put(local, reg);
	EXPECT_EQ(2, self->fake.deregs);

	local_calls = 0;
	LOCAL_TOUCH(0, 1, 0);
	EXPECT_EQ(0, local_calls);
	usrcache_local_close(local);
}

TEST_F(cache, what_is_not_kept_ends_at_the_put)
{
	for (int none = 0; none < 2; none++) {
		const struct usrcache_reg *first, *second;

		self->attr.flags = none ? 0 : USRCACHE_EAGER;
		self->attr.monitor = none ? USRCACHE_MONITOR_NONE : USRCACHE_MONITOR_MANUAL;
		REMAKE();
		OPEN(local);
		LOCAL_GET(0, 1, &first);
		LOCAL_GET(0, 1, &second);
		EXPECT_EQ(1 + none, fake_live(&self->fake));
		usrcache_local_put(local, first);
		EXPECT_EQ(1, fake_live(&self->fake));
		usrcache_local_put(local, second);
		EXPECT_EQ(0, fake_live(&self->fake));
		usrcache_local_close(local);
	}
}

TEST_F(cache, eviction_sees_inlined_gets)
{
	const struct usrcache_reg *held;

	self->attr.max_entries = 4;
	REMAKE();
	OPEN(local);
	LOCAL_TOUCH(0, 1, 0);
	LOCAL_GET(0, 1, &held);
	for (int i = 0; i < 100; i++) {
		LOCAL_TOUCH(2, 1, 0);
		TOUCH(10 + 2 * i, 1, 0);
	}
	EXPECT_EQ(102, self->fake.regs);
	EXPECT_TRUE(CACHED(0, 1, 0));
	usrcache_local_put(local, held);
	ASSERT_EQ(0, usrcache_evict(self->cache, SIZE_MAX, NULL));
	EXPECT_EQ(0, fake_live(&self->fake));
	usrcache_local_close(local);
}

TEST_F(cache, references_outlive_their_handle)
{
	const struct usrcache_reg *reg;

	OPEN(local);
	EXPECT_EQ(-EBUSY, usrcache_destroy(self->cache));
	LOCAL_TOUCH(0, 1, 0);
	LOCAL_GET(0, 1, &reg);
	usrcache_local_close(local);
	ASSERT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(1, fake_live(&self->fake));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(0, fake_live(&self->fake));
}

TEST_F(cache, a_handle_can_be_closed_after_a_forced_destroy)
{
	const struct usrcache_reg *reg;

	OPEN(local);
	LOCAL_GET(0, 1, &reg);
	ASSERT_EQ(0, usrcache_destroy_ex(self->cache, USRCACHE_DESTROY_FORCE));
	self->cache = NULL;
	usrcache_local_close(local);
}

TEST_F(cache, opening_without_memory_fails)
{
	struct usrcache_local *local = NULL;

	alloc_fail_nth(1);
	EXPECT_EQ(-ENOMEM, usrcache_local_open(self->cache, &local));
	EXPECT_EQ(NULL, local);
}

TEST_F(cache, entries_beyond_the_table_take_the_call)
{
	const size_t count = FRONT_RECORDS + 100;

	OPEN(local);
	for (int round = 0; round < 2; round++)
		for (size_t i = 0; i < count; i++)
			LOCAL_TOUCH(2 * i, 1, 0);
	EXPECT_EQ(count, STAT(hits));
	ASSERT_EQ(0, usrcache_evict(self->cache, SIZE_MAX, NULL));
	EXPECT_EQ(0, fake_live(&self->fake));
	usrcache_local_close(local);
}

static int in_forked_child(struct usrcache *cache, struct fake *fake, struct usrcache_local *local,
			   struct usrcache_local *unused, const struct usrcache_reg *inherited, bool put_first)
{
	const struct usrcache_reg *reg;

	if (put_first) {
		if (usrcache_get(cache, AT(9), PAGE, 0, &reg))
			return 1;
		usrcache_local_put(local, reg);
	}
	if (usrcache_local_get(local, AT(0), PAGE, 0, &reg) || reg->handle == inherited->handle)
		return 2;
	usrcache_local_put(local, inherited);
	usrcache_local_put(local, reg);
	local_calls = 0;
	if (local_touch(local, AT(0), PAGE, 0) || local_calls)
		return 3;
	usrcache_local_close(local);
	if (usrcache_destroy(cache) || fake_live(fake) != 1)
		return 4;
	usrcache_local_close(unused);
	return 0;
}

TEST_F(cache, a_forked_child_starts_empty)
{
	const struct usrcache_reg *reg;

	OPEN(local);
	OPEN(unused);
	LOCAL_GET(0, 1, &reg);
	for (int put_first = 0; put_first < 2; put_first++) {
		pid_t child = fork();
		int status;

		if (!child)
			_exit(in_forked_child(self->cache, &self->fake, local, unused, reg, put_first));
		ASSERT_EQ(child, waitpid(child, &status, 0));
		EXPECT_EQ(0, status);
	}
	usrcache_local_put(local, reg);
	usrcache_local_close(unused);
	usrcache_local_close(local);
}

struct race {
	struct usrcache *cache;
	struct usrcache_local *local;
	pthread_mutex_t lock;		/* lets the threads take turns with the handle */
	long invalidated;		/* the regions with lower numbers */
	long numbered, wrong;
	bool stop;
};

/* Puts a number in the region, which says how many were begun before it. */
static int number_region(void *ctx, const struct usrcache_request *what, void **handle)
{
	struct race *race = ctx;
	long *number = malloc(sizeof(*number));

	if (!number)
		return -EIO;
	*number = __atomic_fetch_add(&race->numbered, 1, __ATOMIC_SEQ_CST);
	*handle = number;
	return 0;
}

/* The sanitizers report a holder that reads the number afterwards, or unordered with this. */
static int free_region(void *ctx, void *handle)
{
	free(handle);
	return 0;
}

static void *keep_hitting(void *arg)
{
	struct race *race = arg;

	while (!READ_ONCE(race->stop)) {
		pthread_mutex_lock(&race->lock);
		for (int i = 0; i < 100; i++) {
			long invalidated = load_acquire(&race->invalidated);
			const struct usrcache_reg *reg = NULL;

			race->wrong += usrcache_local_get(race->local, AT(0), PAGE, 0, &reg) ||
				       *(long *)reg->handle < invalidated;
			usrcache_local_put(race->local, reg);
		}
		pthread_mutex_unlock(&race->lock);
	}
	return NULL;
}

TEST(hits_race_with_invalidation_and_eviction)
{
	struct race race = { .lock = PTHREAD_MUTEX_INITIALIZER };
	const struct usrcache_attr attr = {
		.size = sizeof(attr), .reg = number_region, .dereg = free_region, .ctx = &race,
		.monitor = USRCACHE_MONITOR_MANUAL,
	};
	struct usrcache_stats stats;
	pthread_t threads[2];

	ASSERT_EQ(0, usrcache_create(&attr, &race.cache) ?: usrcache_local_open(race.cache, &race.local));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, keep_hitting, &race));
	for (int i = 0; i < 20000 || !stats_of(race.cache).hits; i++) {
		long numbered = load_acquire(&race.numbered);

		usrcache_invalidate(race.cache, AT(0), 1);
		store_release(&race.invalidated, numbered);
		touch(race.cache, AT(i % 2), PAGE, 0);
		if (i % 3 == 0)
			usrcache_evict(race.cache, 2, NULL);
	}
	WRITE_ONCE(race.stop, true);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);

	EXPECT_EQ(0, race.wrong);
	ASSERT_EQ(0, usrcache_evict(race.cache, SIZE_MAX, NULL));
	stats = stats_of(race.cache);
	EXPECT_EQ(stats.registrations, stats.deregistrations);
	usrcache_local_close(race.local);
	EXPECT_EQ(0, usrcache_destroy(race.cache));
}

TEST_HARNESS_MAIN
