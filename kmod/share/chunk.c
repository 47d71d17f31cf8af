// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which of an owner's pages each peer has mapped, and taking them away again.
 *
 * A zap holds no lock that keeps the peer's mapping, page tables or anchor in place. It is a user
 * of the chunk instead, and the peer waits for a chunk's users before it unmaps any of those.
 *
 * Several tasks may zap the same pages at once. A page's bit is cleared only after a zap, so
 * none of them returns before the entries have gone. One that finds them cleared already still
 * flushes the TLBs: tlb_finish_mmu() does so whenever another flush is pending.
 */
#include <linux/mm.h>
#include <linux/slab.h>

#include "share/chunk.h"
#include "share/page_tables.h"

/* A chunk lies within one of the peer's page tables. */
#define CHUNK_PAGES 512
#define CHUNK_SIZE (CHUNK_PAGES * PAGE_SIZE)

/* Reclaim asks about a page with a spinlock held, so it looks at no more chunks than this. */
#define MAX_CHUNKS_AGED 512

/**
 * struct usrcache_chunk - A block of a peer's mapping in which it has touched something
 * @in_peer: The peer's addresses, in its tree until the mapping changes.
 * @vma: The mapping. It keeps the next two from being freed.
 * @anchor: The attachment's.
 * @list: The share's.
 * @in_owner: The owner's addresses, in its tree while the chunk has users or maps anything.
 * @node: In @list while it maps anything.
 * @users: The tasks that have dropped the lock and will come back to this chunk.
 * @marks: Advances whenever pages are added to @mapped.
 * @mapped: The pages that may have an entry.
 *
 * The lock of the peer's space guards @in_peer, and that of the owner's the last five fields.
 */
struct usrcache_chunk {
	struct interval_tree_node in_peer;
	struct vm_area_struct *vma;
	struct usrcache_anchor *anchor;
	struct usrcache_chunk_list *list;

	struct interval_tree_node in_owner;
	struct list_head node;
	unsigned int users;
	unsigned long marks;
	DECLARE_BITMAP(mapped, CHUNK_PAGES);
};

#ifdef CONFIG_LOCKDEP
/* Shows lockdep that whoever waits for a chunk's users waits for all that a zap does. */
static struct lockdep_map users_map = STATIC_LOCKDEP_MAP_INIT("usrcache_chunk_users", &users_map);
#endif

static struct usrcache_chunk *owners_chunk(struct interval_tree_node *node)
{
	return node ? container_of(node, struct usrcache_chunk, in_owner) : NULL;
}

static struct usrcache_chunk *peers_chunk(struct interval_tree_node *node)
{
	return node ? container_of(node, struct usrcache_chunk, in_peer) : NULL;
}

static struct usrcache_chunk *chunk_find(struct usrcache_sharer *peer, unsigned long addr)
{
	return peers_chunk(interval_tree_iter_first(&peer->attached_chunks, addr, addr));
}

/**
 * usrcache_chunk_get() - Find or make the chunk for an address that has faulted
 * @list: The share's chunks.
 * @anchor: The attachment's anchor.
 * @vma: Its mapping, whose mmap lock is held. The chunk lasts for as long as that is.
 * @addr: The peer's address of a page.
 * @owners_addr: The owner's address of that page.
 *
 * Return: The chunk, or NULL if there is no memory.
 */
