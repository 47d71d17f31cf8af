// SPDX-License-Identifier: GPL-2.0-only
/*
 * Watches of several 2 MiB blocks, over pages of every size. A grant copies from the pages that a
 * watch has pinned, so the bytes show whether those are the pages that the process has mapped.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "helpers/harness.h"
#include "helpers/memory.h"

#define BLOCK (2UL << 20)
#define MAPPED (4 * BLOCK)
/* With larger pages than 4 KiB, all of that lies in one transparent huge page. */
#define THP_MAPPED ((MAPPED + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE)
/* The watch begins and ends inside a block, and has two whole ones between. */
#define SKIPPED (BLOCK - 3 * PAGE)
#define LEN (2 * BLOCK + 8 * PAGE)
/* Offsets in the watch of a page well inside each whole block. */
#define EARLY (3 * PAGE + BLOCK / 2)
#define LATE (EARLY + BLOCK + PAGE)

#define THP "/sys/kernel/mm/transparent_hugepage/"
#define MEDIUM_THP THP "hugepages-256kB/enabled"

enum pages { SMALL_PAGES, MEDIUM_PAGES, HUGE_PAGES, HUGETLB };

FIXTURE(large) {
	int fd;
	char *mapping, *buffer, *copy;
	uint64_t id;
	size_t unit;		/* the least that can be replaced */
};

