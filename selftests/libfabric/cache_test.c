// SPDX-License-Identifier: GPL-2.0-only
/* libfabric's cache under our monitor: domains, overlap, limits, threads and fork. */
#include <pthread.h>
#include <usrcache/fabric.h>

#include "helpers/harness.h"
#include "rig.h"

#define ROUNDS 100

static void start(struct rig *rig)
{
	must(!usrcache_fabric_install());
	rig_open(rig);
}

static void replace(char *addr, size_t len)
{
	must(!madvise(addr, len, MADV_DONTNEED));
}

TEST(one_domain_does_not_revive_anothers_entry)
{
	char *buffer = map_anon(NULL, LEN);
	struct rig one, other;

	start(&one);
	rig_open(&other);
	ASSERT_NE(0, rig_cache(&one, buffer, LEN));
	replace(buffer, LEN);
	fill(buffer, LEN, 1);

	EXPECT_EQ(0, rig_cache(&other, buffer, LEN));
	EXPECT_TRUE(rig_sends(&one, buffer, 1));
	EXPECT_NE(0, rig_cache(&other, buffer, LEN));
	EXPECT_NE(0, rig_cache(&one, buffer, LEN));
}

TEST(both_domains_lose_their_entries)
{
	char *buffer = map_anon(NULL, LEN);
	struct rig one, other;
	uint64_t key;

	start(&one);
	rig_open(&other);
	key = rig_cache(&one, buffer, LEN);
	ASSERT_NE(0, key);
	ASSERT_NE(0, rig_cache(&other, buffer, LEN));
	replace(buffer, LEN);

	EXPECT_EQ(0, rig_cache(&other, buffer, LEN));
	EXPECT_NE(key, rig_key(&one, buffer, LEN));
}

TEST(progress_lets_a_range_be_cached_again)
{
	char *buffer = map_anon(NULL, LEN);
	struct rig one, other;
	uint64_t key;

	start(&one);
	rig_open(&other);
	key = rig_cache(&one, buffer, LEN);
	ASSERT_NE(0, key);
	usrcache_fabric_progress();
	EXPECT_EQ(key, rig_key(&one, buffer, LEN));

	replace(buffer, LEN);
	usrcache_fabric_progress();
	EXPECT_NE(0, rig_cache(&other, buffer, LEN));
	EXPECT_NE(key, rig_key(&one, buffer, LEN));
}

TEST(overlapping_entries_die_with_their_own_pages)
{
	char *buffer = map_anon(NULL, 8 * PAGE), *low = buffer + 8, *high = buffer + 3 * PAGE;
	uint64_t low_key, high_key;
	struct rig rig;

	start(&rig);
	/* Leaves a watch over both, which they must not share. */
	rig_key(&rig, buffer, 8 * PAGE);
	low_key = rig_cache(&rig, low, LEN);
	high_key = rig_cache(&rig, high, LEN);
	ASSERT_TRUE(low_key && high_key);
	EXPECT_EQ(low_key, rig_key(&rig, low + 100, 100));

	/* The part that is asked for is unchanged, but the entry is not. */
	replace(buffer + PAGE, PAGE);
	EXPECT_NE(low_key, rig_key(&rig, low + 100, 100));
	EXPECT_EQ(high_key, rig_key(&rig, high, LEN));
}

TEST(eviction_by_libfabric)
{
	char *buffer = map_anon(NULL, 8 * PAGE);
	struct rig rig;
	uint64_t key;

	setenv("FI_MR_CACHE_MAX_COUNT", "3", 1);
	start(&rig);
	for (int i = 0; i < 8; i++)
		ASSERT_NE(0, rig_cache(&rig, buffer + i * PAGE, PAGE));
	EXPECT_EQ(fi_version() < FI_VERSION(2, 1) ? 8 : 2, count_watches());

	key = rig_cache(&rig, buffer, PAGE);
	ASSERT_NE(0, key);
	replace(buffer, PAGE);
	EXPECT_NE(key, rig_key(&rig, buffer, PAGE));
	usrcache_fabric_progress();
	EXPECT_NE(0, rig_cache(&rig, buffer, PAGE));
}

TEST(entry_ends_with_its_evicted_watch)
{
	char *buffer = map_anon(NULL, 3 * LEN);
	struct rig rig;
	uint64_t key;

	setenv("USRCACHE_MAX_ENTRIES", "2", 1);
	start(&rig);
	key = rig_cache(&rig, buffer, LEN);
	ASSERT_NE(0, key);
	ASSERT_NE(0, rig_cache(&rig, buffer + LEN, LEN));
	ASSERT_NE(0, rig_cache(&rig, buffer + 2 * LEN, LEN));
	EXPECT_EQ(2, count_watches());

	replace(buffer, LEN);
	EXPECT_NE(key, rig_key(&rig, buffer, LEN));
}

static void *churn(void *rig)
{
	char *buffer = map_anon(NULL, LEN);
	uintptr_t hits = 0;

	for (int i = 0; i < ROUNDS; i++) {
		uint64_t key = rig_cache(rig, buffer, LEN);

		hits += !!key;
		replace(buffer, LEN);
		if (i % 2)
			usrcache_fabric_progress();
		must(rig_key(rig, buffer, LEN) != key);
	}
	return (void *)hits;
}

TEST(threads)
{
	pthread_t threads[4];
	struct rig rigs[2];
	void *hits;

	start(&rigs[0]);
	rig_open(&rigs[1]);
	for (int i = 0; i < 4; i++)
		must(!pthread_create(&threads[i], NULL, churn, &rigs[i % 2]));
	for (int i = 0; i < 4; i++) {
		must(!pthread_join(threads[i], &hits));
		/* Not all: another thread's progress may purge an entry just made. */
		EXPECT_GT((uintptr_t)hits, ROUNDS / 2);
	}
}

TEST(last_domain_takes_the_watches_along)
{
	char *buffer = map_anon(NULL, LEN);
	struct rig rig;

	for (int i = 0; i < 2; i++) {
		start(&rig);
		EXPECT_NE(0, rig_cache(&rig, buffer, LEN));
		EXPECT_EQ(1, count_watches());
		rig_close(&rig);
		EXPECT_EQ(0, count_watches());
		usrcache_fabric_progress();
	}
}

static bool new_domain_caches(char *buffer)
{
	struct rig rig;
	uint64_t key;

	rig_open(&rig);
	key = rig_cache(&rig, buffer, LEN);
	replace(buffer, LEN);
	usrcache_fabric_progress();
	must(rig_key(&rig, buffer, LEN) != key);
	return key;
}

TEST(child_caches_unless_it_inherits_a_domain)
{
	char *buffer = map_anon(NULL, LEN);
	struct rig rig;
	uint64_t key;

	ASSERT_EQ(0, usrcache_fabric_install());
	EXPECT_EQ(0, in_child(must(new_domain_caches(buffer))));

	rig_open(&rig);
	key = rig_cache(&rig, buffer, LEN);
	ASSERT_NE(0, key);
	EXPECT_EQ(0, in_child(must(!new_domain_caches(buffer))));

	/* The fork has ended the parent's watch, and with it the entry. */
	EXPECT_EQ(0, count_watches());
	EXPECT_NE(key, rig_key(&rig, buffer, LEN));
	EXPECT_NE(0, rig_cache(&rig, buffer, LEN));
}

TEST_HARNESS_MAIN
