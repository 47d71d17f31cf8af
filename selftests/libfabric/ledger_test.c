// SPDX-License-Identifier: GPL-2.0-only
/* The ledger on the real module, called as libfabric does, in orders that are hard to provoke. */
#include <fcntl.h>
#include <pthread.h>
#include <usrcache/cache.h>

#include "libfabric/ledger.h"

/* After ours, since it defines some of the same macros. */
#include "helpers/harness.h"
#include "rig.h"

static void start(void)
{
	must(!usrc_ledger_create());
	usrc_ledger_open();
}

static bool admitted_second_time(const void *addr, size_t len)
{
	return !usrc_ledger_admit(addr, len) && usrc_ledger_admit(addr, len);
}

static void *admit_twice(void *buffer)
{
	must(admitted_second_time(buffer, LEN));
	return NULL;
}

/* We register; the pages go; another thread starts a watch of the new ones; we subscribe. */
TEST(watch_younger_than_the_registration)
{
	char *buffer = map_anon(NULL, LEN);
	pthread_t other;

	start();
	must(!pthread_create(&other, NULL, admit_twice, buffer) && !pthread_join(other, NULL));
	EXPECT_FALSE(usrc_ledger_admit(buffer, LEN));
	EXPECT_TRUE(usrc_ledger_admit(buffer, LEN));
}

TEST(pages_go_between_registering_and_subscribing)
{
	char *buffer = map_anon(NULL, LEN);

	start();
	EXPECT_FALSE(usrc_ledger_admit(buffer, LEN));
	must(!madvise(buffer, PAGE, MADV_DONTNEED));
	EXPECT_TRUE(admitted_second_time(buffer, LEN));
}

/* As a libfabric that reports drops does it. */
static bool subscribe(const void *addr)
{
	if (usrc_ledger_admit(addr, LEN))
		return true;
	usrc_ledger_dropped(addr, LEN);
	return false;
}

/* HPE's libfabric has asked without its lock, so other threads come between a no and the drop. */
TEST(late_drop_counts_once)
{
	char *buffer = map_anon(NULL, LEN), *other = map_anon(NULL, LEN);

	start();
	must(!subscribe(other) && subscribe(other));
	/* Two domains have an entry each. */
	must(!subscribe(buffer) && subscribe(buffer) && subscribe(buffer));
	must(!madvise(buffer, PAGE, MADV_DONTNEED));

	EXPECT_FALSE(usrc_ledger_vouch(buffer, LEN));
	EXPECT_TRUE(usrc_ledger_vouch(other, LEN));
	usrc_ledger_dropped(buffer, LEN);

	/* The first must not revive the second's. */
	EXPECT_FALSE(subscribe(buffer) || subscribe(buffer));
	EXPECT_FALSE(usrc_ledger_vouch(buffer, LEN));
}

TEST(entry_is_stale_until_its_late_drop)
{
	char *buffer = map_anon(NULL, LEN);

	start();
	must(!subscribe(buffer) && subscribe(buffer));
	must(!madvise(buffer, PAGE, MADV_DONTNEED));

	EXPECT_FALSE(usrc_ledger_vouch(buffer, LEN));
	EXPECT_FALSE(subscribe(buffer) || subscribe(buffer));
	EXPECT_FALSE(usrc_ledger_vouch(buffer, LEN));
	usrc_ledger_dropped(buffer, LEN);
	EXPECT_TRUE(!subscribe(buffer) && subscribe(buffer));
}

TEST(memory_that_cannot_be_watched)
{
	int fd = open(getenv("USRCACHE_TEST_DIR") ?: ".", O_TMPFILE | O_RDWR, 0600);
	char *file, *gone = map_anon(NULL, LEN);

	must(fd >= 0 && !ftruncate(fd, LEN));
	file = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	must(file != MAP_FAILED && !mprotect(gone, LEN, PROT_NONE));
	start();
	EXPECT_FALSE(admitted_second_time(file, LEN));
	EXPECT_FALSE(admitted_second_time(gone, LEN));
	EXPECT_FALSE(admitted_second_time(NULL, 0));
	EXPECT_FALSE(admitted_second_time(gone, SIZE_MAX));
	EXPECT_FALSE(usrc_ledger_vouch(file, LEN));
	EXPECT_EQ(0, count_watches());
}

TEST(limit_on_bytes)
{
	char *buffer = map_anon(NULL, 3 * LEN);

	limit_memlock(8 * LEN);
	start();
	EXPECT_TRUE(admitted_second_time(buffer, LEN));
	EXPECT_TRUE(admitted_second_time(buffer + LEN, LEN));
	EXPECT_FALSE(admitted_second_time(buffer, 3 * LEN));
	EXPECT_TRUE(usrc_ledger_vouch(buffer, LEN));

	EXPECT_TRUE(admitted_second_time(buffer + 2 * LEN, LEN));
	EXPECT_TRUE(usrc_ledger_vouch(buffer, LEN));
	EXPECT_FALSE(usrc_ledger_vouch(buffer + LEN, LEN));
	EXPECT_EQ(2 * LEN, read_number(SYSFS "pinned_bytes"));
}

