// SPDX-License-Identifier: MIT
/* Merging, more rights, and covering a range piecewise. */
#include "fixture.h"

#define MIB (1UL << 20)
#define REMOTE (USRCACHE_REMOTE_READ | USRCACHE_REMOTE_WRITE | USRCACHE_REMOTE_ATOMIC)

#define EXPECT_NEWEST(first, pages, rights) do {			\
	EXPECT_EQ(AT(first), self->fake.newest->what.addr);		\
	EXPECT_EQ((pages) * PAGE, self->fake.newest->what.len);		\
	EXPECT_EQ(rights, self->fake.newest->what.access);		\
} while (0)

TEST_F(cache, overlapping_entries_merge)
{
	const struct usrcache_reg *held;

	GET(0, 4, &held);
	TOUCH(6, 4, 0);
	TOUCH(10, 1, 0);
	TOUCH(3, 4, 0);
	EXPECT_NEWEST(0, 10, 0);
	EXPECT_EQ(2, STAT(merges));
	EXPECT_EQ(2, STAT(entries));
	EXPECT_EQ(0, usrcache_check(self->cache, held));
	EXPECT_EQ(1, self->fake.deregs);
	usrcache_put(self->cache, held);
	EXPECT_EQ(2, self->fake.deregs);
}

TEST_F(cache, small_request_leaves_a_large_neighbour_alone)
{
	TOUCH(0, 1024, 0);
	TOUCH(1023, 2, 0);
	EXPECT_NEWEST(1023, 2, 0);
	EXPECT_TRUE(CACHED(0, 1024, 0));
}

TEST_F(cache, flag_forbids_merging)
{
	self->attr.flags = USRCACHE_NO_MERGE;
	REMAKE();
	TOUCH(0, 4, 0);
	TOUCH(3, 4, 0);
	EXPECT_NEWEST(3, 4, 0);
}

TEST_F(cache, sliding_window)
{
	const size_t steps = 63 * MIB / 4096 + 1;
	long regs;

	for (size_t i = 0; i < steps; i++) {
		ASSERT_EQ(0, touch(self->cache, AT(0) + i * 4096, MIB, 0));
		ASSERT_GE(4 * MIB, self->fake.newest->what.len);
		ASSERT_GE(AT(0) + i * 4096 + MIB + PAGE - 1,
			  (char *)self->fake.newest->what.addr + self->fake.newest->what.len);
	}
	TH_LOG("registered %.2f times what no cache would, and kept %zu MiB",
	       (double)self->fake.total_bytes / (steps * MIB), self->fake.bytes / MIB);
	EXPECT_GE(3 * steps * MIB, self->fake.total_bytes);
	EXPECT_GE(128 * MIB, self->fake.bytes);

	regs = self->fake.regs;
	for (size_t i = 0; i < steps; i++)
		ASSERT_EQ(0, touch(self->cache, AT(0) + i * 4096, MIB, 0));
	EXPECT_EQ(regs, self->fake.regs);
}

#define HEAP_PAGES 4096

/*
 * Asks for ranges of up to 16 pages in a heap that grows, each overlapping an earlier one.
 * Returns how many had a page that was new, which no policy could have registered before.
 */
static long grow_heap(struct usrcache *cache)
{
	unsigned int seed = 1;
	long first_uses = 1;
	size_t top = 16;

	touch(cache, AT(0), top * PAGE, 0);
	while (top < HEAP_PAGES) {
		size_t pages = top == 16 ? 16 : 2 + rand_r(&seed) % 15;
		size_t first = top == 16 || rand_r(&seed) % 4 == 0 ? top - 1 : rand_r(&seed) % (top - pages);

		touch(cache, AT(first), pages * PAGE, 0);
		first_uses += first + pages > top;
		top = max_size(top, first + pages);
	}
	return first_uses;
}

TEST_F(cache, a_growing_heap_misses_only_on_new_pages)
{
	long first_uses = grow_heap(self->cache);

	EXPECT_EQ(first_uses, self->fake.regs);
	EXPECT_GE(2 * HEAP_PAGES * PAGE, self->fake.bytes);
	for (struct fake_region *region = self->fake.newest; region; region = region->older)
		ASSERT_GE(9 * 16 * PAGE, region->what.len);
	for (size_t first = 0; first + 16 <= HEAP_PAGES; first++)
		ASSERT_TRUE(CACHED(first, 16, 0));
}

