// SPDX-License-Identifier: MIT
/* What the cache asks of a provider, and what it does when one fails, lies or calls it back. */
#include "gpu_fixture.h"

TEST_F(cache, prepare_runs_once_and_first)
{
	WITH_GPU();
	ALLOC(0, 4);
	gpu.errors[GPU_PREPARE] = EPERM;
	EXPECT_EQ(-EPERM, touch(self->cache, AT(0), 1, 0));
	EXPECT_NE(NULL, strstr(usrcache_last_error(), "fake-gpu"));
	EXPECT_EQ(0, self->fake.calls);
	EXPECT_EQ(1, STAT(provider_failures));

	gpu.errors[GPU_PREPARE] = 0;
	TOUCH(0, 1, 0);
	TOUCH(0, 1, USRCACHE_REMOTE_READ);
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_EQ(1 + 1, gpu.calls[GPU_PREPARE]);
}

TEST_F(cache, provider_that_fails_gets_nothing_cached)
{
	WITH_GPU();
	ALLOC(0, 4);
	TOUCH(0, 1, 0);
	TOUCH(0, 1, 0);
	gpu.errors[GPU_IDENTIFY] = -EIO;
	EXPECT_FALSE(CACHED(0, 1, 0));
	TOUCH(0, 1, 0);
	EXPECT_EQ(0, fake_live(&self->fake));

	gpu.errors[GPU_QUERY] = -EIO;
	TOUCH(0, 1, 0);
	TOUCH(100, 1, 0);
	EXPECT_EQ(0, fake_live(&self->fake));
	EXPECT_EQ(3, STAT(uncached));
	EXPECT_EQ(2, STAT(provider_failures));
}

static int query_wrongly(void *answer, const void *addr, struct usrcache_allocation *allocation)
{
	*allocation = *(struct usrcache_allocation *)answer;
	return 0;
}

TEST_F(cache, impossible_bounds_are_a_failure)
{
	struct usrcache_allocation answers[] = {
		{ .addr = AT(0) },
		{ .addr = AT(1), .len = PAGE },
		{ .addr = AT(-1), .len = PAGE },
		{ .addr = AT(0), .len = SIZE_MAX },
		{ .len = 1UL << 31 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
		gpu_init(&gpu, &self->attr);
		gpu.provider.query = query_wrongly;
		gpu.provider.ctx = &answers[i];
		REMAKE();
		TOUCH(0, 1, 0);
		EXPECT_NEWEST(0, 1);
		EXPECT_EQ(1, STAT(provider_failures));
		EXPECT_EQ(0, STAT(entries));
	}
}

TEST_F(cache, providers_are_checked_and_copied)
{
	struct {
		struct usrcache_provider provider;
		long later;
	} longer = { .later = 1 };
	struct usrcache_attr attr = self->attr;
	struct usrcache *other;

	attr.nr_providers = 1;
	EXPECT_EQ(-EINVAL, usrcache_create(&attr, &other));
	gpu_init(&gpu, &attr);
	attr.nr_providers = 2;
	EXPECT_EQ(-EINVAL, usrcache_create(&attr, &other));
	attr.nr_providers = USRCACHE_MAX_PROVIDERS + 1;
	EXPECT_EQ(-EINVAL, usrcache_create(&attr, &other));
	attr.nr_providers = 1;
	longer.provider = gpu.provider;
	gpu.list[0] = &longer.provider;
	longer.provider.size = sizeof(longer);
	EXPECT_EQ(-E2BIG, usrcache_create(&attr, &other));
	longer.provider.size = 8;
	EXPECT_EQ(-EINVAL, usrcache_create(&attr, &other));
	longer.provider = (struct usrcache_provider) { .size = sizeof(longer.provider) };
	EXPECT_EQ(-EINVAL, usrcache_create(&attr, &other));
	/* What lies beyond the struct's size is not ours to read. */
	attr.size = offsetof(struct usrcache_attr, providers);
	EXPECT_EQ(0, usrcache_create(&attr, &other));
	EXPECT_EQ(0, stats_of(other).max_device_bytes);
	EXPECT_EQ(0, touch(other, AT(0), 1, 0));
	EXPECT_EQ(sizeof(struct usrcache_request), self->fake.newest->what.size);
	EXPECT_EQ(0, usrcache_destroy(other));

	WITH_GPU();
	memset(&gpu.provider, 0, sizeof(gpu.provider));
	gpu.list[0] = NULL;
	ALLOC(0, 4);
	TOUCH(1, 1, 0);
	EXPECT_NEWEST(0, 4);
}

static long calls_back[GPU_CALLS];

static void call_the_cache(struct fake_gpu *unused, enum gpu_call call)
{
	static bool inside;

	if (inside)
		return;
	inside = true;
	calls_back[call]++;
	if (usrcache_destroy_ex(gpu.cache, USRCACHE_DESTROY_FORCE) != -EBUSY ||
	    touch(gpu.cache, AT(100), 1, 0) || touch(gpu.cache, AT(200), 1, 0) ||
	    usrcache_evict(gpu.cache, *(size_t *)gpu.arg, NULL))
		abort();
	inside = false;
}

TEST_F_TIMEOUT(cache, providers_may_call_the_cache, 20)
{
	static const size_t evictions[] = { 0, SIZE_MAX };
	const struct usrcache_reg *reg;

	self->attr.max_device_bytes = 8 * PAGE;
	for (size_t i = 0; i < ARRAY_SIZE(evictions); i++) {
		WITH_GPU();
		ALLOC(100, 1);
		gpu.arg = (void *)&evictions[i];
		gpu.on_call = call_the_cache;
		for (int n = 0; n < 6; n++) {
			ALLOC(4 * n, 2);
			ALLOC(4 * n + 2, 2);
			for (int again = 0; again < 3; again++)
				TOUCH(4 * n, 1, 0);
			GET(4 * n, 4, &reg);
			EXPECT_EQ(0, usrcache_check(self->cache, reg));
			usrcache_put(self->cache, reg);
			EXPECT_EQ(0, usrcache_progress(self->cache));
		}
	}
	for (int call = 0; call < GPU_CALLS; call++)
		EXPECT_LT(0, calls_back[call]);
}

TEST_HARNESS_MAIN