static int reg_nothing(void *ctx, const struct usrcache_request *what, void **handle)
{
	return 0;
}

static int dereg_nothing(void *ctx, void *handle)
{
	return 0;
}

static const struct usrcache_attr unlimited_cache = {
	.size = sizeof(unlimited_cache), .reg = reg_nothing, .dereg = dereg_nothing, .max_bytes = SIZE_MAX
};

TEST(shares_the_budget_with_a_cache)
{
	char *buffer = map_anon(NULL, LEN), *large = map_anon(NULL, 4 * LEN);
	const struct usrcache_reg *reg;
	struct usrcache *cache;

	limit_memlock(4 * LEN);
	start();
	must(!usrcache_create(&unlimited_cache, &cache));
	ASSERT_TRUE(admitted_second_time(buffer, LEN));

	ASSERT_EQ(0, usrcache_get(cache, large, 4 * LEN, 0, &reg));
	EXPECT_EQ(0, usrcache_check(cache, reg));
	EXPECT_FALSE(usrc_ledger_vouch(buffer, LEN));
	usrcache_put(cache, reg);
	EXPECT_TRUE(admitted_second_time(buffer, LEN));
}

static size_t purges;

static void count_purge(const void *addr)
{
	purges++;
}

TEST(full_table_forgets_nothing)
{
	char *buffer = map_anon(NULL, PAGE);

	start();
	for (size_t i = 0; i < MAX_RANGES; i++)
		ASSERT_TRUE(admitted_second_time(buffer + i % 256, 1 + i / 256));
	EXPECT_FALSE(admitted_second_time(buffer, PAGE));
	EXPECT_FALSE(admitted_second_time(buffer, 1));

	must(!madvise(buffer, PAGE, MADV_DONTNEED));
	usrc_ledger_purge_stale(count_purge);
	EXPECT_EQ(MAX_RANGES, purges);
	EXPECT_TRUE(admitted_second_time(buffer, PAGE));
}

TEST(ranges_that_share_their_pages_do_not_fill_the_table)
{
	char *buffer = map_anon(NULL, PAGE), *other = map_anon(NULL, PAGE);

	start();
	for (size_t i = 0; i < MAX_RANGES; i++)
		ASSERT_FALSE(usrc_ledger_admit(buffer + i % 256, 1 + i / 256));
	EXPECT_TRUE(admitted_second_time(other, PAGE));
}

TEST(a_range_that_cannot_be_pinned_costs_the_others_nothing)
{
	char *buffer = map_anon(NULL, LEN), *large = map_anon(NULL, 2 * LEN);
	const struct usrcache_reg *reg;
	struct usrcache *cache;

	limit_memlock(16 * LEN);
	start();
	must(!usrcache_create(&unlimited_cache, &cache));
	ASSERT_EQ(0, usrcache_get(cache, map_anon(NULL, 15 * LEN), 15 * LEN, 0, &reg));
	ASSERT_TRUE(admitted_second_time(buffer, LEN));
	EXPECT_FALSE(admitted_second_time(large, 2 * LEN));
	EXPECT_TRUE(usrc_ledger_vouch(buffer, LEN));
}

/* The cache reuses the entry of a pin that has ended, even for a pin of the very same pages. */
TEST(a_new_pin_does_not_vouch_for_an_old_range)
{
	char *buffer = map_anon(NULL, PAGE);

	start();
	ASSERT_TRUE(admitted_second_time(buffer, 100));
	for (size_t len = 101; len < 110; len++) {
		must(!madvise(buffer, PAGE, MADV_DONTNEED));
		ASSERT_TRUE(admitted_second_time(buffer, len));
	}
	EXPECT_FALSE(usrc_ledger_vouch(buffer, 100));
	for (size_t len = 101; len < 109; len++)
		EXPECT_FALSE(usrc_ledger_vouch(buffer, len));
	EXPECT_TRUE(usrc_ledger_vouch(buffer, 109));
}

TEST(fork_ends_a_watch_of_private_memory)
{
	char *buffer = map_anon(NULL, LEN);

	start();
	ASSERT_TRUE(admitted_second_time(buffer, LEN));
	EXPECT_EQ(0, in_child());
	EXPECT_FALSE(usrc_ledger_vouch(buffer, LEN));
	EXPECT_TRUE(admitted_second_time(buffer, LEN));
}

TEST(child_vouches_for_nothing)
{
	char *buffer = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	start();
	ASSERT_TRUE(admitted_second_time(buffer, LEN));
	EXPECT_EQ(0, in_child(must(!usrc_ledger_vouch(buffer, LEN))));
	EXPECT_EQ(0, in_child(must(!admitted_second_time(buffer, LEN))));
	EXPECT_TRUE(usrc_ledger_vouch(buffer, LEN));
}

TEST_HARNESS_MAIN
