/* SPDX-License-Identifier: MIT */
/* How far a miss in host memory extends over the entries that it overlaps. It needs the cache's lock. */
#ifndef USRC_MERGE_H
#define USRC_MERGE_H

#include "cache/plan.h"

/* What recent misses that overlapped an entry were like. merge.c explains the words. */
struct merge_history {
	size_t reach;
	unsigned int pause;
	uintptr_t start, end;	/* what the last such miss planned */
	uintptr_t window;	/* these two: the pages that it asked for */
	size_t window_len;
	unsigned int slides;
};

/* Extends @plan, which is for a request of @asked bytes, to at most @longest bytes. */
__hidden void usrc_merge(struct merge_history *history, const struct kind *host, struct plan *plan,
			 size_t asked, size_t longest);

#endif
