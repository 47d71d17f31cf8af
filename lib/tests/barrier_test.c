// SPDX-License-Identifier: MIT
/*
 * An entry's end interrupts the other threads if one of them may be hitting it, and only then.
 * To the cache, an open handle is another thread.
 */
#include "barrier_calls.h"
#include "gpu_fixture.h"
#include "local_calls.h"
/* After local_calls.h, which must be the first to include <usrcache/local.h>. */
#include "cache/hit.h"

#define EXPECT_FLUSH_TAKES(count) do {			\
	barriers = 0;					\
	ASSERT_EQ(0, usrcache_flush(self->cache));	\
	EXPECT_EQ(count, barriers);			\
} while (0)

TEST_F(cache, buffers_that_are_used_once_need_none)
{
	self->attr.max_entries = 4;
	REMAKE();
	OPEN(other);
	for (int i = 0; i < 100; i++) {
		TOUCH(2 * i, 1, 0);
		if (i % 2)
			ASSERT_EQ(0, usrcache_invalidate(self->cache, AT(2 * i), 1));
	}
	ASSERT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(100, self->fake.deregs);
	EXPECT_EQ(0, barriers);
	usrcache_local_close(other);
}

/* A hit finds the entry by a search when its length is new to the thread, and else by a guess. */
TEST_F(cache, a_hit_makes_that_use_of_the_entry_need_one)
{
	OPEN(other);
	for (int i = 0; i < 6; i++) {
		size_t pages = i < 3 ? 1 : 1000;

		TOUCH(0, pages, 0);
		TOUCH(0, pages, 0);
		EXPECT_FLUSH_TAKES(1);
		TOUCH(0, pages, 0);
		EXPECT_FLUSH_TAKES(0);
		EXPECT_EQ(0, fake_live(&self->fake));
	}
	usrcache_local_close(other);
}

TEST_F(cache, so_does_a_hit_on_device_memory)
{
	WITH_GPU();
	OPEN(other);
	ALLOC(0, 1);
	for (int i = 0; i < 3; i++) {
		TOUCH(0, 1, 0);
		TOUCH(0, 1, 0);
		EXPECT_FLUSH_TAKES(1);
		TOUCH(0, 1, 0);
		EXPECT_FLUSH_TAKES(0);
	}
	usrcache_local_close(other);
}

TEST_F(cache, a_held_entry_needs_one_and_ends_at_its_put)
{
	const struct usrcache_reg *reg;

	OPEN(other);
	TOUCH(10, 1, 0);
	GET(0, 1, &reg);
	TOUCH(20, 1, 0);
	EXPECT_FLUSH_TAKES(1);
	EXPECT_EQ(1, fake_live(&self->fake));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(0, fake_live(&self->fake));
	usrcache_local_close(other);
}

TEST_F(cache, an_open_record_needs_one_unless_its_own_handle_evicts)
{
	self->attr.max_entries = 1;
	/* A miss then drops the lock twice: to ask the provider, and to register. */
	WITH_GPU();
	OPEN(local);
	OPEN(other);
	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, local_touch(local, AT(i / 2 * 2), PAGE, 0));
	EXPECT_EQ(49, self->fake.deregs);
	EXPECT_EQ(0, barriers);

	ASSERT_EQ(0, local_touch(other, AT(200), PAGE, 0));
	EXPECT_EQ(1, barriers);
	/* Outside a get through it, the handle may have passed to any thread. */
	EXPECT_FLUSH_TAKES(1);
	usrcache_local_close(other);
	usrcache_local_close(local);
}

static void *miss_twice(void *local)
{
	local_touch(local, AT(50), PAGE, 0);
	local_touch(local, AT(100), PAGE, 0);
	return NULL;
}

static int exit_thread(struct fake *fake, const struct usrcache_request *what)
{
	if (what->addr == AT(100))
		pthread_exit(NULL);
	return 0;
}

static void *flush(void *cache)
{
	touch(cache, AT(200), PAGE, 0);
	usrcache_flush(cache);
	return (void *)barriers;
}

/* The second thread inherits the first one's number. The cache is left busy for good. */
TEST(a_get_that_never_returns_does_not_keep_the_handle)
{
	struct usrcache_local *local;
	struct usrcache *cache;
	struct fake fake;
	const struct usrcache_attr attr = fake_attr(&fake);
	pthread_t thread;
	void *count;

	ASSERT_EQ(0, usrcache_create(&attr, &cache));
	ASSERT_EQ(0, usrcache_local_open(cache, &local));
	ASSERT_EQ(0, local_touch(local, AT(0), PAGE, 0));
	fake.on_reg = exit_thread;
	ASSERT_EQ(0, pthread_create(&thread, NULL, miss_twice, local) ?: pthread_join(thread, NULL));
	ASSERT_EQ(0, pthread_create(&thread, NULL, flush, cache) ?: pthread_join(thread, &count));
	EXPECT_EQ(1, (long)count);
}

/* Taking a guess back is a put with no lock, even if the entry has never served a hit. */
TEST_F(cache, a_guess_that_is_taken_back_needs_one)
{
	const struct lookup elsewhere = { .addr = (uintptr_t)AT(50), .len = PAGE };
	struct entry *counted;

	TOUCH(0, 1, 0);
	TOUCH(0, 1, 0);
	ASSERT_EQ(0, usrcache_flush(self->cache));
	OPEN(other);
	TOUCH(0, 1, 0);
	ASSERT_FALSE(usrc_guess(self->cache, (uintptr_t)AT(0), PAGE, 0, &counted));
	ASSERT_NE(NULL, counted);
	EXPECT_EQ(NULL, usrc_finish_hit(self->cache, &elsewhere, counted));
	EXPECT_FLUSH_TAKES(1);
	EXPECT_EQ(0, fake_live(&self->fake));
	usrcache_local_close(other);
}

static void *touch_once(void *cache)
{
	touch(cache, AT(0), PAGE, 0);
	return NULL;
}

TEST_F(cache, ended_threads_are_merged_away_without_one)
{
	pthread_t thread;

	TOUCH(10, 1, 0);
	ASSERT_EQ(0, pthread_create(&thread, NULL, touch_once, self->cache) ?: pthread_join(thread, NULL));
	EXPECT_EQ(2, self->cache->ranges.holders.nr_threads);
	EXPECT_FLUSH_TAKES(0);
	EXPECT_EQ(1, self->cache->ranges.holders.nr_threads);
}

/* The lock is ours meanwhile, so a hit that took it would never return. */
TEST_F_TIMEOUT(cache, a_first_hit_takes_no_lock, 20)
{
	for (int i = 0; i < 50; i++)
		TOUCH(100 * i, 1 + i, 0);
	pthread_mutex_lock(&self->cache->lock);
	for (int i = 0; i < 50; i++)
		TOUCH(100 * i, 1, 0);
	pthread_mutex_unlock(&self->cache->lock);
	EXPECT_EQ(50, STAT(hits));
}

static int hit_first_page(struct fake *fake, const struct usrcache_request *what)
{
	return is_cached(fake->cache, AT(0), PAGE, 0) ? 0 : -EINVAL;
}

TEST_F(cache, a_first_hit_does_not_spoil_a_merge)
{
	TOUCH(0, 2, 0);
	self->fake.on_reg = hit_first_page;
	TOUCH(1, 2, 0);
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_NEWEST(0, 3);
}

TEST_HARNESS_MAIN