/* Makes a large entry at @first, and returns the pages that a miss on its last one registers. */
static size_t miss_beside_large_entry(struct usrcache *cache, struct fake *fake, size_t first)
{
	touch(cache, AT(first), 1024 * PAGE, 0);
	touch(cache, AT(first + 1023), 2 * PAGE, 0);
	return fake->newest->what.len / PAGE;
}

#define SMALL_MISS(first) miss_beside_large_entry(self->cache, &self->fake, first)

TEST_F(cache, the_reach_is_bounded_and_fades)
{
	TOUCH(0, 4096, 0);
	TOUCH(4095, 4096, 0);
	EXPECT_EQ(MIB / PAGE, SMALL_MISS(10000));
	for (size_t i = 0; i < 400; i++)
		TOUCH(20000 + i, 2, 0);
	EXPECT_GE(6, SMALL_MISS(30000));
}

TEST_F(cache, the_reach_pauses_after_a_merge_is_unmapped)
{
	TOUCH(0, 4, 0);
	TOUCH(3, 4, 0);
	/* Unmapping something else changes nothing. */
	TOUCH(100, 1, 0);
	usrcache_invalidate(self->cache, AT(100), 1);
	EXPECT_EQ(12, SMALL_MISS(10000));

	usrcache_invalidate(self->cache, AT(11024), 1);
	EXPECT_EQ(2, SMALL_MISS(20000));
	for (size_t i = 0; i < 32; i++)
		TOUCH(30000 + i, 2, 0);
	EXPECT_LT(2, SMALL_MISS(40000));
}

TEST_F(cache, the_reach_goes_unused_in_a_cache_that_is_half_full)
{
	self->attr.max_bytes = 4000 * PAGE;
	REMAKE();
	TOUCH(0, 4, 0);
	TOUCH(3, 4, 0);
	EXPECT_EQ(12, SMALL_MISS(10000));
	EXPECT_EQ(2, SMALL_MISS(20000));
}

static int refuse_page_0(struct fake *fake, const struct usrcache_request *what)
{
	return what->addr == AT(0) ? fake->reg_error : 0;
}

TEST_F(cache, failed_merge_registers_the_request)
{
	static const int errors[] = { -EFAULT, -ENOMEM };

	TOUCH(0, 4, 0);
	self->fake.on_reg = refuse_page_0;
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		self->fake.reg_error = errors[i];
		TOUCH(3, 4, 0);
		EXPECT_NEWEST(3, 4, 0);
		EXPECT_TRUE(CACHED(0, 4, 0));
		usrcache_invalidate(self->cache, AT(6), 1);
	}
}

static int free_page_0(struct fake *fake, const struct usrcache_request *what)
{
	return usrcache_invalidate(fake->cache, AT(0), 1);
}

TEST_F(cache, merge_drops_a_neighbour_that_dies_meanwhile)
{
	const struct usrcache_reg *reg;

	TOUCH(0, 4, 0);
	self->fake.on_reg = free_page_0;
	GET(3, 4, &reg);
	EXPECT_EQ(AT(3), reg->addr);
	EXPECT_EQ(1, fake_live(&self->fake));
	usrcache_put(self->cache, reg);
}

static int free_page_10000(struct fake *fake, const struct usrcache_request *what)
{
	return what->addr == AT(10000) ? 0 : usrcache_invalidate(fake->cache, AT(10000), 1);
}

/* The page that goes is not among those that the miss borrows, but their entry is gone. */
TEST_F(cache, merge_drops_part_of_a_neighbour_that_dies_meanwhile)
{
	TOUCH(0, 4, 0);
	TOUCH(3, 4, 0);
	self->fake.on_reg = free_page_10000;
	EXPECT_EQ(2, SMALL_MISS(10000));
}

static int cache_a_page_within(struct fake *fake, const struct usrcache_request *what)
{
	fake->on_reg = NULL;
	return touch(fake->cache, (char *)what->addr + PAGE, PAGE, 0);
}

