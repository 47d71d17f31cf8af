// SPDX-License-Identifier: GPL-2.0-only
/*
 * An owner that takes pages from a peer calls the peer's MMU notifiers from inside its own. These
 * tests give the peer a notifier like nvidia-uvm's. That driver has a block for each aligned
 * 2 MiB, whatever is mapped there, and its callback takes the block's lock and allocates memory.
 */
#include "cgroup.h"
#include "driver/calls.h"
#include "helpers/harness.h"

#define BLOCK_SIZE (2UL << 20)
#define LEN (4 * PAGE)

static uintptr_t block_of(const void *addr)
{
	return (uintptr_t)addr & ~(BLOCK_SIZE - 1);
}

static void add_block(struct rank *rank, struct notifier *block, const void *addr)
{
	block->range = (struct other_notifier){ block_of(addr), BLOCK_SIZE, true };
	rank_call(rank, notifier_register, block);
}

static long read_view(void *arg)
{
	struct buffer *buffer = arg;

	for (size_t at = 0; at < buffer->len; at += PAGE)
		must(buffer->view[at] == 1);
	return 0;
}

static long page_out(void *arg)
{
	struct buffer *buffer = arg;

	must(!madvise(buffer->owned, buffer->len, MADV_PAGEOUT));
	return 0;
}

static void fill_and_read(struct buffer *buffer, struct rank *owner, struct rank *peer)
{
	/* Reclaim passes over a page that waits in another processor's batch for the LRU list. */
	keep_to_this_processor(rank_tid(owner));
	rank_call(owner, buffer_write_owned, buffer);
	rank_call(peer, read_view, buffer);
}

static struct buffer *buffer_in_use(struct rank *owner, struct rank *peer, size_t len)
{
	struct buffer *buffer = buffer_create(owner, len);

	must(!buffer_attach(buffer, owner, peer));
	fill_and_read(buffer, owner, peer);
	return buffer;
}

FIXTURE(gpu_driver) {
	struct rank *owner, *peer;
	struct notifier *owners_block, *peers_block;
};

FIXTURE_VARIANT(gpu_driver) {
	enum relation relation;
};

FIXTURE_VARIANT_ADD(gpu_driver, execed) { EXECED };
FIXTURE_VARIANT_ADD(gpu_driver, forked) { FORKED };
FIXTURE_VARIANT_ADD(gpu_driver, self) { SELF };

FIXTURE_SETUP(gpu_driver)
{
	if (!has_other_driver())
		SKIP(return, NEEDS_OTHER_DRIVER);
	self->owners_block = notifier_open();
	self->peers_block = notifier_open();
	self->owner = rank_exec(true);
	self->peer = rank_beside(self->owner, variant->relation);
}

FIXTURE_TEARDOWN(gpu_driver)
{
	ranks_end();
	cgroup_remove();
}

/* Reclaim from the callback would unmap more of the owner's pages, and so call it again. */
TEST_F(gpu_driver, callback_allocates_when_memory_is_scarce)
{
	struct notifier *block = self->peers_block;
	struct buffer *small, *large;

	if (!cgroup_enter(self->owner))
		SKIP(return, NEEDS_CGROUP);
	small = buffer_in_use(self->owner, self->peer, LEN);
	large = buffer_in_use(self->owner, self->peer, BLOCK_SIZE);
	add_block(self->peer, block, small->view);

	/* First with memory to spare, since the deadlock itself would hang the node. */
	rank_call(self->owner, buffer_discard, small);
	ASSERT_LT(0, notifier_counts(block).calls);
	ASSERT_EQ(0, notifier_counts(block).could_reclaim);

	fill_and_read(small, self->owner, self->peer);
	cgroup_set(CGROUP "/memory.max", read_number(CGROUP "/memory.current") + BLOCK_SIZE / 4);
	must(!ioctl(block->fd, OTHER_ALLOCATE, BLOCK_SIZE / PAGE));
	rank_call(self->owner, buffer_discard, small);
	EXPECT_EQ(0, notifier_counts(block).timeouts);
	EXPECT_EQ(0, rank_call(self->peer, load_byte, small->view));
	rank_call(self->peer, read_view, large);
}

/* Maps a buffer at the end of a block and leaves the rest empty, which invites mmap() to use it. */
static long map_above_a_hole(void *arg)
{
	char *room = map_anon(NULL, 3 * BLOCK_SIZE);
	struct buffer *buffer = arg;

	buffer->owned = room + (block_of(room + 3 * BLOCK_SIZE) - (uintptr_t)room) - buffer->len;
	must(!munmap(room, buffer->owned - room));
	return 0;
}

