// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping peers' page tables in step with the owner of a share.
 *
 * A peer has an entry for a page only while the owner has one too, with at least the same
 * rights. So the peer needs no pin and no reference. The kernel may swap, move or free
 * the page as ever, and the owner's notifier first takes it out of every peer.
 *
 * unmap_mapping_range() cannot do that. Our notifier runs under i_mmap and anon_vma locks,
 * and a peer in mm_take_all_locks() may be waiting for one of those while it holds that of
 * the attachment's file. So we clear the entries with no lock of the peer's. What keeps
 * its mapping and its page tables in place meanwhile is that it must first remove its
 * chunks, which takes the owner's mirror lock.
 *
 * Locks nest in this order: whatever a notifier's caller holds, the owner's mirror lock,
 * a space's lock, the peer's page table lock. Nothing is allocated under the mirror lock,
 * and user space is never waited for, so a stopped or stuck peer delays nobody.
 */
#include <linux/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "core/signals.h"
#include "grant/entries.h"
#include "share/mirror.h"

/* A chunk lies within one of the peer's page tables. */
#define CHUNK_PAGES 512
#define CHUNK_SIZE (CHUNK_PAGES * PAGE_SIZE)

/**
 * struct chunk - A block of a peer's mapping in which it has touched something
 * @in_peer: The peer's addresses, in its space's tree until the mapping changes.
 * @vma: The mapping.
 * @mirror: The share's. The mapping keeps it from being freed.
 * @in_owner: The owner's addresses, in its space's tree while @mapped is not empty.
 * @node: In the mirror's list, for as long.
 * @mapped: The pages that may have an entry.
 *
 * The lock of the owner's space guards the last three. Clearing a bit takes its mirror
 * lock too.
 */
struct chunk {
	struct interval_tree_node in_peer;
	struct vm_area_struct *vma;
	struct usrcache_mirror *mirror;

	struct interval_tree_node in_owner;
	struct list_head node;
	DECLARE_BITMAP(mapped, CHUNK_PAGES);
};

static struct chunk *owners_chunk(struct interval_tree_node *node)
{
	return node ? container_of(node, struct chunk, in_owner) : NULL;
}

static struct chunk *peers_chunk(struct interval_tree_node *node)
{
	return node ? container_of(node, struct chunk, in_peer) : NULL;
}

/* Narrows a range of the owner's to the pages [*@from, *@to). Returns false if none is mapped. */
static bool find_mapped(const struct chunk *chunk, unsigned long first, unsigned long last,
			unsigned int *from, unsigned int *to)
{
	const struct interval_tree_node *range = &chunk->in_owner;

	*to = ((min(last, range->last) - range->start) >> PAGE_SHIFT) + 1;
	*from = find_next_bit(chunk->mapped, *to, (max(first, range->start) - range->start) >> PAGE_SHIFT);
	return *from < *to;
}

/*
 * This calls the peer's notifiers from inside the owner's, and lockdep has one class for
 * all of them. It cannot come back for a mirror lock: the range is an attachment, whose
 * pages are never shared onward, so ours finds nothing mapped there. Other drivers' take
 * only locks that any reclaim may take, as reclaim itself takes the mirror lock.
 */
static void clear_entries(struct vm_area_struct *vma, unsigned long addr, unsigned long len)
{
	lockdep_off();
	zap_special_vma_range(vma, addr, len);
	/* A notifier that was registered meanwhile has missed that, and may have copied an entry. */
	zap_special_vma_range(vma, addr, len);
	lockdep_on();
}

/*
 * Takes a range of the owner's out of one chunk, and drops the space's lock to do so. The
 * caller sees to it that no entry is made there meanwhile.
 */
