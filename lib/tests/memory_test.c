// SPDX-License-Identifier: MIT
/* Device entries: what is registered, when a hit stands, and every call on one. */
#include <sys/wait.h>
#include <usrcache/freelist.h>

/* First, since the library's own headers include <usrcache/local.h> too. */
#include "local_calls.h"

#include "cache/hit.h"
#include "gpu_fixture.h"

TEST_F(cache, registration_covers_the_allocation)
{
	const struct usrcache_reg *reg;

	WITH_GPU();
	gpu_alloc(&gpu, AT(1) + 512, 9 * PAGE, 0);
	GET(4, 1, &reg);
	EXPECT_EQ(AT(1) + 512, reg->addr);
	EXPECT_EQ(9 * PAGE, reg->len);
	EXPECT_EQ(&gpu, self->fake.newest->what.provider->ctx);
	usrcache_put(self->cache, reg);
	EXPECT_EQ(0, touch(self->cache, AT(1) + 512, 1, 0));
	EXPECT_EQ(0, touch(self->cache, AT(10) + 511, 1, 0));
	EXPECT_EQ(1, self->fake.regs);

	TOUCH(20, 1, 0);
	TOUCH(20, 1, 0);
	EXPECT_EQ(NULL, self->fake.newest->what.provider);
	EXPECT_EQ(3, STAT(hits));
	EXPECT_EQ(2, STAT(device_hits));
	EXPECT_EQ(2, STAT(misses));
	EXPECT_EQ(1, STAT(device_misses));
	EXPECT_EQ(1, STAT(device_registrations));
	EXPECT_EQ(2, STAT(entries));
	EXPECT_EQ(1, STAT(device_entries));
	EXPECT_EQ(10 * PAGE, STAT(bytes));
	EXPECT_EQ(9 * PAGE, STAT(device_bytes));
}

TEST_F(cache, allocations_in_one_page_are_told_apart)
{
	WITH_GPU();
	for (int i = 0; i < 8; i++)
		gpu_alloc(&gpu, AT(0) + 512 * i, 512, 0);
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 8; i++)
			ASSERT_EQ(0, touch(self->cache, AT(0) + 512 * i, 512, 0));
		gpu_alloc(&gpu, AT(0) + 1024, 512, 0);
	}
	EXPECT_EQ(8 + 2, self->fake.regs);
}

static void *touch_page_1(void *cache)
{
	return (void *)(long)touch(cache, AT(1), PAGE, 0);
}

/* After a few hits, so that each way is at its fastest. A new thread's first takes the lock. */
TEST_F(cache, no_way_of_getting_hits_after_reallocation)
{
	struct usrcache_request request = request_for(1, 1, 0);
	struct usrcache_local *local;

	for (int way = 0; way < 10; way++) {
		gpu_init(&gpu, &self->attr);
		if (way >= 5)
			gpu.provider.identify = NULL;
		REMAKE_GPU();
		ASSERT_EQ(0, usrcache_local_open(self->cache, &local));
		for (int i = 0; i < 12; i++) {
			const struct usrcache_reg *reg = NULL;
			size_t count = 1, covered;
			long regs = self->fake.regs;
			pthread_t thread;
			void *err;

			if (i % 4 == 0)
				ALLOC(0, 4);
			if (way % 5 == 0) {
				TOUCH(1, 1, 0);
			} else if (way % 5 == 1) {
				ASSERT_EQ(0, usrcache_get_ex(self->cache, &request, &reg));
			} else if (way % 5 == 2) {
				ASSERT_EQ(0, usrcache_get_pieces(self->cache, &request, &reg, &count, &covered));
			} else if (way % 5 == 3) {
				ASSERT_EQ(0, local_touch(local, AT(1), PAGE, 0));
			} else {
				ASSERT_EQ(0, pthread_create(&thread, NULL, touch_page_1, self->cache));
				pthread_join(thread, &err);
				ASSERT_EQ(NULL, err);
			}
			usrcache_put(self->cache, reg);
			ASSERT_EQ(i % 4 == 0, self->fake.regs - regs) TH_LOG("way %d, get %d", way, i);
			ASSERT_EQ(1, fake_live(&self->fake));
		}
		EXPECT_EQ(2, STAT(device_invalidations));
		EXPECT_EQ(9, STAT(device_hits));
		usrcache_local_close(local);
	}
}