TEST_F(cache, an_entry_that_is_made_during_a_miss_is_displaced)
{
	self->fake.on_reg = cache_a_page_within;
	TOUCH(0, 4, 0);
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_EQ(1, fake_live(&self->fake));
}

TEST_F(cache, alternating_rights_settle)
{
	const unsigned int all = USRCACHE_REMOTE_READ | USRCACHE_REMOTE_WRITE | USRCACHE_LOCAL_WRITE;
	const struct usrcache_reg *held;

	ASSERT_EQ(0, usrcache_get(self->cache, AT(0), PAGE, USRCACHE_REMOTE_READ, &held));
	for (int i = 0; i < 10; i++)
		TOUCH(0, 1, i % 2 ? USRCACHE_REMOTE_READ : USRCACHE_REMOTE_WRITE);
	EXPECT_NEWEST(0, 1, all);
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_EQ(0, self->fake.deregs);
	EXPECT_EQ(USRCACHE_REMOTE_READ, held->access);
	usrcache_put(self->cache, held);
	EXPECT_EQ(1, self->fake.deregs);
}

TEST_F(cache, more_rights_cover_only_the_request)
{
	TOUCH(0, 8, USRCACHE_LOCAL_WRITE);
	TOUCH(2, 2, USRCACHE_REMOTE_READ);
	EXPECT_NEWEST(2, 2, USRCACHE_LOCAL_WRITE | USRCACHE_REMOTE_READ);
	EXPECT_TRUE(CACHED(0, 8, USRCACHE_LOCAL_WRITE));
}

TEST_F(cache, no_page_gets_what_nobody_asked)
{
	enum { PAGES = 200, ASKED = 1 << 30 };
	unsigned int asked[PAGES] = {}, seed = 1;

	for (int i = 0; i < 20000; i++) {
		size_t pages = 1 + rand_r(&seed) % 12, first = rand_r(&seed) % (PAGES - pages);
		unsigned int dice = rand_r(&seed), access = dice & (dice >> 8) & REMOTE;
		const struct usrcache_reg *reg;

		if (i % 3 == 0) {
			usrcache_invalidate(self->cache, AT(first), pages * PAGE);
			memset(asked + first, 0, pages * sizeof(*asked));
			continue;
		}
		for (size_t page = first; page < first + pages; page++)
			asked[page] |= access | ASKED;
		ASSERT_EQ(0, usrcache_get(self->cache, AT(first), pages * PAGE, access, &reg));
		first = ((char *)reg->addr - AT(0)) / PAGE;
		for (size_t page = first; page < first + reg->len / PAGE; page++)
			ASSERT_EQ(0, ((reg->access & REMOTE) | ASKED) & ~asked[page]);
		usrcache_put(self->cache, reg);
	}
	EXPECT_LT(100, STAT(merges));
}

struct pieces {
	int err;
	size_t count, covered;
	const struct usrcache_reg *regs[8];
};

/* From one byte into @first. Puts them again, which leaves cached ones readable. */
static struct pieces cover(struct usrcache *cache, size_t first, size_t pages, size_t room,
			   unsigned int flags)
{
	struct usrcache_request request = {
		sizeof(request), AT(first) + 1, pages * PAGE - 2, 0, flags, NULL, NULL
	};
	struct pieces pieces = { .count = room };

	pieces.err = usrcache_get_pieces(cache, &request, pieces.regs, &pieces.count,
					 &pieces.covered);
	for (size_t i = 0; !pieces.err && i < pieces.count; i++)
		usrcache_put(cache, pieces.regs[i]);
	return pieces;
}

