// SPDX-License-Identifier: MIT
/* Device entries under limits and shortages, and those whose memory has been freed. */
#include <sys/mman.h>

#include "cache/driver.h"
#include "gpu_fixture.h"

/* Caches @n allocations of two pages each, from page 0 on. */
#define FILL(n) do {				\
	for (int i_ = 0; i_ < (n); i_++) {	\
		ALLOC(2 * i_, 2);		\
		TOUCH(2 * i_, 1, 0);		\
	}					\
} while (0)

TEST_F(cache, each_kind_has_its_own_byte_limit)
{
	self->attr.max_bytes = 3 * PAGE;
	self->attr.max_device_bytes = 8 * PAGE;
	WITH_GPU();
	/* So the device refuses if either limit is passed, even for a moment. */
	self->fake.max_bytes = 11 * PAGE;
	TOUCH(100, 3, 0);
	FILL(10);
	EXPECT_EQ(0, STAT(reg_failures));
	EXPECT_EQ(8 * PAGE, STAT(device_bytes));
	EXPECT_EQ(6, STAT(device_evictions));
	EXPECT_TRUE(CACHED(100, 3, 0));

	self->fake.max_bytes = 0;
	TOUCH(200, 3, 0);
	EXPECT_FALSE(CACHED(100, 3, 0));
	EXPECT_EQ(4, STAT(device_entries));
}

TEST_F(cache, limit_comes_from_the_environment)
{
	struct usrcache *other;

	WITH_GPU();
	EXPECT_EQ(4ULL << 30, STAT(max_device_bytes));
	setenv("USRCACHE_MAX_DEVICE_BYTES", "192M", 1);
	REMAKE();
	EXPECT_EQ(192 << 20, STAT(max_device_bytes));
	self->attr.max_device_bytes = PAGE;
	REMAKE();
	EXPECT_EQ(PAGE, STAT(max_device_bytes));
	setenv("USRCACHE_MAX_DEVICE_BYTES", "lots", 1);
	EXPECT_EQ(-EINVAL, usrcache_create(&self->attr, &other));
	EXPECT_NE(NULL, strstr(usrcache_last_error(), "USRCACHE_MAX_DEVICE_BYTES"));
}

TEST_F(cache, summary_has_device_figures_only_with_a_provider)
{
	int fd = memfd_create("stderr", 0), saved = dup(STDERR_FILENO);
	char text[2048] = "", *second;

	setenv("USRCACHE_STATS", "1", 1);
	REMAKE();
	dup2(fd, STDERR_FILENO);
	WITH_GPU();
	FILL(1);
	TOUCH(1, 1, 0);
	unsetenv("USRCACHE_STATS");
	REMAKE();
	dup2(saved, STDERR_FILENO);

	ASSERT_LT(0, pread(fd, text, sizeof(text) - 1, 0));
	second = strstr(text, " bytes=0\n");
	ASSERT_NE(NULL, second);
	EXPECT_LT(second, strstr(text, "device_"));
	EXPECT_NE(NULL, strstr(second, " bytes=0 device_hits=1 device_misses=1 device_registrations=1 "));
	EXPECT_NE(NULL, strstr(second, " provider_failures=0\n"));
}

TEST_F(cache, allocation_beyond_the_limit_is_cached_in_parts)
{
	self->attr.max_device_bytes = 8 * PAGE;
	WITH_GPU();
	gpu_alloc(&gpu, AT(0) + 512, 100 * PAGE, 0);
	EXPECT_EQ(0, touch(self->cache, AT(0) + 600, 1, 0));
	EXPECT_EQ(AT(0) + 512, self->fake.newest->what.addr);
	EXPECT_EQ(PAGE - 512, self->fake.newest->what.len);
	TOUCH(10, 4, 0);
	TOUCH(11, 2, 0);
	EXPECT_NEWEST(10, 4);
	TOUCH(20, 9, 0);
	EXPECT_NEWEST(20, 9);
	EXPECT_EQ(1, STAT(device_uncached));
	EXPECT_EQ(2, STAT(device_entries));

	ALLOC(0, 100);
	EXPECT_FALSE(CACHED(10, 4, 0));
}

TEST_F(cache, held_entries_leave_room_for_the_request_only)
{
	const struct usrcache_reg *held;

	self->attr.max_device_bytes = 8 * PAGE;
	WITH_GPU();
	ALLOC(0, 6);
	ALLOC(10, 6);
	GET(0, 1, &held);
	TOUCH(11, 1, 0);
	EXPECT_NEWEST(11, 1);
	/* An upgrade replaces the held entry, and so needs no more room. */
	TOUCH(0, 1, USRCACHE_REMOTE_READ);
	EXPECT_NEWEST(0, 6);
	EXPECT_TRUE(CACHED(11, 1, 0));
	usrcache_put(self->cache, held);
}