/* The lock is ours meanwhile, so a hit that took it would never return. */
TEST_F_TIMEOUT(cache, device_hit_asks_once_and_takes_no_lock, 20)
{
	long before[GPU_CALLS];

	WITH_GPU();
	for (int i = 0; i < 50; i++) {
		ALLOC(100 * i, 1 + i);
		TOUCH(100 * i, 1, 0);
	}
	memcpy(before, gpu.calls, sizeof(before));
	pthread_mutex_lock(&self->cache->lock);
	for (int i = 0; i < 200; i++)
		TOUCH(100 * (i / 2 % 50), 1, 0);
	pthread_mutex_unlock(&self->cache->lock);
	EXPECT_EQ(200, gpu.calls[GPU_IDENTIFY] - before[GPU_IDENTIFY]);
	EXPECT_EQ(before[GPU_QUERY], gpu.calls[GPU_QUERY]);
}

TEST_F(cache, host_hits_ask_nothing_and_stay_inline)
{
	struct usrcache_local *local;
	long calls;

	WITH_GPU();
	ASSERT_EQ(0, usrcache_local_open(self->cache, &local));
	ALLOC(0, 4);
	TOUCH(0, 1, 0);
	TOUCH(0, 1, 0);
	ASSERT_EQ(0, local_touch(local, AT(10), PAGE, 0));
	TOUCH(1000, 500, 0);

	calls = gpu.calls[GPU_QUERY] + gpu.calls[GPU_IDENTIFY] + local_calls;
	for (int i = 0; i < 10; i++) {
		TOUCH(10, 1, 0);
		TOUCH(1000, 500, 0);
		ASSERT_EQ(0, local_touch(local, AT(10), PAGE, 0));
	}
	EXPECT_EQ(calls, gpu.calls[GPU_QUERY] + gpu.calls[GPU_IDENTIFY] + local_calls);
	usrcache_local_close(local);
}

/* A host hit may stall between finding an entry and looking at it, for any length of time. */
TEST_F(cache, host_entry_reused_for_device_memory_is_checked)
{
	const struct lookup lookup = { .addr = (uintptr_t)AT(0), .len = PAGE };
	const struct usrcache_reg *host, *device;
	struct usrcache_local *local;
	struct entry *counted;

	WITH_GPU();
	ASSERT_EQ(0, usrcache_local_open(self->cache, &local));
	ASSERT_EQ(0, local_touch(local, AT(0), PAGE, 0));
	GET(0, 1, &host);
	usrcache_put_evict(self->cache, host);
	ALLOC(0, 1);
	GET(0, 1, &device);
	ASSERT_EQ(host, device);
	usrcache_put(self->cache, device);
	/* Or the guess below would fail merely for being the entry's first hit. */
	ASSERT_EQ(0, local_touch(local, AT(0), PAGE, 0));

	FREE(0, 1);
	ALLOC(0, 1);
	EXPECT_FALSE(usrc_guess(self->cache, lookup.addr, PAGE, 0, &counted));
	ASSERT_EQ(entry_of(device), counted);
	EXPECT_EQ(NULL, usrc_finish_hit(self->cache, &lookup, counted));
	ASSERT_EQ(0, local_touch(local, AT(0), PAGE, 0));
	EXPECT_EQ(3, self->fake.regs);
	usrcache_local_close(local);
}

static int reallocations;

static int reallocate_in_reg(struct fake *fake, const struct usrcache_request *what)
{
	if (reallocations-- > 0)
		ALLOC(0, 2 + reallocations % 2);
	return 0;
}

TEST_F(cache, reallocation_during_the_registration)
{
	const struct usrcache_reg *reg;

	WITH_GPU();
	ALLOC(0, 8);
	self->fake.on_reg = reallocate_in_reg;
	reallocations = 1;
	GET(1, 1, &reg);
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_EQ(1, fake_live(&self->fake));
	EXPECT_EQ(2 * PAGE, reg->len);
	EXPECT_EQ(2, gpu.calls[GPU_PREPARE]);
	EXPECT_EQ(0, usrcache_check(self->cache, reg));
	usrcache_put_evict(self->cache, reg);

	reallocations = 1000;
	TOUCH(1, 1, 0);
	EXPECT_EQ(1, STAT(device_uncached));
	EXPECT_EQ(0, fake_live(&self->fake));
}