struct usrcache_chunk *usrcache_chunk_get(struct usrcache_chunk_list *list,
					  struct usrcache_anchor *anchor, struct vm_area_struct *vma,
					  unsigned long addr, unsigned long owners_addr)
{
	unsigned long block = ALIGN_DOWN(addr, CHUNK_SIZE);
	struct usrcache_sharer *peer = anchor->peer;
	struct usrcache_chunk *chunk, *other;

	spin_lock(&peer->space->lock);
	chunk = chunk_find(peer, addr);
	spin_unlock(&peer->space->lock);
	if (chunk)
		return chunk;

	chunk = kzalloc(sizeof(*chunk), GFP_KERNEL_ACCOUNT);
	if (!chunk)
		return NULL;
	chunk->in_peer.start = max(block, vma->vm_start);
	chunk->in_peer.last = min(block + CHUNK_SIZE - 1, vma->vm_end - 1);
	chunk->in_owner.start = owners_addr - (addr - chunk->in_peer.start);
	/* Padding may reach past the end of the owner's addresses. */
	chunk->in_owner.last = owners_addr + min(chunk->in_peer.last - addr, ULONG_MAX - owners_addr);
	RB_CLEAR_NODE(&chunk->in_owner.rb);
	chunk->vma = vma;
	chunk->anchor = anchor;
	chunk->list = list;
	INIT_LIST_HEAD(&chunk->node);

	spin_lock(&peer->space->lock);
	other = chunk_find(peer, addr);
	if (!other)
		interval_tree_insert(&chunk->in_peer, &peer->attached_chunks);
	spin_unlock(&peer->space->lock);
	if (other)
		kfree(chunk);
	return other ?: chunk;
}

/**
 * usrcache_chunk_mark() - Note which pages are about to get an entry
 * @chunk: Their chunk. The lock of the owner's space is held until the entries are in.
 * @addr: The peer's address for bit 0 of @pages.
 * @pages: A bit for each. Not zero.
 */
void usrcache_chunk_mark(struct usrcache_chunk *chunk, unsigned long addr, u64 pages)
{
	unsigned int base = (addr - chunk->in_peer.start) >> PAGE_SHIFT;
	struct usrcache_chunk_list *list = chunk->list;
	int before = bitmap_weight(chunk->mapped, CHUNK_PAGES);
	s64 bytes;

	lockdep_assert_held(&list->owner->space->lock);

	while (pages) {
		u64 run = usrcache_take_run(&pages);

		bitmap_set(chunk->mapped, base + __ffs64(run), hweight64(run));
	}
	bytes = (s64)(bitmap_weight(chunk->mapped, CHUNK_PAGES) - before) * PAGE_SIZE;
	chunk->marks++;
	usrcache_count(list->counts, USRCACHE_SHARE_MAPPED_BYTES, bytes);
	usrcache_count(list->counts, USRCACHE_SHARE_FAULTED_BYTES, bytes);
	if (list_empty(&chunk->node))
		list_add(&chunk->node, &list->head);
	if (RB_EMPTY_NODE(&chunk->in_owner.rb))
		interval_tree_insert(&chunk->in_owner, &list->owner->shared_chunks);
}

static void chunk_unmark(struct usrcache_chunk *chunk, unsigned int from, unsigned int to)
{
	int before = bitmap_weight(chunk->mapped, CHUNK_PAGES), after;

	/* Another zap has emptied it, so the share may have been removed, and its counts freed. */
	if (!before)
		return;
	bitmap_clear(chunk->mapped, from, to - from);
	after = bitmap_weight(chunk->mapped, CHUNK_PAGES);
	usrcache_count(chunk->list->counts, USRCACHE_SHARE_MAPPED_BYTES, (after - before) * (s64)PAGE_SIZE);
	if (!after)
		list_del_init(&chunk->node);
}

/* Ends a use of a chunk, which the peer may free as soon as the owner's lock is dropped. */
static void chunk_put(struct usrcache_chunk *chunk)
{
	struct usrcache_sharer *owner = chunk->list->owner;

	lockdep_assert_held(&owner->space->lock);

	if (--chunk->users)
		return;
	if (list_empty(&chunk->node) && !RB_EMPTY_NODE(&chunk->in_owner.rb)) {
		interval_tree_remove(&chunk->in_owner, &owner->shared_chunks);
		RB_CLEAR_NODE(&chunk->in_owner.rb);
	}
	/* A waiter joins the queue before it drops the lock, so it cannot be missed. */
	if (waitqueue_active(&owner->chunk_idle))
		wake_up_all(&owner->chunk_idle);
}

