// SPDX-License-Identifier: GPL-2.0-only
/*
 * The anchor is a page that the module maps at the top of each peer's address space. An owner
 * takes the anchor's lock to keep the peer from registering a notifier. Without ASLR the stack
 * is at the top, and then the module must refuse the pairs that could deadlock on its lock.
 */
#include <sched.h>

#include "helpers/harness.h"
#include "helpers/touch.h"
#include "rank.h"

#define LEN (16 * PAGE)

/* Gives 0 if the peer can attach the buffer and then follows its pages, or the attach's error. */
static int try_pair(struct buffer *buffer, struct rank *owner, struct rank *peer)
{
	int err = buffer_attach(buffer, owner, peer);

	if (err)
		return err;
	must(!rank_call(owner, store_one, buffer->owned) && rank_call(peer, load_byte, buffer->view) == 1);
	rank_call(owner, buffer_discard, buffer);
	must(!rank_call(peer, load_byte, buffer->view));
	return 0;
}

static int try_heap(struct rank *owner, struct rank *peer)
{
	return try_pair(buffer_create(owner, LEN), owner, peer);
}

static long map_low(void *arg)
{
	struct buffer *buffer = arg;

	buffer->len = LEN;
	buffer->owned = mmap((void *)(1UL << 32), LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return buffer->owned == MAP_FAILED;
}

/* With large pages the anchor may be far below the stack, and so below the first mappings too. */
static int try_own_heap(struct rank *rank)
{
	struct buffer *buffer;

	if (PAGE == 4096)
		return try_heap(rank, rank);
	buffer = common_alloc(sizeof(*buffer));
	must(!rank_call(rank, map_low, buffer));
	return try_pair(buffer, rank, rank);
}

/* Takes a page of the stack that is too deep for any later call to use. */
static long find_stack_page(void *arg)
{
	struct buffer *buffer = arg;
	volatile char deep[1 << 19];

	for (size_t at = sizeof(deep); at; at -= PAGE)
		deep[at - PAGE] = 0;
	buffer->owned = (char *)(((uintptr_t)deep + PAGE) & ~(PAGE - 1));
	buffer->len = PAGE;
	return 0; /* NOLINT(clang-analyzer-core.StackAddressEscape) */
}

static int try_stack(struct rank *owner, struct rank *peer)
{
	struct buffer *buffer = common_alloc(sizeof(*buffer));

	rank_call(owner, find_stack_page, buffer);
	return try_pair(buffer, owner, peer);
}

FIXTURE(layout) {
	struct rank *rank;
};

FIXTURE_VARIANT(layout) {
	bool aslr;
	int if_related;
};

FIXTURE_VARIANT_ADD(layout, with_aslr) { true, 0 };
FIXTURE_VARIANT_ADD(layout, without_aslr) { false, -EDEADLK };

FIXTURE_SETUP(layout)
{
	if (variant->aslr && read_number("/proc/sys/kernel/randomize_va_space") < 1)
		SKIP(return, "needs ASLR");
	self->rank = rank_exec(variant->aslr);
}

FIXTURE_TEARDOWN(layout)
{
	ranks_end();
}

TEST_F(layout, execed_ranks_attach_anything)
{
	struct rank *other = rank_beside(self->rank, EXECED);

	EXPECT_EQ(0, try_heap(self->rank, other));
	EXPECT_EQ(0, try_stack(self->rank, other));
	EXPECT_EQ(0, try_stack(other, self->rank));
}

TEST_F(layout, forked_ranks_attach_each_other_only_with_aslr)
{
	struct rank *child = rank_beside(self->rank, FORKED), *sibling = rank_beside(self->rank, FORKED);
	struct rank *stranger = rank_beside(self->rank, EXECED);

	EXPECT_EQ(variant->if_related, try_heap(self->rank, child));
	EXPECT_EQ(variant->if_related, try_stack(self->rank, child));
	EXPECT_EQ(variant->if_related, try_heap(child, self->rank));
	EXPECT_EQ(variant->if_related, try_heap(child, sibling));
	/* Only the pair is refused, and neither rank by itself. */
	EXPECT_EQ(0, try_heap(stranger, child));
	EXPECT_EQ(0, try_heap(child, stranger));
}

/* The child must get an anchor of its own. */
TEST_F(layout, peer_forks_after_attaching)
{
	struct rank *owner = rank_beside(self->rank, EXECED), *child;

	ASSERT_EQ(0, try_heap(owner, self->rank));
	child = rank_beside(self->rank, FORKED);
	EXPECT_EQ(0, try_heap(owner, child));
	EXPECT_EQ(variant->if_related, try_heap(self->rank, child));
	EXPECT_EQ(variant->if_related, try_heap(child, self->rank));
}

TEST_F(layout, rank_attaches_its_own_stack_only_with_aslr)
{
	EXPECT_EQ(variant->if_related, try_stack(self->rank, self->rank));
	EXPECT_EQ(0, try_own_heap(self->rank));
	EXPECT_EQ(variant->if_related, try_stack(self->rank, self->rank));
}

/* Without ASLR the anchor is below the stack, and must leave it room. */
TEST_F(layout, stack_grows_after_attaching)
{
	struct rank *other = rank_beside(self->rank, EXECED);

	ASSERT_EQ(0, try_heap(other, self->rank));
	EXPECT_EQ(0, try_stack(self->rank, other));
}

static char *find_anchor(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t addr = 0;
	char line[512];

	must(maps);
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "[usrcache-anchor]"))
			addr = strtoul(line, NULL, 16);
	fclose(maps);
	return (char *)addr;
}

static long anchors_address(void *unused __attribute__((unused)))
{
	return (long)find_anchor();
}