static void chunk_unmap(struct chunk *chunk, unsigned long first, unsigned long last)
{
	struct usrcache_space *space = chunk->mirror->space;
	unsigned int from, to;
	long nr;

	lockdep_assert_held(&space->mirror_lock);
	lockdep_assert_held(&space->lock);

	if (!find_mapped(chunk, first, last, &from, &to))
		return;
	spin_unlock(&space->lock);
	clear_entries(chunk->vma, chunk->in_peer.start + from * PAGE_SIZE, (to - from) * PAGE_SIZE);
	cond_resched();
	spin_lock(&space->lock);

	/* Only now, so that a second invalidation of these pages waits for us. */
	nr = bitmap_weight(chunk->mapped, CHUNK_PAGES);
	bitmap_clear(chunk->mapped, from, to - from);
	nr -= bitmap_weight(chunk->mapped, CHUNK_PAGES);
	usrcache_count(chunk->mirror->counts, USRCACHE_SHARE_MAPPED_BYTES, -nr * (s64)PAGE_SIZE);
}

static void chunk_unlink_if_empty(struct chunk *chunk)
{
	if (list_empty(&chunk->node) || !bitmap_empty(chunk->mapped, CHUNK_PAGES))
		return;
	interval_tree_remove(&chunk->in_owner, &chunk->mirror->space->shared_chunks);
	list_del_init(&chunk->node);
}

static void chunk_clear(struct chunk *chunk)
{
	chunk_unmap(chunk, 0, ULONG_MAX);
	chunk_unlink_if_empty(chunk);
}

/*
 * Finds a chunk that maps a page of the range. Those that it passes over cover one of the
 * range's ends, so max_attachments bounds the walk.
 */
static struct chunk *first_mapped(struct usrcache_space *space, unsigned long first,
				  unsigned long last)
{
	struct interval_tree_node *node = interval_tree_iter_first(&space->shared_chunks, first, last);
	unsigned int from, to;

	while (node && !find_mapped(owners_chunk(node), first, last, &from, &to))
		node = interval_tree_iter_next(node, first, last);
	return owners_chunk(node);
}

/* Takes a range of the owner's out of every peer. It drops the space's lock. */
static void unmap_from_peers(struct usrcache_space *space, unsigned long first, unsigned long last)
{
	struct chunk *chunk, *next;

	spin_unlock(&space->lock);
	mutex_lock(&space->mirror_lock);
	spin_lock(&space->lock);
	/* Chunks may join the tree meanwhile, but with no page of this range. None leaves. */
	for (chunk = first_mapped(space, first, last); chunk; chunk = next) {
		chunk_unmap(chunk, first, last);
		cond_resched_lock(&space->lock);
		next = owners_chunk(interval_tree_iter_next(&chunk->in_owner, first, last));
		chunk_unlink_if_empty(chunk);
	}
	spin_unlock(&space->lock);
	mutex_unlock(&space->mirror_lock);
	spin_lock(&space->lock);
}

/* Empties and frees the chunks in a range of the peer's. It drops the peer's lock. */
static void forget_chunks(struct usrcache_space *peer, unsigned long first, unsigned long last)
{
	struct chunk *chunk;

	while ((chunk = peers_chunk(interval_tree_iter_first(&peer->attached_chunks, first, last)))) {
		struct usrcache_space *owner = chunk->mirror->space;

		interval_tree_remove(&chunk->in_peer, &peer->attached_chunks);
		spin_unlock(&peer->lock);

		mutex_lock(&owner->mirror_lock);
		spin_lock(&owner->lock);
		chunk_clear(chunk);
		spin_unlock(&owner->lock);
		mutex_unlock(&owner->mirror_lock);
		kfree(chunk);

		cond_resched();
		spin_lock(&peer->lock);
	}
}

/**
 * usrcache_mirror_forget() - Remove a peer's entries before its mapping changes
 * @peer: Its address space, whose mmap lock is held for writing.
 * @start: The start of the mapping.
 * @end: Its end.
 */
void usrcache_mirror_forget(struct usrcache_space *peer, unsigned long start, unsigned long end)
{
	spin_lock(&peer->lock);
	forget_chunks(peer, start, end - 1);
	spin_unlock(&peer->lock);
}

