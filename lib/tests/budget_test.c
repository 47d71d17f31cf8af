// SPDX-License-Identifier: MIT
/* Several caches on one device: when one is short, the others' idle entries give way. */
#include <poll.h>
#include <sched.h>

#include "fixture.h"

#define ROOM 8

/* Another cache over the fixture's device, which has room for ROOM registrations. */
static struct usrcache *another(FIXTURE_DATA(cache) *self, unsigned int flags)
{
	struct usrcache_attr attr = self->attr;
	struct usrcache *cache;

	self->fake.max_regions = ROOM;
	attr.flags = flags;
	if (usrcache_create(&attr, &cache))
		abort();
	return cache;
}

static void fill_with_idle(struct usrcache *cache, int first, int count)
{
	for (int i = first; i < first + count; i++)
		if (touch(cache, AT(2 * i), PAGE, 0))
			abort();
}

TEST_F(cache, idle_entries_of_another_cache_give_way)
{
	struct usrcache *other = another(self, 0);
	const struct usrcache_reg *held[ROOM], *theirs;

	fill_with_idle(other, 0, ROOM);
	ASSERT_EQ(0, usrcache_get(other, AT(0), PAGE, 0, &theirs));
	for (int i = 0; i < ROOM - 1; i++) {
		GET(100 + i, 1, &held[i]);
		EXPECT_EQ(i + 1, stats_of(other).evictions);
	}
	EXPECT_EQ(-ENOSPC, touch(self->cache, AT(200), PAGE, 0));
	EXPECT_TRUE(((struct fake_region *)theirs->handle)->registered);

	for (int i = 0; i < ROOM - 1; i++)
		usrcache_put(self->cache, held[i]);
	usrcache_put(other, theirs);
	EXPECT_EQ(0, usrcache_destroy(other));
}

TEST_F(cache, own_entries_go_first_and_then_others_take_turns)
{
	enum { NR_OTHERS = 2, NR_HELD = 5 };
	struct usrcache *others[NR_OTHERS] = { another(self, 0), another(self, 0) };
	const struct usrcache_reg *held[NR_HELD];

	fill_with_idle(others[0], 0, 4);
	fill_with_idle(others[1], 4, 3);
	TOUCH(50, 1, 0);
	for (size_t i = 0; i < NR_HELD; i++)
		GET(100 + i, 1, &held[i]);
	EXPECT_EQ(1, STAT(evictions));
	for (size_t i = 0; i < NR_OTHERS; i++) {
		EXPECT_EQ(2, stats_of(others[i]).evictions);
		EXPECT_EQ(0, usrcache_destroy(others[i]));
	}
	for (size_t i = 0; i < NR_HELD; i++)
		usrcache_put(self->cache, held[i]);
}

TEST_F(cache, a_deferring_cache_is_woken_instead_of_called)
{
	struct usrcache *other = another(self, USRCACHE_DEFER_DEREG);
	struct pollfd wait = { .events = POLLIN };

	fill_with_idle(other, 0, ROOM);
	ASSERT_EQ(0, usrcache_fd(other, &wait.fd));
	EXPECT_EQ(-ENOSPC, touch(self->cache, AT(100), PAGE, 0));
	EXPECT_EQ(0, self->fake.deregs);

	EXPECT_EQ(1, poll(&wait, 1, 0));
	EXPECT_EQ(0, usrcache_progress(other));
	TOUCH(100, 1, 0);
	EXPECT_EQ(ROOM - 1, stats_of(other).entries);
	EXPECT_EQ(0, usrcache_destroy(other));
}

TEST_F(cache, a_miss_deregisters_what_has_died_in_another_cache)
{
	struct usrcache *quiet = another(self, 0);

	fill_with_idle(quiet, 0, 3);
	usrcache_invalidate(quiet, AT(0), 4 * PAGE);
	TOUCH(100, 1, 0);
	EXPECT_EQ(2, self->fake.deregs);
	EXPECT_EQ(0, usrcache_destroy(quiet));
}