/* Two that do not fit together must not take turns at being registered whole. */
TEST_F(cache, large_allocations_do_not_evict_each_other)
{
	const size_t large = (200 << 20) / PAGE;

	for (int is_window = 0; is_window < 2; is_window++) {
		size_t before = self->fake.total_bytes;

		self->attr.max_device_bytes = is_window ? 0 : 256 << 20;
		self->fake.max_bytes = is_window ? 256 << 20 : 0;
		WITH_GPU();
		ALLOC(0, large);
		ALLOC(large, large);
		for (int i = 0; i < 10; i++)
			TOUCH(i % 2 * large, 1, 0);
		EXPECT_EQ(8, STAT(hits));
		EXPECT_EQ((large + 1) * PAGE, self->fake.total_bytes - before);

		/* One that has been freed still makes way. */
		FREE(0, large);
		ALLOC(2 * large, large);
		TOUCH(2 * large, 1, 0);
		EXPECT_NEWEST(2 * large, large);

		/* So does a live one, for a request of much of the allocation. */
		ALLOC(0, large);
		TOUCH(0, large / 2, 0);
		EXPECT_NEWEST(0, large);
	}
}

static int refuse_long(struct fake *fake, const struct usrcache_request *what)
{
	return what->len > 8 * PAGE ? fake->reg_error : 0;
}

TEST_F(cache, allocation_that_the_adapter_refuses_whole)
{
	static const int errors[] = { -ENOMEM, -EFAULT, -EINVAL };

	self->fake.on_reg = refuse_long;
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		uint64_t failures;

		self->fake.reg_error = errors[i];
		WITH_GPU();
		for (int n = 0; n < 50; n++)
			TOUCH(2000 + 2 * n, 1, 0);
		ALLOC(0, 1000);
		TOUCH(10, 2, 0);
		EXPECT_NEWEST(10, 2);
		/* It was not worth more than a few host entries, and is not tried again. */
		EXPECT_GE(errors[i] == -ENOMEM ? 7 : 0, STAT(evictions));
		failures = STAT(reg_failures);
		TOUCH(20, 2, 0);
		EXPECT_EQ(failures, STAT(reg_failures));
		EXPECT_TRUE(CACHED(10, 2, 0) && CACHED(20, 2, 0));
		EXPECT_EQ(errors[i], touch(self->cache, AT(0), 9 * PAGE, 0));
	}
}

TEST_F(cache, pieces_pipeline_an_allocation_through_a_small_window)
{
	struct usrcache_request rest = request_for(0, 64, 0);

	WITH_GPU();
	self->fake.max_bytes = 8 * PAGE;
	ALLOC(0, 64);
	while (rest.len) {
		const struct usrcache_reg *regs[4];
		size_t count = 4, covered;

		ASSERT_EQ(0, usrcache_get_pieces(self->cache, &rest, regs, &count, &covered));
		EXPECT_EQ(rest.addr, regs[0]->addr);
		EXPECT_LT(0, covered);
		while (count)
			usrcache_put(self->cache, regs[--count]);
		rest.addr = (char *)rest.addr + covered;
		rest.len -= covered;
	}
	EXPECT_EQ(64 * PAGE, self->fake.total_bytes);
}

TEST_F(cache, drivers_limits_and_errors)
{
	const struct usrc_driver driver = { .max_reg_len = 8 * PAGE, .ambiguous_errors = { -EFAULT } };

	ASSERT_EQ(0, usrcache_destroy(self->cache));
	gpu_init(&gpu, &self->attr);
	ASSERT_EQ(0, usrc_cache_create(&self->attr, &driver, &self->cache));
	TOUCH(500, 1, 0);
	FILL(20);
	ALLOC(100, 9);
	TOUCH(101, 1, 0);
	EXPECT_NEWEST(101, 1);

	/* This may be a full window, or an adapter that cannot reach the device at all. */
	self->fake.reg_error = -EFAULT;
	ALLOC(200, 2);
	EXPECT_EQ(-EFAULT, touch(self->cache, AT(200), 2 * PAGE, 0));
	EXPECT_EQ(3, STAT(device_evictions));
	EXPECT_TRUE(CACHED(500, 1, 0));
}

static bool refuse_to_keep(void *handle)
{
	return false;
}

