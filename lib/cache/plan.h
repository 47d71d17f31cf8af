/* SPDX-License-Identifier: MIT */
/* What a miss is to register: the request's pages, and perhaps more. It all needs the lock. */
#ifndef USRC_PLAN_H
#define USRC_PLAN_H

#include "cache/cache.h"

#define MAX_MERGED 4

struct plan {
	uintptr_t start, end;
	unsigned int access;
	int not_cacheable;	/* 0, or why, as for the driver's not_cached() */
	bool must_fit;		/* it has extra pages, and may be used only if the cache has room */

	/* Entries whose pages or rights it adds to the request. They must outlive the miss. */
	unsigned int nr_merged;
	struct {
		const struct entry *entry;
		uint32_t phase;
	} merged[MAX_MERGED];
};

#pragma GCC visibility push(hidden)

/* False if a request must be registered to the byte, and so cannot be cached. */
bool usrc_plan_takes_pages(const struct usrcache *cache, const struct usrcache_request *request);

struct plan usrc_plan_exact(const struct usrcache *cache, const struct usrcache_request *request);

/* Adds the pages and rights of neighbouring entries, and returns whether there were any. */
bool usrc_plan_widen(struct usrcache *cache, struct plan *plan, size_t asked);

/* Tells whether the entries that were merged into it are all still live. */
bool usrc_plan_is_current(const struct plan *plan);

#pragma GCC visibility pop

#endif