/* Narrows a range of the owner's to the pages [*@from, *@to). Returns false if none is mapped. */
static bool find_mapped(const struct usrcache_chunk *chunk, unsigned long first, unsigned long last,
			unsigned int *from, unsigned int *to)
{
	const struct interval_tree_node *range = &chunk->in_owner;
	unsigned int end = ((min(last, range->last) - range->start) >> PAGE_SHIFT) + 1;

	*from = find_next_bit(chunk->mapped, end, (max(first, range->start) - range->start) >> PAGE_SHIFT);
	if (*from >= end)
		return false;
	*to = find_last_bit(chunk->mapped, end) + 1;
	return true;
}

/* Clears the entries of the pages [@from, @to), for a user of the chunk. It drops the owner's lock. */
static void chunk_zap(struct usrcache_chunk *chunk, unsigned int from, unsigned int to)
	__must_hold(&chunk->list->owner->space->lock)
{
	struct usrcache_space *owner = chunk->list->owner->space;

	spin_unlock(&owner->lock);
	lock_map_acquire_read(&users_map);
	usrcache_anchor_zap(chunk->anchor, chunk->vma, chunk->in_peer.start + from * PAGE_SIZE,
			    (to - from) * PAGE_SIZE);
	lock_map_release(&users_map);
	cond_resched();
	spin_lock(&owner->lock);
}

/*
 * Takes a range of the owner's out of a chunk, for a user of it, and may drop the owner's lock.
 * The caller sees to it that no entry is made there meanwhile.
 */
static void chunk_unmap(struct usrcache_chunk *chunk, unsigned long first, unsigned long last)
{
	unsigned int from, to;

	if (!find_mapped(chunk, first, last, &from, &to))
		return;
	chunk_zap(chunk, from, to);
	chunk_unmark(chunk, from, to);
}

static void chunk_unmap_all(struct usrcache_chunk *chunk)
{
	chunk->users++;
	chunk_unmap(chunk, 0, ULONG_MAX);
	chunk_put(chunk);
}

/**
 * usrcache_chunk_discard() - Clear entries that a fault is about to replace
 * @chunk: From usrcache_chunk_get(). Other faults may be adding to it.
 * @first: The first address, which is the owner's, and in the chunk.
 * @last: The last.
 */
void usrcache_chunk_discard(struct usrcache_chunk *chunk, unsigned long first, unsigned long last)
{
	struct usrcache_space *owner = chunk->list->owner->space;
	unsigned int from, to;
	unsigned long marks;

	spin_lock(&owner->lock);
	if (find_mapped(chunk, first, last, &from, &to)) {
		marks = chunk->marks;
		chunk->users++;
		chunk_zap(chunk, from, to);
		/* After another fault the bits must stay, which only costs a needless zap later. */
		if (chunk->marks == marks)
			chunk_unmark(chunk, from, to);
		chunk_put(chunk);
	}
	spin_unlock(&owner->lock);
}

/**
 * usrcache_chunks_unmap() - Take a range out of every peer
 * @owner: The address space, whose lock is held, and may be dropped meanwhile.
 * @first: The first address. No entry may be made in the range until this returns.
 * @last: The last.
 */
void usrcache_chunks_unmap(struct usrcache_sharer *owner, unsigned long first, unsigned long last)
{
	struct usrcache_chunk *chunk, *next;

	/* Chunks may join the tree meanwhile, but with no page of this range. */
	chunk = owners_chunk(interval_tree_iter_first(&owner->shared_chunks, first, last));
	for (; chunk; chunk = next) {
		chunk->users++;
		chunk_unmap(chunk, first, last);
		cond_resched_lock(&owner->space->lock);
		next = owners_chunk(interval_tree_iter_next(&chunk->in_owner, first, last));
		chunk_put(chunk);
	}
}