static int allocate_in_reg(struct fake *fake, const struct usrcache_request *what)
{
	ALLOC(0, 4);
	return 0;
}

TEST_F(cache, memory_that_was_free_when_asked_about_is_not_kept_as_host_memory)
{
	WITH_GPU();
	self->fake.on_reg = allocate_in_reg;
	TOUCH(1, 1, 0);
	EXPECT_EQ(0, STAT(entries));
}

TEST_F(cache, span_is_cached_and_every_part_is_checked)
{
	WITH_GPU();
	for (int i = 0; i < 70; i++)
		ALLOC(2 * i, 2);
	TOUCH(1, 138, 0);
	EXPECT_NEWEST(0, 140);
	EXPECT_EQ(70, gpu.calls[GPU_PREPARE]);
	for (int i = 0; i < 70; i++) {
		TOUCH(1, 138, 0);
		TOUCH(3, 16, 0);
		ASSERT_EQ(1 + i, self->fake.regs);
		ALLOC(2 * i, 2);
		/* Even for a request that does not touch the new one. */
		ASSERT_FALSE(CACHED(3, 2, 0));
		TOUCH(1, 138, 0);
		ASSERT_EQ(1, fake_live(&self->fake));
	}
}

TEST_F(cache, request_within_one_part_of_a_span_gets_its_own_entry)
{
	long asked;

	WITH_GPU();
	ALLOC(0, 2);
	ALLOC(2, 2);
	TOUCH(0, 4, 0);
	EXPECT_TRUE(CACHED(2, 1, 0));
	TOUCH(2, 1, 0);
	EXPECT_NEWEST(2, 2);
	TOUCH(0, 4, USRCACHE_REMOTE_READ);
	asked = gpu.calls[GPU_IDENTIFY];
	TOUCH(2, 1, 0);
	EXPECT_EQ(asked + 1, gpu.calls[GPU_IDENTIFY]);
	EXPECT_EQ(2, STAT(device_entries));
}

TEST_F(cache, span_that_cannot_be_recorded_goes_uncached)
{
	WITH_GPU();
	for (int i = 0; i < 16384; i++)
		ALLOC(i, 1);
	TOUCH(0, 16384, 0);
	EXPECT_EQ(1, STAT(device_uncached));
	alloc_fail_nth(1);
	TOUCH(0, 2, 0);
	EXPECT_TRUE(alloc_failed());
	EXPECT_EQ(2, STAT(device_uncached));
	EXPECT_EQ(0, fake_live(&self->fake));
	TOUCH(0, 16383, 0);
	EXPECT_EQ(1, STAT(device_entries));
}

TEST_F(cache, range_of_several_kinds_is_never_kept)
{
	static struct fake_gpu other;
	struct usrcache_attr unused;

	gpu_init(&gpu, &self->attr);
	gpu_init(&other, &unused);
	gpu.list[1] = &other.provider;
	self->attr.nr_providers = 2;
	REMAKE_GPU();
	ALLOC(4, 2);
	gpu_alloc(&other, AT(10), 2 * PAGE, 0);
	ALLOC(12, 2);

	TOUCH(3, 2, 0);
	TOUCH(5, 2, 0);
	TOUCH(3, 4, 0);
	TOUCH(11, 2, 0);
	EXPECT_NEWEST(11, 2);
	EXPECT_EQ(NULL, self->fake.newest->what.provider);
	EXPECT_EQ(4, STAT(uncached));
	EXPECT_EQ(0, fake_live(&self->fake));

	/* Both have given the identity 0. */
	TOUCH(4, 1, 0);
	FREE(4, 2);
	other.last_id = 0;
	gpu_alloc(&other, AT(4), 2 * PAGE, 0);
	EXPECT_FALSE(CACHED(4, 1, 0));
	TOUCH(4, 1, 0);
	EXPECT_EQ(&other, self->fake.newest->what.provider->ctx);
}

