// SPDX-License-Identifier: MIT
/* Free lists on one thread: layout, growth, trimming, and the caller's allocator. */
#include <sys/mman.h>

#include "freelist_rig.h"

static bool is_filled(const void *bytes, int value, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (((const unsigned char *)bytes)[i] != (unsigned char)value)
			return false;
	return true;
}

TEST(defaults_give_bare_items)
{
	struct usrcache_freelist_attr attr = { .size = sizeof(attr) };
	struct usrcache_freelist *list;
	struct usrcache_item *item;

	ASSERT_EQ(0, usrcache_freelist_create(&attr, &list));
	item = usrcache_freelist_get(list);
	ASSERT_NE(NULL, item);
	EXPECT_EQ(0, (uintptr_t)item % 64);
	EXPECT_EQ(NULL, item->payload);
	EXPECT_EQ(NULL, item->regs);
	usrcache_freelist_put(list, item);
	EXPECT_EQ(0, usrcache_freelist_destroy(list));
}

TEST(items_are_aligned_apart_and_never_written)
{
	static const struct {
		size_t item_size, item_align, payload_size, payload_align;
	} shapes[] = {
		{ 51, 1, 1, 1 }, { 72, 8, 100, 4 }, { 200, 128, 4097, 512 },
		{ 64, 1 << 16, 24, 1 << 17 }, { 9000, 0, 3000, 0 },
	};
	struct usrcache_item *items[40];
	struct rig rig;

	for (size_t s = 0; s < ARRAY_SIZE(shapes); s++) {
		size_t tail = shapes[s].item_size - sizeof(struct message);

		rig_init(&rig, 3, 7, 40);
		rig.attr.item_size = shapes[s].item_size;
		rig.attr.item_align = shapes[s].item_align;
		rig.attr.payload_size = shapes[s].payload_size;
		rig.attr.payload_align = shapes[s].payload_align;
		ASSERT_EQ(0, rig_create(&rig));
		ASSERT_EQ(40, get_each(&rig, items, 40));
		for (int i = 0; i < 40; i++) {
			EXPECT_EQ(0, (uintptr_t)items[i] % (shapes[s].item_align ?: 64));
			EXPECT_EQ(0, (uintptr_t)items[i]->payload % (shapes[s].payload_align ?: 64));
			message_of(items[i])->uses = i + 1;
			memset(message_of(items[i]) + 1, i + 1, tail);
			memset(items[i]->payload, i + 1, shapes[s].payload_size);
		}
		put_each(&rig, items, 40);
		ASSERT_EQ(40, get_each(&rig, items, 40));
		EXPECT_TRUE(all_differ(items, 40));
		for (int i = 0; i < 40; i++) {
			int mark = message_of(items[i])->uses;

			EXPECT_NE(0, mark);
			EXPECT_TRUE(is_filled(message_of(items[i]) + 1, mark, tail));
			EXPECT_TRUE(is_filled(items[i]->payload, mark, shapes[s].payload_size));
		}
		put_each(&rig, items, 40);
		EXPECT_EQ(0, rig_end(&rig));
	}
}

