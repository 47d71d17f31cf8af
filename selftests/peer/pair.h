/* SPDX-License-Identifier: GPL-2.0-only */
/* An owner that takes pages from its peer, under each lock that the kernel may hold as it does. */
#ifndef SELFTEST_PAIR_H
#define SELFTEST_PAIR_H

#include "rank.h"

struct pair {
	struct rank *owner, *peer;
	struct buffer buffer;	/* a huge page's length of each kind of memory */
	int shmem, hugetlb;	/* files that both ranks map; hugetlb may be -1 */
	unsigned int way;	/* the one in use */
	long stamp;		/* what the owner wrote last */
};

/* The peer has attached, and has entries for every kind of memory. */
struct pair *pair_start(enum relation relation, bool aslr);

/* Steps through the ways that this node has. After the last it gives false, and starts again. */
bool pair_next_way(struct pair *pair);
const char *pair_way_name(const struct pair *pair);
/* For the owner, with the pair: takes pages in the current way. */
long pair_take(void *pair);
/* The owner writes to the current way's pages. Gives how many of them the peer sees otherwise. */
long pair_stale_pages(struct pair *pair);

#endif
