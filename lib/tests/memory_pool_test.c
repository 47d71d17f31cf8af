// SPDX-License-Identifier: MIT
/* Large pools of device memory: the default limit, registering once, and finding freed entries. */
#include "cache/cache.h"
#include "gpu_fixture.h"

/* PyTorch's expandable segments are mapped in pieces of this size. */
#define MAPPING (20 * MIB)
#define MAPPINGS 3000

/* The program has set a limit that takes in the whole GPU, though nothing tells of frees. */
#define WITH_SILENT_GPU() do {						\
	if (!self->attr.max_device_bytes)				\
		self->attr.max_device_bytes = 80 * GIB * PAGE;		\
	WITH_LARGE_GPU();						\
	gpu.calls_on_free = 0;						\
} while (0)

static void map_segment(void)
{
	for (long i = 0; i < MAPPINGS; i++)
		ALLOC(i * MAPPING, MAPPING);
}

TEST_F(cache, default_limit_is_the_sum_over_the_gpus_met)
{
	WITH_LARGE_GPU();
	ALLOC(0, 1);
	ALLOC(1, 1);
	gpu.device = 1;
	gpu.window_bytes = 256 * MIB * PAGE;
	ALLOC(2, 1);

	TOUCH(2, 1, 0);
	EXPECT_EQ(192 * MIB * PAGE, STAT(max_device_bytes));
	TOUCH(0, 1, 0);
	TOUCH(1, 1, 0);
	EXPECT_EQ((80 * GIB + 192 * MIB) * PAGE, STAT(max_device_bytes));
}

TEST_F(cache, a_limit_that_was_set_stays)
{
	setenv("USRCACHE_MAX_DEVICE_BYTES", "4G", 1);
	WITH_LARGE_GPU();
	ALLOC(0, 1);
	TOUCH(0, 1, 0);
	EXPECT_EQ(4 * GIB * PAGE, STAT(max_device_bytes));
}

TEST_F(cache, a_pool_of_one_allocation_is_registered_once)
{
	WITH_LARGE_GPU();
	ALLOC(0, 60 * GIB);
	for (long i = 0; i < 5000; i++)
		TOUCH(i * 7919 % (60 * 1024) * MIB, MIB, 0);
	EXPECT_EQ(1, self->fake.regs);
}

TEST_F(cache, each_mapping_of_a_segment_is_registered_once)
{
	WITH_LARGE_GPU();
	map_segment();
	for (long i = 0; i < 2 * MAPPINGS; i++)
		TOUCH(i * 7919 % MAPPINGS * MAPPING + i / MAPPINGS * MIB, MIB, 0);
	EXPECT_EQ(MAPPINGS, self->fake.regs);
}

/* The lock is ours meanwhile, so a hit that took it would never return. */
TEST_F_TIMEOUT(cache, a_hit_across_mappings_takes_no_lock, 60)
{
	long calls;

	WITH_SILENT_GPU();
	map_segment();
	TOUCH(0, MAPPINGS * MAPPING, 0);
	TOUCH(5 * MAPPING - 1, 2, 0);
	ASSERT_EQ(2, self->fake.regs);

	calls = gpu.calls[GPU_IDENTIFY];
	pthread_mutex_lock(&self->cache->lock);
	TOUCH(5 * MAPPING - 1, 2, 0);
	EXPECT_EQ(2, gpu.calls[GPU_IDENTIFY] - calls);
	TOUCH(0, MAPPINGS * MAPPING, 0);
	pthread_mutex_unlock(&self->cache->lock);
	EXPECT_EQ(2, self->fake.regs);

	ALLOC(4 * MAPPING, MAPPING);
	TOUCH(5 * MAPPING - 1, 2, 0);
	TOUCH(0, MAPPINGS * MAPPING, 0);
	EXPECT_EQ(4, self->fake.regs);
}