TEST_F(cache, address_changes_kind)
{
	WITH_GPU();
	for (int i = 0; i < 3; i++) {
		ALLOC(0, 4);
		TOUCH(1, 1, 0);
		TOUCH(1, 1, 0);
		EXPECT_NEWEST(0, 4);
		FREE(0, 4);
		TOUCH(1, 1, 0);
		TOUCH(1, 1, 0);
		EXPECT_NEWEST(1, 1);
		EXPECT_EQ(1, fake_live(&self->fake));
		usrcache_invalidate(self->cache, AT(0), 4 * PAGE);
	}
	EXPECT_EQ(6, self->fake.regs);
}

TEST_F(cache, monitor_none_keeps_nothing)
{
	self->attr.monitor = USRCACHE_MONITOR_NONE;
	WITH_GPU();
	ALLOC(0, 4);
	TOUCH(1, 1, 0);
	EXPECT_NEWEST(1, 1);
	EXPECT_NE(NULL, self->fake.newest->what.provider);
	EXPECT_EQ(1, gpu.calls[GPU_PREPARE]);
	EXPECT_EQ(1, STAT(device_uncached));
	EXPECT_EQ(0, fake_live(&self->fake));
}

/* With the module or without, since it cannot watch these pages of nowhere. */
TEST_F_TIMEOUT(cache, monitor_auto_needs_no_module_for_device_memory, 20)
{
	self->attr.monitor = USRCACHE_MONITOR_AUTO;
	WITH_GPU();
	ALLOC(0, 4);
	TOUCH(1, 1, 0);
	pthread_mutex_lock(&self->cache->lock);
	TOUCH(1, 1, 0);
	pthread_mutex_unlock(&self->cache->lock);
	EXPECT_EQ(1, self->fake.regs);
	FREE(0, 4);
	TOUCH(1, 1, 0);
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_EQ(0, fake_live(&self->fake));
}

TEST_F(cache, never_cache_allocations)
{
	const struct usrcache_reg *reg;

	WITH_GPU();
	gpu_alloc(&gpu, AT(2), 4 * PAGE, USRCACHE_ALLOCATION_NO_CACHE);
	gpu_alloc(&gpu, AT(10), PAGE, 1ULL << 40);
	ALLOC(0, 2);
	GET(3, 1, &reg);
	EXPECT_NEWEST(3, 1);
	EXPECT_EQ(-ESTALE, usrcache_check(self->cache, reg));
	TOUCH(3, 1, 0);
	usrcache_put(self->cache, reg);
	TOUCH(1, 2, 0);
	TOUCH(10, 1, 0);
	EXPECT_EQ(4, STAT(device_uncached));
	EXPECT_EQ(0, fake_live(&self->fake));
}

TEST_F(cache, lookup_and_private)
{
	struct usrcache_request request = request_for(1, 1, USRCACHE_GET_PRIVATE);
	const struct usrcache_reg *reg;

	WITH_GPU();
	ALLOC(0, 4);
	EXPECT_FALSE(CACHED(1, 1, 0));
	EXPECT_EQ(0, self->fake.calls + gpu.calls[GPU_PREPARE]);
	TOUCH(0, 1, 0);
	EXPECT_TRUE(CACHED(3, 1, 0));

	request.len = 7;
	ASSERT_EQ(0, usrcache_get_ex(self->cache, &request, &reg));
	EXPECT_EQ(7, reg->len);
	EXPECT_NE(NULL, self->fake.newest->what.provider);
	EXPECT_EQ(-ESTALE, usrcache_check(self->cache, reg));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, self->fake.deregs);
	EXPECT_EQ(0, STAT(uncached));

	request = request_for(50, 1, 0);
	request.provider = &gpu.provider;
	ASSERT_EQ(0, usrcache_get_ex(self->cache, &request, &reg));
	EXPECT_EQ(NULL, self->fake.newest->what.provider);
	usrcache_put(self->cache, reg);
}