/* As a verbs cache does after ibv_fork_init(), on a kernel that does not copy pinned pages. */
TEST_F(cache, entry_that_the_driver_cannot_keep_ends_at_its_last_put)
{
	const struct usrc_driver driver = { .keep = refuse_to_keep };
	const struct usrcache_reg *held;

	ASSERT_EQ(0, usrcache_destroy(self->cache));
	gpu_init(&gpu, &self->attr);
	ASSERT_EQ(0, usrc_cache_create(&self->attr, &driver, &self->cache));
	ALLOC(0, 4);
	GET(0, 1, &held);
	EXPECT_TRUE(CACHED(3, 1, 0));
	usrcache_put(self->cache, held);
	EXPECT_EQ(1, self->fake.deregs);
}

/* Undoes the count of the last dereg, if that was refused. */
static void stay_registered(struct fake *fake, struct fake_region *region)
{
	if (region->registered)
		return;
	region->registered = 1;
	fake->deregs--;
	fake->bytes += region->what.len;
}

TEST_F(cache, a_free_retries_a_refused_deregistration)
{
	self->attr.flags = USRCACHE_RETRY_DEREG;
	WITH_LARGE_GPU();
	ALLOC(0, 2);
	TOUCH(0, 1, 0);
	self->fake.dereg_error = -EBUSY;
	self->fake.on_dereg = stay_registered;
	ASSERT_EQ(0, usrcache_flush(self->cache));
	ASSERT_EQ(1, STAT(device_entries));
	self->fake.dereg_error = 0;
	FREE(0, 2);
	EXPECT_EQ(0, STAT(device_entries));
}

TEST_F(cache, refused_deregistration_counts_against_the_device_limit)
{
	self->attr.flags = USRCACHE_RETRY_DEREG;
	self->attr.max_device_bytes = 2 * PAGE;
	WITH_GPU();
	FILL(1);
	FREE(0, 2);
	self->fake.dereg_error = -EBUSY;
	self->fake.on_dereg = stay_registered;
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(2 * PAGE, STAT(device_bytes));
	ALLOC(10, 2);
	TOUCH(10, 1, 0);
	TOUCH(100, 1, 0);
	EXPECT_EQ(1, STAT(uncached));
	EXPECT_EQ(1, STAT(device_uncached));

	self->fake.dereg_error = 0;
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(0, STAT(device_bytes));
}

TEST_F(cache, progress_drops_what_has_been_freed)
{
	WITH_GPU();
	FILL(100);
	TOUCH(10, 4, 0);
	TOUCH(150, 4, 0);
	FREE(0, 12);
	ALLOC(180, 20);
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(6 + 1 + 10, self->fake.deregs);
	EXPECT_EQ(17, STAT(device_invalidations));
	EXPECT_EQ(0, STAT(evictions));
}

TEST_F(cache, miss_drops_what_was_at_those_addresses)
{
	WITH_GPU();
	FILL(4);
	ALLOC(0, 10);
	TOUCH(9, 1, USRCACHE_REMOTE_READ);
	EXPECT_EQ(4, STAT(device_invalidations));
	EXPECT_EQ(1, fake_live(&self->fake));
}

/* The freed one is the most recently used, so that eviction alone would take it last. */
TEST_F(cache, every_shortage_takes_the_freed_first)
{
	const struct usrcache_attr plain = self->attr;

	for (int shortage = 0; shortage < 6; shortage++) {
		bool for_host = shortage >= 4;

		self->attr = plain;
		self->attr.max_device_bytes = shortage == 0 ? 8 * PAGE : 0;
		self->attr.max_entries = shortage == 1 || shortage == 4 ? 5 : 0;
		self->fake.max_regions = shortage == 2 || shortage == 5 ? 5 : 0;
		self->fake.max_bytes = shortage == 3 ? 9 * PAGE : 0;
		WITH_GPU();
		TOUCH(100, 1, 0);
		FILL(4);
		FREE(6, 2);
		if (!for_host)
			ALLOC(50, 2);
		TOUCH(50, 1, 0);
		EXPECT_NEWEST(50, for_host ? 1 : 2);
		EXPECT_EQ(0, STAT(evictions)) TH_LOG("shortage %d", shortage);
		EXPECT_EQ(1, STAT(device_invalidations));
		EXPECT_EQ(5, fake_live(&self->fake));
	}
}