TEST_F(cache, pieces_fill_only_the_gaps)
{
	static const size_t starts[] = { 0, 4, 6, 10, 12 };
	struct pieces pieces;

	TOUCH(4, 2, USRCACHE_REMOTE_READ);
	TOUCH(7, 1, 1 << 20);
	TOUCH(10, 2, 0);
	pieces = cover(self->cache, 0, 16, 8, 0);
	ASSERT_EQ(0, pieces.err);
	ASSERT_EQ(5, pieces.count);
	EXPECT_EQ(16 * PAGE - 2, pieces.covered);
	for (size_t i = 0; i < pieces.count; i++)
		EXPECT_EQ(AT(starts[i]), pieces.regs[i]->addr);
	EXPECT_EQ(6, self->fake.calls);
	EXPECT_EQ(17 * PAGE, self->fake.total_bytes);

	EXPECT_EQ(6 * PAGE - 1, cover(self->cache, 0, 16, 2, 0).covered);
	EXPECT_EQ(16 * PAGE - 1, cover(self->cache, 0, 20, 8, USRCACHE_GET_LOOKUP).covered);
	EXPECT_EQ(-ENOENT, cover(self->cache, 16, 2, 8, USRCACHE_GET_LOOKUP).err);
	EXPECT_EQ(-EINVAL, cover(self->cache, 0, 2, 0, 0).err);
	EXPECT_EQ(6, self->fake.calls);
}

TEST_F(cache, pieces_stop_when_the_device_runs_short)
{
	struct pieces pieces;

	TOUCH(0, 4, 0);
	self->fake.max_bytes = 12 * PAGE;
	pieces = cover(self->cache, 0, 64, 8, 0);
	EXPECT_EQ(0, pieces.err);
	EXPECT_EQ(2, pieces.count);
	EXPECT_EQ(11 * PAGE - 1, pieces.covered);

	self->fake.max_regions = 2;
	EXPECT_EQ(11 * PAGE - 1, cover(self->cache, 0, 64, 8, 0).covered);
	self->fake.max_bytes = 1;
	EXPECT_EQ(-ENOMEM, cover(self->cache, 100, 64, 8, 0).err);
}

TEST_F(cache, pieces_hold_nothing_after_an_error)
{
	TOUCH(0, 4, 0);
	self->fake.reg_error = -EFAULT;
	EXPECT_EQ(-EFAULT, cover(self->cache, 0, 8, 8, 0).err);
	EXPECT_EQ(0, usrcache_evict(self->cache, SIZE_MAX, NULL));
	EXPECT_EQ(0, fake_live(&self->fake));
}

/* Each request has access bits of its own, as the launcher gives those with remote rights. */
TEST_F(cache, a_window_that_slides_by_bytes_leaves_no_pile)
{
	const struct usrcache_reg *held;

	GET(0, 16, &held);
	for (unsigned int i = 1; i <= 2000; i++) {
		ASSERT_EQ(0, touch(self->cache, AT(0) + 64 * i, 16 * PAGE, i << 8));
		ASSERT_GE((1 + 4) * 17 * PAGE, self->fake.bytes);
	}
	usrcache_put(self->cache, held);
	EXPECT_TRUE(CACHED(0, 16, 0));
}

TEST_F(cache, a_window_that_slides_by_pages_leaves_no_pile)
{
	self->attr.flags = USRCACHE_NO_MERGE;
	REMAKE();
	for (int i = 0; i < 500; i++)
		TOUCH(i, 64, 0);
	EXPECT_EQ(16, STAT(entries));

	ASSERT_EQ(0, usrcache_flush(self->cache));
	for (int i = 500; i--;)
		TOUCH(i, 64, 0);
	EXPECT_GE(16 * (500 + 64) * PAGE, self->fake.bytes);
}

TEST_F(cache, a_window_that_slides_registers_at_most_twice_its_pages)
{
	for (int pass = 0; pass < 2; pass++)
		for (int i = 0; i < 500; i++)
			TOUCH(i, 16, 0);
	/* The second pass only hits. */
	EXPECT_EQ(500, self->fake.regs);
	EXPECT_GE(2 * 500 * 16 * PAGE, self->fake.total_bytes);
}

TEST_F(cache, small_entries_do_not_pile_up_on_a_large_one_or_evict_it)
{
	TOUCH(0, 1000, 0);
	for (unsigned int i = 1; i <= 100; i++)
		TOUCH(10, 1, i << 8);
	EXPECT_EQ(16, STAT(entries));
	EXPECT_TRUE(CACHED(0, 1000, 0));
}

TEST_HARNESS_MAIN
