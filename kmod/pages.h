/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_PAGES_H
#define USRCACHE_PAGES_H

#include <linux/mm_types.h>

/* A range of an address space, and the pages that were there when it was pinned. */
struct usrcache_pages {
	unsigned long start;
	unsigned long nr;
	struct page **pinned;	/* NULL while nothing is pinned */
	bool write;
	bool shared_hugetlb;	/* set before such a page is pinned; read by the notifier */
};

enum usrcache_verdict {
	USRCACHE_SAME,
	USRCACHE_DIFFERENT,
	USRCACHE_BUSY,		/* no answer without waiting for the mmap lock */
	USRCACHE_ABSENT,	/* no answer without a page fault */
};

/* Who wants a comparison, and so how long it may take. */
enum usrcache_asker {
	USRCACHE_FOR_NOBODY,	/* a worker: no waiting, no page faults */
	USRCACHE_FOR_PEERS,	/* a worker: only page faults that no user can stall */
	USRCACHE_FOR_OWNER,	/* its own task: only a fatal signal leaves it undecided */
};

static inline unsigned long usrcache_pages_end(const struct usrcache_pages *pages)
{
	return pages->start + (pages->nr << PAGE_SHIFT);
}

int usrcache_pages_pin(struct usrcache_pages *pages);
void usrcache_pages_unpin(struct usrcache_pages *pages);
enum usrcache_verdict usrcache_pages_compare(const struct usrcache_pages *pages,
					     struct mm_struct *mm, unsigned long addr,
					     unsigned long end, enum usrcache_asker asker);

#endif