/* Maps the second of two buffers in the block of the first one's attachment, if mmap() will. */
static long map_beside_attachment(void *arg)
{
	struct buffer *attached = arg, *own = attached + 1;
	uintptr_t block = block_of(attached->view);

	for (uintptr_t hint = block; hint < block + BLOCK_SIZE; hint += own->len) {
		own->owned = mmap((void *)hint, own->len, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		must(own->owned != MAP_FAILED);
		if (block_of(own->owned) == block)
			return 0;
		must(!munmap(own->owned, own->len));
	}
	/* In a block of its own, also where the two ranks are threads. */
	own->owned = map_anon(NULL, 3 * BLOCK_SIZE) + BLOCK_SIZE;
	return 0;
}

/*
 * nvidia-uvm holds a block's lock across migrate_vma_setup(), which invalidates a buffer in that
 * block. Two ranks do so at once, each with a buffer that the other has attached. If each one's
 * block held its attachment too, each would wait for the other. Neither may have to wait.
 *
 * One rank's buffer and block come before its attachment, and the other's come after.
 */
TEST_F(gpu_driver, two_ranks_migrate_buffers_next_to_their_attachments)
{
	struct notifier *blocks[] = { self->owners_block, self->peers_block };
	struct buffer *buffers = common_alloc(2 * sizeof(*buffers));
	struct rank *ranks[] = { self->owner, self->peer };

	buffers[0].len = LEN;
	buffers[1].len = LEN;
	rank_call(ranks[0], map_above_a_hole, &buffers[0]);
	add_block(ranks[0], blocks[0], buffers[0].owned);
	ASSERT_EQ(0, buffer_attach(&buffers[0], ranks[0], ranks[1]));
	rank_call(ranks[1], map_beside_attachment, buffers);
	add_block(ranks[1], blocks[1], buffers[1].owned);
	/* The first attachments may go into other holes. */
	for (int i = 0; i < 32 && block_of(buffers[1].view) != block_of(buffers[0].owned); i++)
		ASSERT_EQ(0, buffer_attach(&buffers[1], ranks[1], ranks[0]));

	for (int i = 0; i < 2; i++)
		fill_and_read(&buffers[i], ranks[i], ranks[!i]);
	for (int i = 0; i < 2; i++)
		notifier_lock(blocks[i], buffers[i].owned);
	for (int i = 0; i < 2; i++)
		rank_ask(ranks[i], buffer_discard, &buffers[i]);
	for (int i = 0; i < 2; i++)
		rank_answer(ranks[i]);
	for (int i = 0; i < 2; i++) {
		notifier_unlock(blocks[i]);
		EXPECT_EQ(0, notifier_counts(blocks[i]).timeouts);
		EXPECT_EQ(0, rank_call(ranks[!i], load_byte, buffers[i].view));
	}
}

/* The second thread stands for kswapd, for which the whole node may be waiting. */
TEST_F(gpu_driver, stuck_peer_holds_up_only_its_own_pages)
{
	struct rank *reclaimer = rank_beside(self->owner, SELF), *other_peer = rank_exec(true);
	struct notifier *block = self->peers_block;
	struct buffer *stuck, *other;

	if (read_field("/proc/meminfo", "SwapFree:") <= 0)
		SKIP(return, "needs swap");
	stuck = buffer_in_use(self->owner, self->peer, LEN);
	other = buffer_in_use(reclaimer, other_peer, LEN);
	/* Not the whole block, in which an owner that attaches itself might have the other buffer. */
	block->range = (struct other_notifier){ (uintptr_t)stuck->view, LEN, true };
	rank_call(self->peer, notifier_register, block);

	notifier_lock(block, NULL);
	rank_ask(self->owner, buffer_discard, stuck);
	ASSERT_TRUE(eventually(notifier_counts(block).waiting));
	EXPECT_TRUE(eventually(!rank_call(reclaimer, page_out, other) && mapped_bytes(reclaimer) <= (long)LEN));
	rank_call(other_peer, read_view, other);
	EXPECT_EQ(0, notifier_counts(block).timeouts);
	notifier_unlock(block);
	rank_answer(self->owner);
}

TEST_HARNESS_MAIN