static void close_locked(struct usrcache_mirror *mirror)
{
	struct usrcache_space *space = mirror->space;
	bool was_closed = mirror->closed;

	lockdep_assert_held(&space->mirror_lock);

	spin_lock(&space->lock);
	WRITE_ONCE(mirror->closed, true);
	spin_unlock(&space->lock);
	if (was_closed)
		return;
	wake_up_all(&space->ended);
	usrcache_announce_revocation(&mirror->links);

	spin_lock(&space->lock);
	while (!list_empty(&mirror->chunks))
		chunk_clear(list_first_entry(&mirror->chunks, struct chunk, node));
	spin_unlock(&space->lock);
}

/**
 * usrcache_mirror_close() - Take a share's pages out of every peer, for good
 * @mirror: The share's mirror, which may be closed already.
 */
void usrcache_mirror_close(struct usrcache_mirror *mirror)
{
	mutex_lock(&mirror->space->mirror_lock);
	close_locked(mirror);
	mutex_unlock(&mirror->space->mirror_lock);
}

/* At the end of the address space. It drops the space's lock. */
static void close_all(struct usrcache_space *space)
	__must_hold(&space->lock)
{
	struct usrcache_mirror *mirror;

	WRITE_ONCE(space->dying, true);
	spin_unlock(&space->lock);
	mutex_lock(&space->mirror_lock);
	list_for_each_entry(mirror, &space->mirrors, node) {
		close_locked(mirror);
		cond_resched();
	}
	mutex_unlock(&space->mirror_lock);
	spin_lock(&space->lock);
}

/* Returns the bits of the batch's pages that an invalidation overlaps. */
static u64 overlap(const struct usrcache_batch *batch, const struct usrcache_invalidation *inv)
{
	unsigned long first = max(inv->start, batch->addr);
	unsigned long last = min(inv->end, usrcache_batch_addr(batch, batch->nr)) - 1;

	if (first > last)
		return 0;
	return GENMASK_ULL((last - batch->addr) >> PAGE_SHIFT, (first - batch->addr) >> PAGE_SHIFT);
}

/*
 * The notifier's part, for an address space that shares or attaches. Any event takes the
 * owner's pages away, since after a change of protection the next write may replace them.
 */
static void invalidate_mirrors(struct usrcache_space *space, const struct usrcache_invalidation *inv,
			       bool may_sleep)
{
	unsigned long last = inv->end - 1;
	struct usrcache_batch *batch;

	list_for_each_entry(batch, &space->batches, node)
		batch->stale |= overlap(batch, inv);
	/* Only the OOM reaper may not sleep, and reaper.c keeps it from an owner of shares. */
	if (!may_sleep)
		return;

	if (inv->event == MMU_NOTIFY_RELEASE)
		close_all(space);
	else if (first_mapped(space, inv->start, last))
		unmap_from_peers(space, inv->start, last);

	/* Over an attachment, only these two never come while a fault can run in it. */
	if (inv->event == MMU_NOTIFY_UNMAP || inv->event == MMU_NOTIFY_RELEASE)
		forget_chunks(space, inv->start, last);
}

static void start_mirroring(struct usrcache_space *space)
{
	spin_lock(&space->lock);
	space->invalidate_mirrors = invalidate_mirrors;
	spin_unlock(&space->lock);
}

/**
 * usrcache_mirror_add() - Set a new share's mirror up
 * @mirror: The mirror, which is all zero.
 * @space: The current address space.
 * @counts: Those of the open that makes the share.
 */
void usrcache_mirror_add(struct usrcache_mirror *mirror, struct usrcache_space *space,
			 struct usrcache_counts *counts)
{
	mirror->space = space;
	mirror->counts = counts;
	INIT_LIST_HEAD(&mirror->links);
	INIT_LIST_HEAD(&mirror->chunks);
	start_mirroring(space);

	mutex_lock(&space->mirror_lock);
	list_add(&mirror->node, &space->mirrors);
	mutex_unlock(&space->mirror_lock);
}

/**
 * usrcache_mirror_remove() - Close a mirror, and undo usrcache_mirror_add()
 * @mirror: The mirror. Attachments may go on using it, and find it closed.
 */
