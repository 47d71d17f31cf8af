/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_MATCH_H
#define USRCACHE_MATCH_H

#include "watch/pages.h"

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

enum usrcache_verdict usrcache_pages_compare(const struct usrcache_pages *pages,
					     struct mm_struct *mm,
					     struct usrcache_comparison *what);

#endif
