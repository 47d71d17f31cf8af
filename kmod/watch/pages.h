/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_PAGES_H
#define USRCACHE_PAGES_H

#include <linux/mm_types.h>

/**
 * struct usrcache_pages - A range, and the pages that were there when it was pinned
 * @start: Its first address.
 * @nr: How many pages it has.
 * @pinned: The pages, or NULL while nothing is pinned.
 * @write: They are pinned for writing.
 * @private: Some are in a private mapping.
 * @shared: Some are in a shared mapping. It is set before such a page is pinned, and
 *          the notifier reads it with no lock.
 * @shared_hugetlb: The same, for a shared hugetlb mapping.
 * @forked: The process may have forked since. Only older kernels set it, in the notifier.
 */
struct usrcache_pages {
	unsigned long start;
	unsigned long nr;
	struct page **pinned;
	bool write;
	bool private;
	bool shared;
	bool shared_hugetlb;
	bool forked;
};

/* Whether a range still maps the pinned pages. */
enum usrcache_verdict {
	USRCACHE_SAME,
	USRCACHE_DIFFERENT,
	USRCACHE_BUSY,		/* no answer without waiting */
	USRCACHE_ABSENT,	/* no answer without a page fault */
};

/* What a comparison may wait for. */
enum usrcache_wait {
	USRCACHE_WAIT_NEVER,	/* in the worker: for nothing */
	USRCACHE_WAIT_BOUNDED,	/* in the worker: for page faults that no user can stall */
	USRCACHE_WAIT_KILLABLE,	/* in a task of the owner's: for anything, until it is killed */
};

/**
 * struct usrcache_comparison - What to compare, and how
 * @start: The first address. It advances past what is found to be the same.
 * @end: The address after the last.
 * @wait: What the comparison may wait for.
 * @remapped: The range was unmapped, so what is there now must also be a shared
 *            hugetlb mapping that allows the access for which the pages are pinned.
 */
struct usrcache_comparison {
	unsigned long start;
	unsigned long end;
	enum usrcache_wait wait;
	bool remapped;
};

static inline unsigned long usrcache_pages_end(const struct usrcache_pages *pages)
{
	return pages->start + (pages->nr << PAGE_SHIFT);
}

int usrcache_check_protection(unsigned long addr, unsigned long end, bool write);
int usrcache_pages_pin(struct usrcache_pages *pages);
void usrcache_pages_unpin(struct usrcache_pages *pages);
enum usrcache_verdict usrcache_pages_compare(const struct usrcache_pages *pages,
					     struct mm_struct *mm,
					     struct usrcache_comparison *what);

#endif