void usrcache_mirror_remove(struct usrcache_mirror *mirror)
{
	mutex_lock(&mirror->space->mirror_lock);
	close_locked(mirror);
	list_del(&mirror->node);
	mutex_unlock(&mirror->space->mirror_lock);
}

/**
 * usrcache_mirror_prepare_peer() - Make an address space fit to have attachments
 * @peer: The current address space.
 *
 * The kernel keeps a notifier from being registered between the start and the end of an
 * invalidation, by locks that we do not hold when we clear a peer's entries. Interval
 * notifiers have one registration for the whole address space, so we make it beforehand.
 *
 * Return: 0, or -ERESTARTNOINTR after a signal.
 */
int usrcache_mirror_prepare_peer(struct usrcache_space *peer)
{
	sigset_t mask;
	int err = 0;

	if (mmap_write_lock_killable(peer->mm))
		return -ERESTARTNOINTR;
	if (!peer->is_peer) {
		usrcache_signals_block(&mask);
		err = __mmu_notifier_register(NULL, peer->mm);
		usrcache_signals_restore(&mask);
	}
	peer->is_peer = !err;
	mmap_write_unlock(peer->mm);
	if (err)
		return -ERESTARTNOINTR;
	start_mirroring(peer);
	return 0;
}

/**
 * usrcache_mirror_link() - Note a new attachment
 * @mirror: The share's mirror.
 * @link: Through it the peer hears if the mirror is closed from now on.
 */
void usrcache_mirror_link(struct usrcache_mirror *mirror, struct usrcache_window_link *link)
{
	mutex_lock(&mirror->space->mirror_lock);
	list_add(&link->node, &mirror->links);
	mutex_unlock(&mirror->space->mirror_lock);
}

/**
 * usrcache_mirror_unlink() - Undo usrcache_mirror_link()
 * @mirror: The share's mirror.
 * @link: That of an attachment that is no longer mapped.
 */
void usrcache_mirror_unlink(struct usrcache_mirror *mirror, struct usrcache_window_link *link)
{
	mutex_lock(&mirror->space->mirror_lock);
	list_del(&link->node);
	mutex_unlock(&mirror->space->mirror_lock);
}

/**
 * usrcache_batch_begin() - Have invalidations marked in a batch, before its pages are looked up
 * @mirror: The share's mirror.
 * @batch: The batch.
 */
void usrcache_batch_begin(struct usrcache_mirror *mirror, struct usrcache_batch *batch)
{
	struct usrcache_space *space = mirror->space;
	const struct usrcache_invalidation *inv;

	spin_lock(&space->lock);
	batch->stale = space->nr_unrecorded ? U64_MAX : 0;
	list_for_each_entry(inv, &space->active, node)
		batch->stale |= overlap(batch, inv);
	list_add(&batch->node, &space->batches);
	spin_unlock(&space->lock);
}

/**
 * usrcache_batch_end() - Undo usrcache_batch_begin()
 * @mirror: The share's mirror.
 * @batch: The batch, whose pages may not be used any more.
 */
void usrcache_batch_end(struct usrcache_mirror *mirror, struct usrcache_batch *batch)
{
	spin_lock(&mirror->space->lock);
	list_del(&batch->node);
	spin_unlock(&mirror->space->lock);
}

static bool is_settled(struct usrcache_mirror *mirror, const struct interval_tree_node *page, u64 seq)
{
	bool settled;

	spin_lock(&mirror->space->lock);
	settled = usrcache_mirror_is_closed(mirror) || usrcache_space_ended_seq(mirror->space, page) >= seq;
	spin_unlock(&mirror->space->lock);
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
	struct usrcache_space *space = mirror->space;
	u64 seq;

	spin_lock(&space->lock);
	seq = space->seq;
	spin_unlock(&space->lock);
	return wait_event_killable(space->ended, is_settled(mirror, &page, seq)) ? -EINTR : 0;
}

static struct chunk *chunk_find(struct usrcache_space *peer, unsigned long addr)
{
	return peers_chunk(interval_tree_iter_first(&peer->attached_chunks, addr, addr));
}