TEST_F(cache, pieces_are_allocations)
{
	struct usrcache_request request = request_for(1, 9, 0);
	const struct usrcache_reg *regs[8];
	size_t count, covered;

	WITH_GPU();
	ALLOC(0, 4);
	ALLOC(4, 2);
	ALLOC(6, 2);
	for (int round = 0; round < 3; round++) {
		count = 8;
		ASSERT_EQ(0, usrcache_get_pieces(self->cache, &request, regs, &count, &covered));
		ASSERT_EQ(4, count);
		EXPECT_EQ(9 * PAGE, covered);
		EXPECT_EQ(AT(0), regs[0]->addr);
		EXPECT_EQ(AT(8), regs[3]->addr);
		while (count)
			usrcache_put(self->cache, regs[--count]);
		EXPECT_EQ(4 + round, self->fake.regs);
		ALLOC(4, 2);
	}
	request.flags = USRCACHE_GET_LOOKUP;
	count = 8;
	ASSERT_EQ(0, usrcache_get_pieces(self->cache, &request, regs, &count, &covered));
	ASSERT_EQ(1, count);
	EXPECT_EQ(3 * PAGE, covered);
	usrcache_put(self->cache, regs[0]);
}

TEST_F(cache, holder_outlives_the_allocation)
{
	const struct usrcache_reg *held;

	WITH_GPU();
	ALLOC(0, 4);
	GET(0, 1, &held);
	usrcache_hold(self->cache, held);
	EXPECT_EQ(0, usrcache_check(self->cache, held));
	ALLOC(0, 4);
	EXPECT_EQ(-ESTALE, usrcache_check(self->cache, held));
	EXPECT_EQ(-EBUSY, usrcache_destroy(self->cache));
	TOUCH(0, 1, 0);
	usrcache_put(self->cache, held);
	EXPECT_EQ(2, fake_live(&self->fake));
	usrcache_put(self->cache, held);
	EXPECT_EQ(1, fake_live(&self->fake));
	EXPECT_TRUE(CACHED(0, 1, 0));
}

TEST_F(cache, invalidate_evict_and_flush_reach_device_entries)
{
	const struct usrcache_reg *held;
	size_t evicted;
	long asked;

	WITH_GPU();
	for (int i = 0; i < 6; i++) {
		ALLOC(4 * i, 4);
		TOUCH(4 * i, 1, 0);
	}
	asked = gpu.calls[GPU_IDENTIFY] + gpu.calls[GPU_QUERY];
	EXPECT_EQ(0, usrcache_invalidate(self->cache, AT(3), 1));
	EXPECT_EQ(asked, gpu.calls[GPU_IDENTIFY] + gpu.calls[GPU_QUERY]);
	EXPECT_FALSE(CACHED(0, 1, 0));

	EXPECT_EQ(0, usrcache_evict(self->cache, 1, &evicted));
	EXPECT_EQ(1, evicted);
	EXPECT_FALSE(CACHED(4, 1, 0));
	GET(8, 1, &held);
	usrcache_put_evict(self->cache, held);
	EXPECT_EQ(3, fake_live(&self->fake));

	GET(12, 1, &held);
	EXPECT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(1, fake_live(&self->fake));
	EXPECT_EQ(4, STAT(device_evictions));
	EXPECT_EQ(0, usrcache_check(self->cache, held));
	FREE(12, 1);
	EXPECT_EQ(-ESTALE, usrcache_check(self->cache, held));
	usrcache_put(self->cache, held);
	EXPECT_EQ(0, fake_live(&self->fake));
}

TEST_F(cache, destroy_ends_spans_however_they_stand)
{
	const struct usrcache_reg *held;

	self->attr.flags = USRCACHE_RETRY_DEREG;
	WITH_GPU();
	for (int i = 0; i < 6; i++)
		ALLOC(i, 1);
	TOUCH(0, 2, 0);
	self->fake.dereg_error = -EBUSY;
	GET(2, 2, &held);
	EXPECT_EQ(0, usrcache_destroy_ex(self->cache, USRCACHE_DESTROY_FORCE));
	self->cache = NULL;
	EXPECT_EQ(2, self->fake.deregs);
}