TEST(slabs_are_whole_pages_filled_up_to_max)
{
	struct usrcache_item *items[21];
	struct rig rig;

	rig_init(&rig, 1, 1, 20);
	rig.attr.payload_size = PAGE / 8;
	ASSERT_EQ(0, rig_create(&rig));
	EXPECT_EQ(8, rig_stats(&rig).items);
	ASSERT_EQ(20, get_each(&rig, items, 21));
	EXPECT_EQ(3, rig_stats(&rig).slabs);
	EXPECT_EQ(3 * PAGE, rig_stats(&rig).payload_bytes);
	for (int i = 0; i < 20; i++) {
		EXPECT_EQ((uintptr_t)items[i]->payload & -PAGE, (uintptr_t)items[i]->regs[0]->addr);
		EXPECT_EQ(PAGE, items[i]->regs[0]->len);
	}
	put_each(&rig, items, 20);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(each_adapter_registers_a_slab_once_and_for_good)
{
	const unsigned int access = USRCACHE_REMOTE_READ | 1 << 20;
	struct usrcache *caches[ADAPTERS];
	struct usrcache_item *item;
	struct rig rig;

	rig_init(&rig, 4, 4, 0);
	rig.attr.access = access;
	rig.attr.caches = memcpy(caches, rig.caches, sizeof(caches));
	ASSERT_EQ(0, rig_create(&rig));
	memset(caches, 0, sizeof(caches));
	item = usrcache_freelist_get(rig.list);

	for (int i = 0; i < ADAPTERS; i++) {
		const struct fake_region *region = rig.fakes[i].newest;

		EXPECT_EQ(region, item->regs[i]->handle);
		EXPECT_EQ(access, region->what.access);
		EXPECT_EQ(4 * PAGE, region->what.len);
		EXPECT_FALSE(is_cached(rig.caches[i], item->payload, 1, access));
		usrcache_invalidate(rig.caches[i], item->payload, PAGE);
		usrcache_evict(rig.caches[i], SIZE_MAX, NULL);
		usrcache_flush(rig.caches[i]);
		EXPECT_EQ(-EBUSY, usrcache_destroy(rig.caches[i]));
		EXPECT_EQ(1, rig.fakes[i].regs);
		EXPECT_EQ(0, rig.fakes[i].deregs);
	}
	usrcache_freelist_put(rig.list, item);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(no_payload_means_no_registration)
{
	struct rig rig;

	rig_init(&rig, 5, 0, 0);
	rig.attr.payload_size = 0;
	ASSERT_EQ(0, rig_create(&rig));
	EXPECT_EQ(5, rig.constructed);
	EXPECT_EQ(0, rig.fakes[0].calls);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(grows_in_steps_to_a_hard_maximum)
{
	static const size_t sizes[] = { 2, 2, 5, 5, 5, 8, 8, 8, 9 };
	struct usrcache_freelist_stats stats;
	struct usrcache_item *items[9];
	struct rig rig;

	rig_start(&rig, 2, 3, 9);
	EXPECT_EQ(2, rig.constructed);
	for (int i = 0; i < 9; i++) {
		ASSERT_EQ(1, get_each(&rig, &items[i], 1));
		EXPECT_EQ(sizes[i], rig_stats(&rig).items);
		EXPECT_EQ(i + 1, rig_stats(&rig).in_use);
	}
	EXPECT_EQ(NULL, usrcache_freelist_get(rig.list));
	EXPECT_EQ(EAGAIN, errno);
	EXPECT_TRUE(error_says("max of 9"));
	usrcache_freelist_put(rig.list, items[4]);
	EXPECT_EQ(items[4], usrcache_freelist_get(rig.list));

	put_each(&rig, items, 9);
	stats = rig_stats(&rig);
	EXPECT_EQ(0, stats.in_use);
	EXPECT_EQ(4, stats.grows);
	EXPECT_EQ(1, stats.get_failures);
	EXPECT_EQ(0, stats.grow_failures + stats.reclaims + stats.waits);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(reserve_counts_items_in_use_and_never_shrinks)
{
	struct usrcache_item *item;
	struct rig rig;

	rig_start(&rig, 0, 2, 2000);
	EXPECT_EQ(0, rig_stats(&rig).slabs);
	item = usrcache_freelist_get(rig.list);
	EXPECT_EQ(0, usrcache_freelist_reserve(rig.list, 1500));
	EXPECT_EQ(0, usrcache_freelist_reserve(rig.list, 3));
	EXPECT_EQ(-EINVAL, usrcache_freelist_reserve(rig.list, 2001));
	EXPECT_EQ(1500, rig_stats(&rig).items);
	EXPECT_EQ(2, rig.fakes[0].regs);
	usrcache_freelist_put(rig.list, item);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(bulk_get_is_all_or_none)
{
	struct usrcache_item *items[601] = {};
	struct rig rig;

	rig_start(&rig, 0, 4, 600);
	for (size_t count = 0; count <= 300; count++) {
		ASSERT_EQ(0, usrcache_freelist_get_bulk(rig.list, items, count));
		ASSERT_EQ(count, rig_stats(&rig).in_use);
		ASSERT_TRUE(all_differ(items, count));
		/* With a NULL at the end. */
		ASSERT_EQ(0, usrcache_freelist_put_bulk(rig.list, items, count + 1));
		ASSERT_EQ(0, rig_stats(&rig).in_use);
	}
	EXPECT_EQ(-EINVAL, usrcache_freelist_get_bulk(rig.list, items, 601));
	ASSERT_EQ(0, usrcache_freelist_get_bulk(rig.list, items, 598));
	EXPECT_EQ(-EAGAIN, usrcache_freelist_get_bulk(rig.list, items + 598, 3));
	EXPECT_EQ(NULL, items[598]);
	ASSERT_EQ(0, usrcache_freelist_get_bulk(rig.list, items + 598, 2));
	EXPECT_TRUE(all_differ(items, 600));
	EXPECT_EQ(0, usrcache_freelist_put_bulk(rig.list, items, 600));
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(trim_frees_idle_slabs_only)
{
	struct usrcache_item *items[16], *held;
	void *gone;
	size_t freed;
	struct rig rig;

	rig_start(&rig, 0, 4, 16);
	ASSERT_EQ(16, get_each(&rig, items, 16));
	held = items[5];
	items[5] = NULL;
	gone = items[0]->payload;
	ASSERT_EQ(0, touch(rig.caches[0], gone, 1, 0));
	put_each(&rig, items, 16);

	EXPECT_EQ(0, usrcache_freelist_trim(rig.list, 9, &freed));
	EXPECT_EQ(4, freed);
	EXPECT_EQ(0, usrcache_freelist_trim(rig.list, 0, &freed));
	EXPECT_EQ(8, freed);
	EXPECT_EQ(12, rig.destructed);
	EXPECT_EQ(1, fake_live(&rig.fakes[0]));
	EXPECT_EQ(1, fake_live(&rig.fakes[1]));
	EXPECT_FALSE(is_cached(rig.caches[0], gone, 1, 0));
	EXPECT_EQ(-1, msync(gone, PAGE, MS_ASYNC));
	EXPECT_EQ(3, rig_stats(&rig).trims);
	EXPECT_EQ(1, rig_stats(&rig).slabs);
	EXPECT_EQ(4 * PAGE, rig_stats(&rig).payload_bytes);
	EXPECT_EQ(16, rig_stats(&rig).peak_items);
	must_be_registered(&rig, held);

	ASSERT_EQ(15, get_each(&rig, items, 16));
	items[15] = held;
	EXPECT_TRUE(all_differ(items, 16));
	put_each(&rig, items, 16);
	EXPECT_EQ(0, usrcache_freelist_trim(rig.list, 0, NULL));
	EXPECT_EQ(0, rig_stats(&rig).items);
	EXPECT_EQ(0, rig_end(&rig));
}

/* Memory that faults if touched, as a device's may. */
static struct arena {
	size_t extra, skew, len;
	char *addr;
	int error, live;
} arena;

static int arena_alloc(void *ctx, size_t *len, size_t align, void **addr)
{
	must(align == PAGE && *len % PAGE == 0);
	if (arena.error)
		return arena.error;
	*len += arena.extra;
	arena.len = *len;
	arena.addr = mmap(NULL, *len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*addr = arena.addr + arena.skew;
	arena.live++;
	return 0;
}

static void arena_free(void *ctx, void *addr, size_t len)
{
	struct rig *rig = ctx;

	must(addr == arena.addr + arena.skew && len == arena.len);
	must(!fake_live(&rig->fakes[0]) && !fake_live(&rig->fakes[1]));
	munmap(arena.addr, len);
	arena.live--;
}

static void arena_start(struct rig *rig)
{
	rig_init(rig, 0, 2, 0);
	rig->attr.slab_alloc = arena_alloc;
	rig->attr.slab_free = arena_free;
	must(!rig_create(rig));
}

TEST(fills_what_the_callers_allocator_gives)
{
	struct usrcache_item *items[10];
	struct rig rig;

	arena.extra = 8 * PAGE;
	arena_start(&rig);
	ASSERT_EQ(10, get_each(&rig, items, 10));
	EXPECT_EQ(1, arena.live);
	EXPECT_EQ(arena.addr, items[0]->payload);
	EXPECT_EQ(10 * PAGE, items[9]->regs[1]->len);
	put_each(&rig, items, 10);
	EXPECT_EQ(0, rig_end(&rig));
	EXPECT_EQ(0, arena.live);
}

TEST(refuses_bad_memory_from_the_callers_allocator)
{
	const struct arena faults[] = {
		{ .skew = 64 }, { .extra = 1 }, { .extra = -PAGE }, { .error = -EAGAIN },
	};
	struct rig rig;

	arena_start(&rig);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		arena = faults[i];
		EXPECT_EQ(NULL, usrcache_freelist_get(rig.list));
		EXPECT_EQ(arena.error ? ENOMEM : EINVAL, errno);
		EXPECT_TRUE(error_says("slab_alloc"));
		EXPECT_EQ(0, arena.live);
	}
	EXPECT_EQ(0, rig_end(&rig));
}

static int call_back_in(struct rig *rig)
{
	struct usrcache_item *item;

	must(!usrcache_freelist_get(rig->list) && errno == EDEADLK);
	must(usrcache_freelist_get_wait(rig->list, -1, NULL, NULL, &item) == -EDEADLK);
	must(usrcache_freelist_reserve(rig->list, 9) == -EDEADLK);
	must(usrcache_freelist_trim(rig->list, 0, NULL) == -EDEADLK);
	must(usrcache_freelist_destroy(rig->list) == -EBUSY);
	must(rig_stats(rig).items == 0);
	return 0;
}

TEST(a_callback_cannot_deadlock_its_list)
{
	struct rig rig;

	rig_start(&rig, 0, 2, 0);
	rig.on_construct = call_back_in;
	EXPECT_EQ(0, usrcache_freelist_reserve(rig.list, 2));
	EXPECT_EQ(2, rig.constructed);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST_HARNESS_MAIN