TEST_F(cache, shortage_among_many_entries_asks_about_some_in_turn)
{
	long asked;

	self->attr.max_device_bytes = 2 * PAGE * 2000;
	WITH_GPU();
	FILL(2000);
	FREE(2 * 1999, 2);
	for (int i = 2000; i < 2002; i++) {
		asked = gpu.calls[GPU_IDENTIFY];
		ALLOC(2 * i, 2);
		TOUCH(2 * i, 1, 0);
		/* A batch for the shortage, the few that any miss checks, and the new entry. */
		EXPECT_GE(1024 + 8 + 1, gpu.calls[GPU_IDENTIFY] - asked);
	}
	EXPECT_EQ(1, STAT(device_invalidations));
}

/* As a provider might that reads its identities through the adapter. */
static void identify_through_the_cache(struct fake_gpu *unused, enum gpu_call call)
{
	static int depth;

	if (call != GPU_IDENTIFY)
		return;
	if (++depth > 10 || touch(gpu.cache, AT(100), 1, 0))
		abort();
	depth--;
}

TEST_F(cache, shortage_within_identify_does_not_recurse)
{
	for (int is_adapter = 0; is_adapter < 2; is_adapter++) {
		self->attr.max_entries = is_adapter ? 0 : 4;
		self->fake.max_regions = is_adapter ? 4 : 0;
		WITH_GPU();
		FILL(4);
		gpu.on_call = identify_through_the_cache;
		TOUCH(6, 1, 0);
		EXPECT_TRUE(CACHED(100, 1, 0));
	}
}

TEST_F(cache, shortage_takes_its_own_kind_first)
{
	WITH_GPU();
	self->fake.max_regions = 4;
	TOUCH(100, 1, 0);
	TOUCH(102, 1, 0);
	FILL(3);
	EXPECT_EQ(1, STAT(device_evictions));
	TOUCH(104, 1, 0);
	EXPECT_EQ(1, STAT(device_evictions));
	EXPECT_EQ(2, STAT(evictions));

	/* And then the other. */
	self->fake.max_regions = 1;
	TOUCH(106, 1, 0);
	EXPECT_EQ(0, STAT(device_entries));
	TOUCH(0, 1, 0);
	EXPECT_NEWEST(0, 2);
}

TEST_F(cache, another_caches_shortage)
{
	struct usrcache *other;

	WITH_GPU();
	ASSERT_EQ(0, usrcache_create(&self->attr, &other));
	self->fake.max_regions = 6;
	TOUCH(100, 1, 0);
	ASSERT_EQ(0, touch(other, AT(102), 1, 0));
	FILL(4);
	FREE(6, 2);
	ALLOC(50, 2);
	ASSERT_EQ(0, touch(other, AT(50), 1, 0));
	EXPECT_EQ(1, STAT(device_invalidations));
	EXPECT_EQ(0, STAT(evictions));

	/* Our device entries go before its own host entry. */
	ASSERT_EQ(0, usrcache_invalidate(other, AT(50), 1));
	ASSERT_EQ(0, usrcache_progress(other));
	self->fake.max_regions = 5;
	ASSERT_EQ(0, touch(other, AT(50), 1, 0));
	EXPECT_EQ(1, STAT(device_evictions));
	EXPECT_TRUE(CACHED(100, 1, 0) && is_cached(other, AT(102), 1, 0));
	EXPECT_EQ(0, usrcache_destroy(other));
}

TEST_F(cache, another_caches_shortage_runs_no_deferred_callback)
{
	struct usrcache *other;

	ASSERT_EQ(0, usrcache_create(&self->attr, &other));
	self->attr.flags = USRCACHE_DEFER_DEREG;
	WITH_GPU();
	self->fake.max_regions = 2;
	FILL(2);
	FREE(2, 2);
	EXPECT_EQ(-ENOSPC, touch(other, AT(100), 1, 0));
	EXPECT_EQ(0, self->fake.deregs);
	EXPECT_TRUE(CACHED(0, 1, 0));
	EXPECT_EQ(0, touch(other, AT(100), 1, 0));
	EXPECT_EQ(0, usrcache_destroy(other));
}

TEST_F(cache, each_allocation_fails_in_turn)
{
	long nth = 0;

	do {
		WITH_GPU();
		ALLOC(0, 2);
		ALLOC(2, 2);
		alloc_fail_nth(++nth);
		for (int i = 0; i < 4; i++) {
			int err = touch(self->cache, AT(1), (1 + i % 2) * PAGE, 0);

			ASSERT_TRUE(!err || err == -ENOMEM);
		}
		ALLOC(0, 2);
		ASSERT_FALSE(CACHED(1, 1, 0) || CACHED(1, 2, 0));
		ASSERT_EQ(0, fake_live(&self->fake));
	} while (alloc_failed());
	alloc_fail_nth(0);
	EXPECT_LT(4, nth);
}

TEST_HARNESS_MAIN
