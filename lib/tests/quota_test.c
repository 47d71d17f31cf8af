// SPDX-License-Identifier: MIT
/* A limit that the program has not set bounds all of its caches together. */
#include "fixture.h"

#define QUOTA 16

/* Makes a cache over the fixture's device, under a quota of QUOTA pages. */
static struct usrcache *under_quota(FIXTURE_DATA(cache) *self, unsigned int flags)
{
	struct usrcache_attr attr = self->attr;
	struct usrcache *cache;
	char bytes[32];

	snprintf(bytes, sizeof(bytes), "%zu", QUOTA * PAGE);
	setenv("USRCACHE_MAX_BYTES", bytes, 1);
	attr.max_bytes = 0;
	attr.flags = flags;
	if (usrcache_create(&attr, &cache))
		abort();
	return cache;
}

static void use(struct usrcache *cache, int first, int count)
{
	for (int i = first; i < first + count; i++)
		if (touch(cache, AT(2 * i), PAGE, 0))
			abort();
}

TEST_F(cache, a_quiet_cache_loses_its_part_to_a_busy_one)
{
	struct usrcache *quiet = under_quota(self, 0), *busy = under_quota(self, 0);
	uint64_t misses;

	use(quiet, 0, QUOTA);
	for (int round = 0; round < 20; round++) {
		misses = stats_of(busy).misses;
		use(busy, 100, QUOTA - 1);
		ASSERT_EQ(QUOTA, fake_live(&self->fake));
	}
	EXPECT_EQ(misses, stats_of(busy).misses);
	EXPECT_EQ(0, stats_of(busy).uncached);

	/* The program has set this one's limit itself. */
	use(self->cache, 0, 2 * QUOTA);
	EXPECT_EQ(3 * QUOTA, fake_live(&self->fake));
	EXPECT_EQ(0, usrcache_destroy(quiet) ?: usrcache_destroy(busy));
}

TEST_F(cache, held_entries_take_room_from_idle_ones_elsewhere)
{
	struct usrcache *idle = under_quota(self, 0), *holder = under_quota(self, 0);
	const struct usrcache_reg *held[QUOTA + 1];

	use(idle, 0, QUOTA);
	for (int i = 0; i <= QUOTA; i++)
		ASSERT_EQ(0, usrcache_get(holder, AT(2 * i), PAGE, 0, &held[i]));
	EXPECT_EQ(1, stats_of(holder).uncached);
	for (int i = 0; i <= QUOTA; i++)
		usrcache_put(holder, held[i]);
	EXPECT_EQ(QUOTA, fake_live(&self->fake));

	EXPECT_EQ(0, usrcache_destroy(holder));
	use(idle, 0, QUOTA);
	EXPECT_EQ(QUOTA, stats_of(idle).entries);
	EXPECT_EQ(0, usrcache_destroy(idle));
}

TEST_F(cache, a_deferring_cache_keeps_its_room_until_it_deregisters)
{
	struct usrcache *deferring = under_quota(self, USRCACHE_DEFER_DEREG), *other = under_quota(self, 0);

	use(deferring, 0, QUOTA);
	use(other, 100, 3);
	EXPECT_EQ(3, stats_of(other).uncached);
	EXPECT_EQ(QUOTA, fake_live(&self->fake));

	EXPECT_EQ(0, usrcache_progress(deferring));
	use(other, 100, 1);
	EXPECT_EQ(1, stats_of(other).entries);
	EXPECT_EQ(0, usrcache_destroy(deferring) ?: usrcache_destroy(other));
}

static void *use_many(void *cache)
{
	for (int round = 0; round < 50; round++)
		use(cache, round, QUOTA);
	return NULL;
}

TEST_F(cache, threads_never_overfill_it)
{
	struct usrcache *caches[3];
	pthread_t threads[2 * ARRAY_SIZE(caches)];

	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		caches[i] = under_quota(self, 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, use_many, caches[i / 2]));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	EXPECT_GE(QUOTA, fake_live(&self->fake));
	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		EXPECT_EQ(0, usrcache_destroy(caches[i]));
}

TEST_HARNESS_MAIN
