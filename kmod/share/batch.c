// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copying entries from an owner to a peer while the owner may be changing them.
 *
 * A batch is on the owner's list from before its pages are looked up until they are mapped.
 * An invalidation that overlaps that time marks its pages in the batch as stale, and those are
 * left out. One that begins later finds the pages in their chunk, and zaps them.
 */
#include <linux/mm.h>

#include "grant/entries.h"
#include "share/batch.h"

/* Returns the bits of the batch's pages that an invalidation overlaps. */
static u64 overlap(const struct usrcache_batch *batch, const struct usrcache_invalidation *inv)
{
	unsigned long first = max(inv->start, batch->addr);
	unsigned long last = min(inv->end, usrcache_batch_addr(batch, batch->nr)) - 1;

	if (first > last)
		return 0;
	return GENMASK_ULL((last - batch->addr) >> PAGE_SHIFT, (first - batch->addr) >> PAGE_SHIFT);
}

/**
 * usrcache_batches_invalidate() - Mark an invalidation's pages as stale in every batch
 * @owner: The address space, whose lock is held.
 * @inv: The invalidation, which is starting.
 */
void usrcache_batches_invalidate(struct usrcache_sharer *owner, const struct usrcache_invalidation *inv)
{
	struct usrcache_batch *batch;

	list_for_each_entry(batch, &owner->batches, node)
		batch->stale |= overlap(batch, inv);
}

/**
 * usrcache_batch_begin() - Have invalidations marked in a batch, before its pages are looked up
 * @mirror: The share's mirror.
 * @batch: The batch.
 */
void usrcache_batch_begin(struct usrcache_mirror *mirror, struct usrcache_batch *batch)
{
	struct usrcache_space *space = usrcache_mirror_space(mirror);
	const struct usrcache_invalidation *inv;

	spin_lock(&space->lock);
	batch->stale = space->nr_unrecorded ? U64_MAX : 0;
	list_for_each_entry(inv, &space->active, node)
		batch->stale |= overlap(batch, inv);
	list_add(&batch->node, &mirror->chunks.owner->batches);
	spin_unlock(&space->lock);
}

/**
 * usrcache_batch_end() - Undo usrcache_batch_begin()
 * @mirror: The share's mirror.
 * @batch: The batch, whose pages may not be used any more.
 */
void usrcache_batch_end(struct usrcache_mirror *mirror, struct usrcache_batch *batch)
{
	struct usrcache_space *space = usrcache_mirror_space(mirror);

	spin_lock(&space->lock);
	list_del(&batch->node);
	spin_unlock(&space->lock);
}

static bool is_settled(struct usrcache_mirror *mirror, const struct interval_tree_node *page, u64 seq)
{
	struct usrcache_space *space = usrcache_mirror_space(mirror);
	bool settled;

	spin_lock(&space->lock);
	settled = usrcache_mirror_is_closed(mirror) || usrcache_space_ended_seq(space, page) >= seq;
	spin_unlock(&space->lock);
	return settled;
}

/**
 * usrcache_batch_wait() - Wait for the invalidations that overlap the wanted page now
 * @mirror: The share's mirror.
 * @batch: The batch.
 *
 * Context: The owner decides how long it takes, so the caller holds no lock.
 * Return: 0, or -EINTR if the caller is being killed.
 */
int usrcache_batch_wait(struct usrcache_mirror *mirror, const struct usrcache_batch *batch)
{
	const struct interval_tree_node page = {
		.start = usrcache_batch_addr(batch, batch->wanted),
		.last = usrcache_batch_addr(batch, batch->wanted + 1) - 1,
	};
	struct usrcache_space *space = usrcache_mirror_space(mirror);
	u64 seq;

	spin_lock(&space->lock);
	seq = space->seq;
	spin_unlock(&space->lock);
	return wait_event_killable(space->ended, is_settled(mirror, &page, seq)) ? -EINTR : 0;
}

/**
 * usrcache_batch_map() - Give a peer entries for those pages of a batch that are not stale
 * @mirror: The share's mirror.
 * @batch: The batch, between its begin and its end.
 * @anchor: The attachment's anchor.
 * @vma: Its mapping, which covers the batch, and whose mmap lock is held.
 *
 * Return: 0 if the wanted page was among them, and otherwise -EAGAIN; -ESTALE if the mirror
 * is closed, or the anchor forbids it; or an error from usrcache_entries_prepare().
 */
int usrcache_batch_map(struct usrcache_mirror *mirror, const struct usrcache_batch *batch,
		       struct usrcache_anchor *anchor, struct vm_area_struct *vma)
{
	struct usrcache_sharer *owner = mirror->chunks.owner;
	struct usrcache_chunk *chunk;
	u64 pages;
	int err;

	err = usrcache_entries_prepare(vma, batch->peer_addr + batch->wanted * PAGE_SIZE);
	if (err)
		return err;
	chunk = usrcache_chunk_get(&mirror->chunks, anchor, vma, batch->peer_addr, batch->addr);
	if (!chunk)
		return -ENOMEM;

	spin_lock(&owner->space->lock);
	pages = batch->found & ~batch->stale;
	/* All of the pages are from one mapping, so the anchor's answer for one holds for the rest. */
	if (usrcache_mirror_is_closed(mirror) ||
	    !usrcache_anchor_allows(anchor, owner, usrcache_batch_addr(batch, batch->wanted))) {
		err = -ESTALE;
	} else if (pages & BIT_ULL(batch->wanted)) {
		usrcache_chunk_mark(chunk, batch->peer_addr, pages);
		usrcache_entries_set(vma, batch->peer_addr, batch->pages, pages, batch->writable);
	} else {
		err = -EAGAIN;
	}
	spin_unlock(&owner->space->lock);
	return err;
}