/* A huge page's split above the anchor would otherwise invalidate the rank's own memory below it. */
TEST_F(layout, anchor_below_the_stack_starts_a_page_table)
{
	const long span = (long)(PAGE / sizeof(uint64_t) * PAGE);
	long addr;

	ASSERT_EQ(0, try_own_heap(self->rank));
	addr = rank_call(self->rank, anchors_address, NULL);
	ASSERT_NE(0, addr);
	EXPECT_EQ(variant->aslr, addr % span != 0);
}

/* These give false if the process has no anchor. */
static long unmap_anchor(void *unused __attribute__((unused)))
{
	char *anchor = find_anchor();

	return anchor && !munmap(anchor, PAGE);
}

static long move_anchor(void *unused __attribute__((unused)))
{
	char *anchor = find_anchor(), *to = map_anon(NULL, PAGE);

	return anchor && mremap(anchor, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to;
}

FIXTURE(anchor) {
	struct rank *owner, *peer;
};

FIXTURE_VARIANT(anchor) {
	rank_fn *remove;
	enum relation relation;
	bool aslr;
};

FIXTURE_VARIANT_ADD(anchor, unmapped) { unmap_anchor, EXECED, true };
FIXTURE_VARIANT_ADD(anchor, moved) { move_anchor, EXECED, true };
FIXTURE_VARIANT_ADD(anchor, unmapped_in_a_child) { unmap_anchor, FORKED, true };
FIXTURE_VARIANT_ADD(anchor, moved_by_the_owner_itself) { move_anchor, SELF, true };
FIXTURE_VARIANT_ADD(anchor, unmapped_without_aslr) { unmap_anchor, EXECED, false };

FIXTURE_SETUP(anchor)
{
	self->owner = rank_exec(variant->aslr);
	self->peer = rank_beside(self->owner, variant->relation);
}

FIXTURE_TEARDOWN(anchor)
{
	ranks_end();
}

TEST_F(anchor, old_attachments_end_and_new_ones_work)
{
	struct buffer *buffer = buffer_create(self->owner, LEN);
	char *old;

	ASSERT_EQ(0, try_pair(buffer, self->owner, self->peer));
	old = buffer->view;
	ASSERT_TRUE(rank_call(self->peer, variant->remove, NULL));
	EXPECT_EQ(0, mapped_bytes(self->owner));
	EXPECT_EQ(-SIGBUS, rank_call(self->peer, load_byte, old));
	EXPECT_EQ(-SIGBUS, rank_call(self->peer, store_one, old + LEN - 1));

	EXPECT_EQ(0, try_pair(buffer, self->owner, self->peer));
	EXPECT_EQ(-SIGBUS, rank_call(self->peer, load_byte, old));
}

struct race {
	struct buffer *buffer;
	char *view;		/* the newest attachment */
	long stamp;		/* in every page of the buffer, unless the page has been discarded */
	long loads;		/* that gave no signal */
	bool stop;
};

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)

static int byte_of(long stamp)
{
	return (int)(stamp % 255 + 1);
}

static long keep_replacing(void *arg)
{
	struct race *race = arg;

	for (long stamp = 1; !LOAD(race->stop); stamp++) {
		buffer_discard(race->buffer);
		for (size_t at = 0; at < LEN; at += PAGE)
			race->buffer->owned[at] = (char)byte_of(stamp);
		STORE(race->stamp, stamp);
		sched_yield();
	}
	return 0;
}

/* Gives how many loads saw a page that the owner had given up before the load began. */
static long keep_loading(void *arg)
{
	struct race *race = arg;
	long stale = 0;

	for (size_t at = 0; !LOAD(race->stop); at = (at + PAGE) % LEN) {
		long first = LOAD(race->stamp);
		int byte = try_load(LOAD(race->view) + at);
		long newer = LOAD(race->stamp) + 1 - first;

		must(byte >= 0 || byte == -SIGBUS);
		stale += byte > 0 && (byte - byte_of(first) + 255) % 255 > newer;
		if (byte >= 0)
			__atomic_add_fetch(&race->loads, 1, __ATOMIC_SEQ_CST);
		if (!at)
			sched_yield();
	}
	return stale;
}

TEST_F(anchor, goes_while_the_owner_replaces_pages_and_threads_fault)
{
	struct rank *replacer = rank_beside(self->owner, SELF);
	struct rank *loaders[] = { rank_beside(self->peer, SELF), rank_beside(self->peer, SELF) };
	struct race *race = common_alloc(sizeof(*race));

	race->buffer = buffer_create(self->owner, LEN);
	ASSERT_EQ(0, buffer_attach(race->buffer, self->owner, self->peer));
	race->view = race->buffer->view;
	rank_ask(replacer, keep_replacing, race);
	for (int i = 0; i < 2; i++)
		rank_ask(loaders[i], keep_loading, race);

	for (long round = test_rounds(4); round > 0; round--) {
		long loads = LOAD(race->loads), stamp = LOAD(race->stamp);

		/* More loads than the two that may have begun before the last round ended. */
		ASSERT_TRUE(eventually(LOAD(race->loads) > loads + 2 && LOAD(race->stamp) > stamp));
		ASSERT_TRUE(rank_call(self->peer, variant->remove, NULL));
		ASSERT_EQ(-SIGBUS, rank_call(self->peer, load_byte, race->view));
		ASSERT_EQ(0, mapped_bytes(self->owner));
		ASSERT_EQ(0, buffer_attach(race->buffer, self->owner, self->peer));
		STORE(race->view, race->buffer->view);
	}
	STORE(race->stop, true);
	rank_answer(replacer);
	for (int i = 0; i < 2; i++)
		EXPECT_EQ(0, rank_answer(loaders[i]));
}

TEST_HARNESS_MAIN