/**
 * usrcache_chunks_unmap_list() - Take all of a share's pages out of every peer
 * @list: Its chunks, in which no entry may be made any more.
 *
 * Context: The lock of the owner's space is held, and may be dropped meanwhile.
 */
void usrcache_chunks_unmap_list(struct usrcache_chunk_list *list)
{
	while (!list_empty(&list->head))
		chunk_unmap_all(list_first_entry(&list->head, struct usrcache_chunk, node));
}

/**
 * usrcache_chunks_clear_young() - Tell whether a peer has used a range since the last call
 * @owner: The address space.
 * @start: The first address.
 * @end: The address after the last.
 *
 * Context: A page table's lock is held. That nests inside the space's lock, which is only tried.
 * Return: True if one has, or if we cannot look just now.
 */
bool usrcache_chunks_clear_young(struct usrcache_sharer *owner, unsigned long start, unsigned long end)
{
	unsigned int from, to, left = MAX_CHUNKS_AGED;
	struct interval_tree_node *node;
	bool young = false;

	if (start >= end || RB_EMPTY_ROOT(&owner->shared_chunks.rb_root))
		return false;
	if (!spin_trylock(&owner->space->lock))
		return true;
	node = interval_tree_iter_first(&owner->shared_chunks, start, end - 1);
	for (; node && left; left--, node = interval_tree_iter_next(node, start, end - 1)) {
		const struct usrcache_chunk *chunk = owners_chunk(node);

		if (find_mapped(chunk, start, end - 1, &from, &to))
			young |= usrcache_page_tables_clear_young(chunk->vma->vm_mm,
								  chunk->in_peer.start + from * PAGE_SIZE,
								  to - from);
	}
	spin_unlock(&owner->space->lock);
	return young;
}

/* Empties a chunk that can get no more entries, and waits for its users. It drops the peer's lock. */
static void chunk_drain(struct usrcache_chunk *chunk)
	__must_hold(&chunk->anchor->peer->space->lock)
{
	struct usrcache_space *peer = chunk->anchor->peer->space;
	struct usrcache_sharer *owner = chunk->list->owner;

	spin_unlock(&peer->lock);
	lock_map_acquire(&users_map);
	lock_map_release(&users_map);

	spin_lock(&owner->space->lock);
	chunk_unmap_all(chunk);
	wait_event_cmd(owner->chunk_idle, !chunk->users, spin_unlock(&owner->space->lock),
		       spin_lock(&owner->space->lock));
	spin_unlock(&owner->space->lock);
	spin_lock(&peer->lock);
}

/**
 * usrcache_chunks_empty() - Remove all of a peer's entries, before its anchor is unmapped
 * @peer: The address space, whose lock is held, and is dropped meanwhile.
 *
 * The chunks stay, since faults may be running. Those find that the anchor has gone.
 *
 * Context: Inside munmap() or the like, so no other task is freeing chunks.
 */
void usrcache_chunks_empty(struct usrcache_sharer *peer)
{
	struct interval_tree_node *node = interval_tree_iter_first(&peer->attached_chunks, 0, ULONG_MAX);

	for (; node; node = interval_tree_iter_next(node, 0, ULONG_MAX)) {
		chunk_drain(peers_chunk(node));
		cond_resched_lock(&peer->space->lock);
	}
}

/**
 * usrcache_chunks_forget() - Remove a peer's entries and chunks, before their mapping changes
 * @peer: The address space, whose lock is held, and is dropped meanwhile.
 * @first: The first address. No fault can run in the range.
 * @last: The last.
 */
void usrcache_chunks_forget(struct usrcache_sharer *peer, unsigned long first, unsigned long last)
{
	struct usrcache_chunk *chunk;

	while ((chunk = peers_chunk(interval_tree_iter_first(&peer->attached_chunks, first, last)))) {
		interval_tree_remove(&chunk->in_peer, &peer->attached_chunks);
		chunk_drain(chunk);
		kfree(chunk);
		cond_resched_lock(&peer->space->lock);
	}
}