/* Finds or makes the batch's chunk, which lasts while the peer's mmap lock is held. */
static struct chunk *chunk_get(struct usrcache_mirror *mirror, const struct usrcache_batch *batch,
			       struct usrcache_space *peer, struct vm_area_struct *vma)
{
	unsigned long block = ALIGN_DOWN(batch->peer_addr, CHUNK_SIZE);
	struct chunk *chunk, *other;

	spin_lock(&peer->lock);
	chunk = chunk_find(peer, batch->peer_addr);
	spin_unlock(&peer->lock);
	if (chunk)
		return chunk;

	chunk = kzalloc(sizeof(*chunk), GFP_KERNEL_ACCOUNT);
	if (!chunk)
		return NULL;
	chunk->in_peer.start = max(block, vma->vm_start);
	chunk->in_peer.last = min(block + CHUNK_SIZE - 1, vma->vm_end - 1);
	chunk->in_owner.start = chunk->in_peer.start - batch->peer_addr + batch->addr;
	chunk->in_owner.last = chunk->in_peer.last - batch->peer_addr + batch->addr;
	chunk->vma = vma;
	chunk->mirror = mirror;
	INIT_LIST_HEAD(&chunk->node);

	spin_lock(&peer->lock);
	other = chunk_find(peer, batch->peer_addr);
	if (!other)
		interval_tree_insert(&chunk->in_peer, &peer->attached_chunks);
	spin_unlock(&peer->lock);
	if (other)
		kfree(chunk);
	return other ?: chunk;
}

/* Notes which pages are about to get an entry. */
static void chunk_mark(struct chunk *chunk, const struct usrcache_batch *batch, u64 pages)
{
	unsigned int base = (batch->peer_addr - chunk->in_peer.start) >> PAGE_SHIFT;
	struct usrcache_mirror *mirror = chunk->mirror;
	s64 bytes = 0;

	for (; pages; pages &= pages - 1)
		if (!__test_and_set_bit(base + __ffs64(pages), chunk->mapped))
			bytes += PAGE_SIZE;
	usrcache_count(mirror->counts, USRCACHE_SHARE_MAPPED_BYTES, bytes);
	usrcache_count(mirror->counts, USRCACHE_SHARE_FAULTED_BYTES, bytes);
	if (list_empty(&chunk->node)) {
		interval_tree_insert(&chunk->in_owner, &mirror->space->shared_chunks);
		list_add(&chunk->node, &mirror->chunks);
	}
}

/**
 * usrcache_batch_map() - Give a peer entries for those pages of a batch that are not stale
 * @mirror: The share's mirror.
 * @batch: The batch, between its begin and its end.
 * @peer: The peer's address space, whose mmap lock is held.
 * @vma: Its mapping, which covers the batch.
 *
 * Return: 0 if the wanted page was among them, and otherwise -EAGAIN; -ESTALE if the mirror
 * is closed; or an error from usrcache_entries_prepare().
 */
int usrcache_batch_map(struct usrcache_mirror *mirror, const struct usrcache_batch *batch,
		       struct usrcache_space *peer, struct vm_area_struct *vma)
{
	struct usrcache_space *space = mirror->space;
	struct chunk *chunk;
	u64 pages;
	int err;

	err = usrcache_entries_prepare(vma, batch->peer_addr + batch->wanted * PAGE_SIZE);
	if (err)
		return err;
	chunk = chunk_get(mirror, batch, peer, vma);
	if (!chunk)
		return -ENOMEM;

	spin_lock(&space->lock);
	pages = batch->found & ~batch->stale;
	if (usrcache_mirror_is_closed(mirror)) {
		err = -ESTALE;
	} else if (pages & BIT_ULL(batch->wanted)) {
		chunk_mark(chunk, batch, pages);
		usrcache_entries_set(vma, batch->peer_addr, batch->pages, pages, batch->writable);
	} else {
		err = -EAGAIN;
	}
	spin_unlock(&space->lock);
	return err;
}