static void destroy_from_callback(struct fake *fake, struct fake_region *region)
{
	*(int *)fake->arg = usrcache_destroy_ex(fake->cache, USRCACHE_DESTROY_FORCE);
}

TEST_F(cache, a_callback_that_gives_way_cannot_destroy_its_cache)
{
	struct usrcache *other = another(self, 0);
	int err = 0;

	fill_with_idle(other, 0, ROOM);
	self->fake.cache = other;
	self->fake.arg = &err;
	self->fake.on_dereg = destroy_from_callback;
	TOUCH(100, 1, 0);
	self->fake.on_dereg = NULL;
	EXPECT_EQ(-EBUSY, err);
	EXPECT_EQ(0, usrcache_destroy(other));
}

static void *live_briefly(void *arg)
{
	long failures = 0;

	for (int life = 0; life < 40; life++) {
		struct usrcache *cache;

		if (usrcache_create(arg, &cache))
			abort();
		for (int i = 0; i < 20; i++)
			failures += !!touch(cache, AT(2 * (i % 7)), PAGE, 0);
		failures += !!usrcache_destroy(cache);
	}
	return (void *)failures;
}

static void yield(struct fake *fake, struct fake_region *region)
{
	sched_yield();
}

/* Each thread holds one registration at most, so no get may fail, and no destroy. */
TEST_F(cache, caches_come_and_go_while_they_take_from_each_other)
{
	pthread_t threads[4];
	void *failures;

	self->fake.max_regions = ROOM;
	self->fake.on_dereg = yield;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, live_briefly, &self->attr));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &failures);
		EXPECT_EQ(NULL, failures);
	}
}

/* A device that refuses every dereg while it is told to. */
static int (*accept_dereg)(void *ctx, void *handle);
static bool refusing;

static int refuse_dereg(void *ctx, void *handle)
{
	return refusing ? -EBUSY : accept_dereg(ctx, handle);
}

static void let_dereg_refuse(struct usrcache_attr *attr)
{
	accept_dereg = attr->dereg;
	attr->dereg = refuse_dereg;
	attr->flags = USRCACHE_RETRY_DEREG;
	refusing = true;
}

TEST_F(cache, refused_dereg_takes_room_until_it_is_accepted)
{
	struct pollfd wait = { .events = POLLIN };

	let_dereg_refuse(&self->attr);
	self->attr.max_bytes = 3 * PAGE;
	REMAKE();
	TOUCH(0, 2, 0);
	ASSERT_EQ(0, usrcache_flush(self->cache) ?: usrcache_fd(self->cache, &wait.fd));
	EXPECT_EQ(2 * PAGE, STAT(bytes));
	EXPECT_FALSE(CACHED(0, 2, 0));
	/* Progress cannot help, so a poller must not be kept busy. */
	EXPECT_EQ(0, poll(&wait, 1, 0));

	TOUCH(10, 1, 0);
	EXPECT_EQ(0, STAT(uncached));
	TOUCH(20, 2, 0);
	EXPECT_EQ(1, STAT(uncached));
	EXPECT_EQ(3, fake_live(&self->fake));

	refusing = false;
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(1, fake_live(&self->fake));
	EXPECT_EQ(PAGE, STAT(bytes));
}

TEST_F(cache, refused_dereg_is_tried_again_by_misses_and_by_destroy)
{
	let_dereg_refuse(&self->attr);
	REMAKE();
	TOUCH(0, 1, 0);
	TOUCH(2, 1, 0);
	ASSERT_EQ(0, usrcache_flush(self->cache));
	refusing = false;
	TOUCH(4, 1, 0);
	EXPECT_EQ(1, self->fake.deregs);
}

TEST_F(cache, shortage_passes_over_what_is_refused)
{
	struct usrcache *other = another(self, 0);

	let_dereg_refuse(&self->attr);
	REMAKE();
	fill_with_idle(self->cache, 0, ROOM - 1);
	fill_with_idle(other, ROOM, 1);
	TOUCH(100, 1, 0);
	EXPECT_EQ(1, stats_of(other).evictions);
	EXPECT_EQ(0, usrcache_destroy(other));
	refusing = false;
}

TEST_HARNESS_MAIN
