/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_MIRROR_H
#define USRCACHE_MIRROR_H

#include "core/space.h"
#include "core/stats.h"
#include "grant/window_set.h"

/* The most pages that one fault maps. Each has a bit in a u64. */
#define USRCACHE_BATCH_PAGES 64

/**
 * struct usrcache_mirror - The page table entries that peers have for one share
 * @space: The owner's address space.
 * @counts: Those of the owner's open. They are not used once the mirror is closed.
 * @node: In the space's list of mirrors, under its mirror lock.
 * @links: A &struct usrcache_window_link for each attachment, under the same lock.
 * @chunks: The chunks that map anything, under the space's lock.
 * @closed: No entry may be made any more. It is set under the space's lock.
 */
struct usrcache_mirror {
	struct usrcache_space *space;
	struct usrcache_counts *counts;
	struct list_head node;
	struct list_head links;
	struct list_head chunks;
	bool closed;
};

/**
 * struct usrcache_batch - Pages on their way from the owner's page tables to a peer's
 * @node: In the list of the owner's space, where invalidations find it.
 * @addr: The owner's address of the first page.
 * @peer_addr: The peer's.
 * @nr: How many pages. They lie in one aligned block of the peer's addresses.
 * @wanted: The index of the page that the peer touched.
 * @write: It did so to write.
 * @may_write: Its mapping is writable.
 * @may_wait: The peer's mmap lock may be dropped, now or at the access's next fault.
 * @found: Which of @pages the owner had mapped.
 * @writable: Which of those it had mapped writable.
 * @stale: Which of them an invalidation has overlapped, under the lock of the owner's space.
 * @pages: The pages, with no reference: one that is not stale is still the owner's.
 */
struct usrcache_batch {
	struct list_head node;
	unsigned long addr;
	unsigned long peer_addr;
	unsigned int nr;
	unsigned int wanted;
	bool write;
	bool may_write;
	bool may_wait;
	u64 found;
	u64 writable;
	u64 stale;
	struct page *pages[USRCACHE_BATCH_PAGES];
};

static inline unsigned long usrcache_batch_addr(const struct usrcache_batch *batch, unsigned int i)
{
	return batch->addr + i * PAGE_SIZE;
}

static inline bool usrcache_mirror_is_closed(const struct usrcache_mirror *mirror)
{
	return READ_ONCE(mirror->closed) || READ_ONCE(mirror->space->dying);
}

/* The owner's side. */
void usrcache_mirror_add(struct usrcache_mirror *mirror, struct usrcache_space *space,
			 struct usrcache_counts *counts);
void usrcache_mirror_close(struct usrcache_mirror *mirror);
void usrcache_mirror_remove(struct usrcache_mirror *mirror);

/* The peer's side. */
int usrcache_mirror_prepare_peer(struct usrcache_space *peer);
void usrcache_mirror_link(struct usrcache_mirror *mirror, struct usrcache_window_link *link);
void usrcache_mirror_unlink(struct usrcache_mirror *mirror, struct usrcache_window_link *link);
void usrcache_mirror_forget(struct usrcache_space *peer, unsigned long start, unsigned long end);

void usrcache_batch_begin(struct usrcache_mirror *mirror, struct usrcache_batch *batch);
void usrcache_batch_end(struct usrcache_mirror *mirror, struct usrcache_batch *batch);
int usrcache_batch_wait(struct usrcache_mirror *mirror, const struct usrcache_batch *batch);
int usrcache_batch_map(struct usrcache_mirror *mirror, const struct usrcache_batch *batch,
		       struct usrcache_space *peer, struct vm_area_struct *vma);

#endif
