/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_BATCH_H
#define USRCACHE_BATCH_H

#include "share/mirror.h"

/* The most pages that one fault maps. Each has a bit in a u64. */
#define USRCACHE_BATCH_PAGES 64

/* A peer's touch makes the owner allocate at most so many pages, or one huge page. */
#define USRCACHE_GROUP_PAGES 16

/**
 * struct usrcache_batch - Pages on their way from the owner's page tables to a peer's
 * @node: In the owner's list, where invalidations find it.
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

/* Returns the bits of the pages that are faulted in together with the wanted one. */
static inline u64 usrcache_batch_group(const struct usrcache_batch *batch)
{
	unsigned int from = ALIGN_DOWN(batch->wanted, USRCACHE_GROUP_PAGES);

	return GENMASK_ULL(min(from + USRCACHE_GROUP_PAGES, batch->nr) - 1, from);
}

void usrcache_batches_invalidate(struct usrcache_sharer *owner, const struct usrcache_invalidation *inv);

void usrcache_batch_begin(struct usrcache_mirror *mirror, struct usrcache_batch *batch);
void usrcache_batch_end(struct usrcache_mirror *mirror, struct usrcache_batch *batch);
int usrcache_batch_wait(struct usrcache_mirror *mirror, const struct usrcache_batch *batch);
int usrcache_batch_map(struct usrcache_mirror *mirror, const struct usrcache_batch *batch,
		       struct usrcache_anchor *anchor, struct vm_area_struct *vma);

#endif
