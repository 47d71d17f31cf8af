/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_CHUNK_H
#define USRCACHE_CHUNK_H

#include "core/stats.h"
#include "share/anchor.h"

struct usrcache_chunk;

/**
 * struct usrcache_chunk_list - The chunks in which peers have mapped anything of one share
 * @owner: The owner's address space. Its lock guards @head.
 * @counts: Those of the owner's open. They are used only while a chunk is in the list.
 * @head: The chunks.
 */
struct usrcache_chunk_list {
	struct usrcache_sharer *owner;
	struct usrcache_counts *counts;
	struct list_head head;
};

/* Removes the lowest run of ones from a mask of pages that is not zero, and returns it. */
static inline u64 usrcache_take_run(u64 *pages)
{
	/* Adding a run's lowest bit clears the run, and sets only the bit after it. */
	u64 run = *pages & ~(*pages + BIT_ULL(__ffs64(*pages)));

	*pages &= ~run;
	return run;
}

/* For faults. */
struct usrcache_chunk *usrcache_chunk_get(struct usrcache_chunk_list *list,
					  struct usrcache_anchor *anchor, struct vm_area_struct *vma,
					  unsigned long addr, unsigned long owners_addr);
void usrcache_chunk_mark(struct usrcache_chunk *chunk, unsigned long addr, u64 pages);
void usrcache_chunk_discard(struct usrcache_chunk *chunk, unsigned long first, unsigned long last);

/* For changes in the owner. */
void usrcache_chunks_unmap(struct usrcache_sharer *owner, unsigned long first, unsigned long last);
void usrcache_chunks_unmap_list(struct usrcache_chunk_list *list);
bool usrcache_chunks_clear_young(struct usrcache_sharer *owner, unsigned long start, unsigned long end);

/* For changes in the peer. */
void usrcache_chunks_empty(struct usrcache_sharer *peer);
void usrcache_chunks_forget(struct usrcache_sharer *peer, unsigned long first, unsigned long last);

#endif