TEST_F(cache, rights_are_upgraded_within_one_identity)
{
	WITH_GPU();
	ALLOC(0, 4);
	for (int i = 0; i < 3; i++) {
		TOUCH(0, 1, USRCACHE_REMOTE_READ);
		TOUCH(3, 1, USRCACHE_LOCAL_WRITE);
	}
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_EQ(1, fake_live(&self->fake));
	TOUCH(0, 1, 1 << 20);
	EXPECT_EQ(1 << 20, self->fake.newest->what.access);

	ALLOC(0, 4);
	TOUCH(0, 1, USRCACHE_REMOTE_WRITE);
	EXPECT_EQ(USRCACHE_REMOTE_WRITE | USRCACHE_LOCAL_WRITE, self->fake.newest->what.access);
	EXPECT_EQ(1, fake_live(&self->fake));
}

TEST_F(cache, no_merge_registers_only_the_pages)
{
	self->attr.flags = USRCACHE_NO_MERGE;
	WITH_GPU();
	ALLOC(0, 8);
	TOUCH(2, 2, 0);
	TOUCH(3, 1, 0);
	EXPECT_NEWEST(2, 2);
	EXPECT_EQ(1, self->fake.regs);
}

TEST_F(cache, eager_and_deferred)
{
	const struct usrcache_reg *held;

	self->attr.flags = USRCACHE_EAGER;
	WITH_GPU();
	ALLOC(0, 4);
	GET(0, 1, &held);
	TOUCH(2, 1, 0);
	EXPECT_EQ(1, self->fake.regs);
	usrcache_put(self->cache, held);
	EXPECT_EQ(1, self->fake.deregs);

	self->attr.flags = USRCACHE_DEFER_DEREG;
	REMAKE_GPU();
	GET(0, 1, &held);
	FREE(0, 4);
	EXPECT_EQ(0, usrcache_progress(self->cache));
	usrcache_put(self->cache, held);
	EXPECT_EQ(1, self->fake.deregs);
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(2, self->fake.deregs);
}

TEST_F(cache, child_starts_empty)
{
	const struct usrcache_reg *span;
	int status;
	pid_t pid;

	WITH_GPU();
	ALLOC(0, 2);
	ALLOC(2, 2);
	for (int i = 0; i < 3; i++)
		TOUCH(0, 1, 0);
	GET(0, 4, &span);
	pid = fork();
	if (!pid) {
		bool good = !CACHED(0, 1, 0) && usrcache_check(self->cache, span) == -ESTALE;

		usrcache_put(self->cache, span);
		good = good && !touch(self->cache, AT(0), 1, 0) && CACHED(1, 1, 0) &&
		       STAT(device_hits) == 1 && !usrcache_destroy(self->cache);
		_exit(!(good && self->fake.regs == 3 && self->fake.deregs == 1));
	}
	ASSERT_EQ(pid, waitpid(pid, &status, 0));
	EXPECT_EQ(0, status);
	usrcache_put(self->cache, span);
	EXPECT_TRUE(CACHED(0, 4, 0));
}

static int slab_alloc(void *ctx, size_t *len, size_t align, void **addr)
{
	*addr = AT(0);
	gpu_alloc(&gpu, *addr, *len, 0);
	return 0;
}

static void slab_free(void *ctx, void *addr, size_t len)
{
	if (fake_live(ctx))
		abort();
	gpu_free(&gpu, addr, len);
}

TEST_F(cache, free_list_of_device_memory)
{
	struct usrcache_freelist_attr attr = {
		.size = sizeof(attr),
		.item_size = sizeof(struct usrcache_item),
		.payload_size = 256,
		.caches = &self->cache,
		.n_caches = 1,
		.slab_alloc = slab_alloc,
		.slab_free = slab_free,
		.ctx = &self->fake,
	};
	struct usrcache_freelist *list;
	struct usrcache_item *item;

	WITH_GPU();
	ASSERT_EQ(0, usrcache_freelist_create(&attr, &list));
	item = usrcache_freelist_get(list);
	ASSERT_NE(NULL, item);
	EXPECT_EQ(AT(0), item->regs[0]->addr);
	EXPECT_NE(NULL, self->fake.newest->what.provider);
	EXPECT_EQ(1, gpu.calls[GPU_PREPARE]);
	EXPECT_EQ(0, touch(self->cache, item->payload, 256, 0));
	usrcache_freelist_put(list, item);
	EXPECT_EQ(0, usrcache_freelist_destroy(list));
	EXPECT_EQ(0, gpu.count);
}

TEST_HARNESS_MAIN