FIXTURE_VARIANT(large) {
	enum pages pages;
	int sharing;
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(large, small) { SMALL_PAGES, MAP_PRIVATE, USRCACHE_WATCH_WRITE };
FIXTURE_VARIANT_ADD(large, medium) { MEDIUM_PAGES, MAP_PRIVATE, USRCACHE_WATCH_WRITE };
FIXTURE_VARIANT_ADD(large, thp) { HUGE_PAGES, MAP_PRIVATE, USRCACHE_WATCH_WRITE };
FIXTURE_VARIANT_ADD(large, thp_for_reading) { HUGE_PAGES, MAP_PRIVATE, 0 };
FIXTURE_VARIANT_ADD(large, shmem_thp) { HUGE_PAGES, MAP_SHARED, USRCACHE_WATCH_WRITE };
FIXTURE_VARIANT_ADD(large, hugetlb) { HUGETLB, MAP_PRIVATE, USRCACHE_WATCH_WRITE };
FIXTURE_VARIANT_ADD(large, shared_hugetlb) { HUGETLB, MAP_SHARED, 0 };

static bool has_huge_pages(void)
{
	return read_field("/proc/self/smaps_rollup", "AnonHugePages:") > 0 ||
	       read_field("/proc/self/smaps_rollup", "ShmemPmdMapped:") > 0;
}

/* Fills the mapping with folios of 256 KiB, and leaves the node's setting as it was. */
static bool fault_medium_pages(char *mapping)
{
	char setting[64] = "";
	int fd = open(MEDIUM_THP, O_RDWR | O_CLOEXEC);
	bool is_off = fd >= 0 && read(fd, setting, sizeof(setting) - 1) > 0 && strstr(setting, "[never]");

	close(fd);
	if (!is_off || !write_text(MEDIUM_THP, "madvise"))
		return false;
	/* No block may be wholly in one area, or it would get a huge page. */
	for (size_t at = 0; at < MAPPED; at += BLOCK / 2) {
		must(!madvise(mapping + at, BLOCK / 2, MADV_HUGEPAGE));
		fill(mapping + at, BLOCK / 2, 1);
		must(!madvise(mapping + at, BLOCK / 2, MADV_NOHUGEPAGE));
	}
	return write_text(MEDIUM_THP, "never");
}

static bool map_memory(char *at, enum pages pages, int sharing)
{
	int flags = MAP_FIXED | MAP_ANONYMOUS | sharing | (pages == HUGETLB ? MAP_HUGETLB : 0);
	size_t len = pages == HUGE_PAGES ? THP_MAPPED : MAPPED;

	if (mmap(at, len, PROT_READ | PROT_WRITE, flags, -1, 0) != at)
		return false;
	if (pages == MEDIUM_PAGES)
		return fault_medium_pages(at);
	madvise(at, len, pages == HUGE_PAGES ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	fill(at, MAPPED, 1);
	return pages != HUGE_PAGES || has_huge_pages();
}

FIXTURE_SETUP(large)
{
	int tries = variant->pages == HUGE_PAGES ? 10 : 1;

	if (variant->pages == HUGETLB && HUGE_PAGE != BLOCK)
		SKIP(return, "needs huge pages of 2 MiB");
	self->copy = map_anon(NULL, LEN);
	self->mapping = align_up(map_anon(NULL, THP_MAPPED + HUGE_PAGE), HUGE_PAGE);
	/* A fault may fall back on small pages, even where huge ones are on. */
	while (!map_memory(self->mapping, variant->pages, variant->sharing))
		if (!--tries)
			SKIP(return, "needs %s", variant->pages == MEDIUM_PAGES ?
			     "root, and folios of 256 KiB" : "huge pages");
	self->buffer = self->mapping + SKIPPED;
	self->unit = variant->pages == HUGETLB ? BLOCK : PAGE;
	self->fd = dev_open();
	fill(self->mapping, MAPPED, 2);
}

FIXTURE_TEARDOWN(large)
{
}

#define WATCH(id) ASSERT_EQ(0, dev_watch(self->fd, self->buffer, LEN, variant->flags, id))
#define EXPECT_SAME_BYTES(id) EXPECT_TRUE(has_same_bytes(self, id))

static int grant(FIXTURE_DATA(large) *self, uint64_t id, uint32_t rights, struct usrcache_grant_token *token)
{
	struct usrcache_ioc_grant arg = {
		.size = sizeof(arg), .rights = rights, .id = id, .addr = (uintptr_t)self->buffer, .len = LEN
	};
	int err = dev_call(self->fd, USRCACHE_IOC_GRANT, &arg);

	*token = arg.out_token;
	return err;
}

static int copy(FIXTURE_DATA(large) *self, uint64_t id, size_t offset, bool write)
{
	struct usrcache_ioc_copy arg = {
		.size = sizeof(arg), .flags = write ? USRCACHE_COPY_WRITE : 0,
		.offset = offset, .addr = (uintptr_t)self->copy + offset, .len = LEN - offset,
	};

	return grant(self, id, write ? USRCACHE_GRANT_WRITE : USRCACHE_GRANT_READ, &arg.token) ?:
	       dev_call(self->fd, USRCACHE_IOC_COPY, &arg);
}

/* Writes new bytes to every page, and looks for them in the watch's pins. */
static bool has_same_bytes(FIXTURE_DATA(large) *self, uint64_t id)
{
	static uint64_t seed = 100;

	fill(self->buffer, LEN, ++seed);
	return !copy(self, id, 100, false) && !memcmp(self->copy + 100, self->buffer + 100, LEN - 100);
}

/* Gives the process another page at this offset in the watch, without unmapping if it can. */
static void replace(FIXTURE_DATA(large) *self, int sharing, size_t offset)
{
	char *at = (char *)((uintptr_t)(self->buffer + offset) & -self->unit);

	/* A hole in a pinned folio of shmem only zeroes the bytes. */
	if (sharing == MAP_SHARED || madvise(at, self->unit, MADV_DONTNEED))
		map_anon(at, self->unit);
}

TEST_F(large, every_page_can_be_copied_and_mapped)
{
	struct usrcache_ioc_map map = { .size = sizeof(map) };

	WATCH(&self->id);
	EXPECT_SAME_BYTES(self->id);
	if (variant->flags) {
		fill(self->copy, LEN, 3);
		ASSERT_EQ(0, copy(self, self->id, 0, true));
		EXPECT_EQ(0, memcmp(self->copy, self->buffer, LEN));
	}
	ASSERT_EQ(0, grant(self, self->id, USRCACHE_GRANT_READ | USRCACHE_GRANT_MAP, &map.token));
	ASSERT_EQ(0, dev_call(self->fd, USRCACHE_IOC_MAP, &map));
	EXPECT_EQ(0, memcmp((void *)(uintptr_t)map.out_addr, self->buffer, LEN));
}

TEST_F(large, a_page_that_was_replaced_before)
{
	replace(self, variant->sharing, EARLY);
	WATCH(&self->id);
	EXPECT_SAME_BYTES(self->id);
	EXPECT_EQ(0, dev_drain(self->fd));
}

TEST_F(large, pages_that_a_child_shared_before)
{
	int ends[2];
	pid_t child;

	must(!pipe(ends));
	child = fork();
	if (!child)
		_exit(read(ends[0], self->copy, 1) != 1);
	self->buffer[EARLY] = 1;
	WATCH(&self->id);
	EXPECT_SAME_BYTES(self->id);
	EXPECT_EQ(0, dev_drain(self->fd));
	must(write(ends[1], "", 1) == 1 && !wait_for(child));
}

/* One pin on a huge page has to keep all of it the parent's. */
TEST_F(large, a_fork_leaves_no_page_stale)
{
	WATCH(&self->id);
	must(!in_child(usleep(1000)));
	fill(self->buffer, LEN, 4);
	EXPECT_TRUE(dev_drain(self->fd) ? cow_can_take_pinned_pages() : has_same_bytes(self, self->id));
}

TEST_F(large, any_page_that_is_replaced_ends_it)
{
	const size_t offsets[] = { 0, 2 * PAGE, 3 * PAGE, EARLY, 3 * PAGE + BLOCK - PAGE, LATE, LEN - PAGE };

	for (size_t i = 0; i < sizeof(offsets) / sizeof(*offsets); i++) {
		must(map_memory(self->mapping, variant->pages, variant->sharing) || variant->pages == HUGE_PAGES);
		WATCH(&self->id);
		replace(self, variant->sharing, offsets[i]);
		EXPECT_EQ(1, dev_drain(self->fd)) TH_LOG("at offset %zu", offsets[i]);
	}
}

TEST_F(large, a_kept_watch_does_not_delay_the_pool_of_huge_pages)
{
	ASSERT_EQ(0, dev_watch(self->fd, self->buffer, LEN, variant->flags | USRCACHE_WATCH_KEEP, &self->id));
	replace(self, variant->sharing, EARLY);
	ASSERT_EQ(1, dev_drain(self->fd));
	if (variant->pages != HUGETLB)
		ASSERT_EQ(0, dev_unwatch(self->fd, self->id));
	EXPECT_EQ(0, dev_info(self->fd, "pinned_bytes"));
}

TEST_F(large, a_hole_is_refused_with_nothing_pinned)
{
	must(!munmap(self->mapping + 3 * BLOCK - self->unit, self->unit));
	EXPECT_EQ(-EFAULT, dev_watch(self->fd, self->buffer, LEN, variant->flags, NULL));
	EXPECT_EQ(0, dev_info(self->fd, "pinned_bytes"));
}

/* Splits the entry of a huge page, as a new area inside it does. The module hears of that. */
static void split(FIXTURE_DATA(large) *self, size_t offset)
{
	if (self->unit == PAGE)
		must(!madvise(self->buffer + offset, PAGE, MADV_DONTDUMP));
}

TEST_F(large, a_split_is_harmless_and_hides_no_change_elsewhere)
{
	WATCH(&self->id);
	split(self, EARLY);
	ASSERT_EQ(0, dev_drain(self->fd));
	EXPECT_SAME_BYTES(self->id);

	split(self, LATE);
	replace(self, variant->sharing, EARLY + PAGE);
	EXPECT_EQ(1, dev_drain(self->fd));
}

/* MADV_FREE is an event only in private memory that is not hugetlb. It leaves a pinned page alone. */
TEST_F(large, a_change_between_two_harmless_events_is_found)
{
	WATCH(&self->id);
	for (int changes = 0; changes < 2; changes++) {
		madvise(self->buffer, PAGE, MADV_FREE);
		if (changes)
			replace(self, variant->sharing, LATE);
		madvise(self->buffer + LEN - PAGE, PAGE, MADV_FREE);
		EXPECT_EQ(changes, dev_drain(self->fd));
	}
}

TEST_F(large, a_second_watch_outlives_the_first)
{
	uint64_t second;

	if (!may_pin(2 * LEN))
		SKIP(return, "needs root, or a higher memlock limit");
	WATCH(&self->id);
	WATCH(&second);
	ASSERT_EQ(0, dev_unwatch(self->fd, self->id));
	/* Only the second watch keeps these from moving the pages. */
	madvise(self->mapping, MAPPED, MADV_PAGEOUT);
	fill(self->buffer, LEN, 5);
	if (!cow_takes_pinned_pages()) {
		ASSERT_EQ(0, dev_drain(self->fd));
		EXPECT_SAME_BYTES(second);
	}
	replace(self, variant->sharing, LATE);
	EXPECT_EQ(1, dev_drain(self->fd));
}

/* The first watch has not been compared yet, or is dead and unread. */
TEST_F(large, a_second_watch_never_gets_stale_pins)
{
	uint64_t second;

	if (!may_pin(2 * LEN))
		SKIP(return, "needs root, or a higher memlock limit");
	WATCH(&self->id);
	replace(self, variant->sharing, EARLY);
	WATCH(&second);
	EXPECT_SAME_BYTES(second);
	EXPECT_EQ(1, dev_drain(self->fd));
}

TEST_F(large, a_second_watch_needs_the_protection_itself)
{
	if (!may_pin(2 * LEN))
		SKIP(return, "needs root, or a higher memlock limit");
	WATCH(&self->id);
	must(!mprotect(self->mapping + 2 * BLOCK, self->unit, PROT_NONE));
	dev_drain(self->fd);
	EXPECT_EQ(-EACCES, dev_watch(self->fd, self->buffer, LEN, variant->flags, NULL));
}

TEST_HARNESS_MAIN
