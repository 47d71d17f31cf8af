/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_STATS_H
#define USRCACHE_STATS_H

#include <linux/atomic.h>

enum usrcache_counter {
	USRCACHE_OPENS,
	USRCACHE_WATCHES,
	USRCACHE_PINNED_BYTES,
	USRCACHE_INVALIDATIONS,
	USRCACHE_GRANTS,
	USRCACHE_PEER_READ_BYTES,
	USRCACHE_PEER_WRITTEN_BYTES,
	USRCACHE_SHARES,
	USRCACHE_SHARE_MAPPED_BYTES,
	USRCACHE_SHARE_FAULTED_BYTES,
	USRCACHE_NR_COUNTERS,
};

/* One open's share of the totals. */
struct usrcache_counts {
	atomic64_t of[USRCACHE_NR_COUNTERS];
};

void usrcache_count(struct usrcache_counts *counts, enum usrcache_counter counter, s64 delta);
s64 usrcache_total(enum usrcache_counter counter);

#endif