TEST_F(cache, a_freed_pool_goes_at_the_next_miss_of_any_kind)
{
	WITH_SILENT_GPU();
	ALLOC(0, 60 * GIB);
	TOUCH(0, 1, 0);
	FREE(0, 60 * GIB);
	TOUCH(100 * GIB, 1, 0);
	EXPECT_EQ(0, STAT(device_bytes));
	EXPECT_EQ(1, fake_live(&self->fake));
}

TEST_F(cache, a_freed_pool_goes_even_if_every_get_hits)
{
	WITH_SILENT_GPU();
	ALLOC(0, 60 * GIB);
	ALLOC(100 * GIB, 1);
	TOUCH(0, 1, 0);
	TOUCH(100 * GIB, 1, 0);
	FREE(0, 60 * GIB);
	for (int i = 0; i < 1024; i++)
		TOUCH(100 * GIB, 1, 0);
	EXPECT_EQ(1, fake_live(&self->fake));
}

/* So many entries stay good that checking them in turn would not keep up. */
static void churn(struct __test_metadata *_metadata, FIXTURE_DATA(cache) *self)
{
	const long kept = 3000, size = 32 * MIB;

	WITH_SILENT_GPU();
	for (long i = 0; i < kept; i++) {
		ALLOC(2 * i, 1);
		TOUCH(2 * i, 1, 0);
	}
	for (long i = 1; i <= 200; i++) {
		ALLOC(i * size, size);
		TOUCH(i * size, 1, 0);
		FREE(i * size, size);
		ASSERT_LE(STAT(device_bytes), (kept + 80 * GIB / 32 + size) * PAGE);
	}
	EXPECT_EQ(0, STAT(device_evictions));
}

TEST_F(cache, churn_keeps_a_small_part_of_the_gpu_alive)
{
	churn(_metadata, self);
}

TEST_F(cache, churn_is_bounded_with_no_limit_too)
{
	self->attr.max_device_bytes = SIZE_MAX;
	churn(_metadata, self);
}

TEST_F(cache, small_misses_in_a_large_pool_check_only_a_few_entries)
{
	self->attr.flags = USRCACHE_NO_MERGE;
	WITH_LARGE_GPU();
	ALLOC(0, 60 * GIB);
	for (long i = 0; i < 500; i++)
		TOUCH(2 * i, 1, 0);
	EXPECT_GE(500 * 10, gpu.calls[GPU_IDENTIFY]);
}

TEST_F(cache, a_large_span_costs_other_gets_little)
{
	const struct usrcache_request piece = request_for(MAPPING, 1, 0);
	const struct usrcache_reg *reg;
	size_t count = 1, covered;
	long calls;

	WITH_SILENT_GPU();
	map_segment();
	TOUCH(0, MAPPINGS * MAPPING, 0);
	calls = gpu.calls[GPU_IDENTIFY];
	TOUCH(100 * GIB, 1, 0);
	EXPECT_GE(8, gpu.calls[GPU_IDENTIFY] - calls);

	TOUCH(MAPPING, 1, 0);
	calls = gpu.calls[GPU_IDENTIFY];
	ASSERT_EQ(0, usrcache_get_pieces(self->cache, &piece, &reg, &count, &covered));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, gpu.calls[GPU_IDENTIFY] - calls);

	FREE(0, MAPPINGS * MAPPING);
	TOUCH(101 * GIB, 1, 0);
	EXPECT_EQ(0, STAT(device_bytes));
}

TEST_F(cache, a_gpu_of_unknown_size_counts_for_4_gib)
{
	WITH_LARGE_GPU();
	gpu.device_bytes = 0;
	ALLOC(0, 1);
	gpu.device = 1;
	gpu.device_bytes = GIB * PAGE;
	ALLOC(1, 1);
	TOUCH(0, 1, 0);
	TOUCH(1, 1, 0);
	EXPECT_EQ(5 * GIB * PAGE, STAT(max_device_bytes));
}

TEST_HARNESS_MAIN
