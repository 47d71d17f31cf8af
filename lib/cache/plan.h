/* SPDX-License-Identifier: MIT */
/* What a miss is to register: the request's pages, and perhaps more. It all needs the cache's lock. */
#ifndef USRC_PLAN_H
#define USRC_PLAN_H

#include "cache/config.h"
#include "cache/ranges.h"

#define MAX_MERGED 4

struct plan {
	uintptr_t start, end;
	unsigned int access;
	int not_cacheable;	/* 0, or why, as for the driver's not_cached() */
	bool is_optional;	/* it is more than was asked, and the miss can do without it */
	bool may_evict;		/* good entries may go if the adapter or the module has no room */
	bool must_fit;		/* it has extra pages, and may be used only if the cache has room */
	bool over_limit;	/* it is to take no room, and end at its last put: see room.h */

	/*
	 * If no entry overlapped the plan when it was made, the count of insertions that its own entry
	 * will bring its kind to; otherwise 0. While the count stays there, that entry overlaps none.
	 */
	uint64_t alone_at;

	/* Entries whose pages or rights it adds to the request. */
	unsigned int nr_merged;
	struct {
		const struct entry *entry;
		uint32_t phase;
	} merged[MAX_MERGED];
};

/* What a kind of memory allows a plan. */
struct bounds {
	uintptr_t low, high;	/* the plan lies within these */
	size_t max_bytes;	/* a longer one is not cacheable */
	bool is_followed;	/* the cache can learn of changes to the memory */
};

#pragma GCC visibility push(hidden)

/* Plans the least that will do. A request that cannot have whole pages gets its exact bytes. */
void usrc_plan_least(struct plan *plan, const struct cache_config *config,
		     const struct usrcache_request *request, const struct bounds *bounds);

/* Notes that the plan takes something from @entry. Returns false if it takes from too many. */
bool usrc_plan_add_merged(struct plan *plan, const struct entry *entry);

/* Adds the rights of entries over the whole plan, so that requests for different rights all hit. */
void usrc_plan_add_rights(struct plan *plan, const struct kind *kind);

/* Tells whether the entries that were merged into it are all still live. */
bool usrc_plan_is_current(const struct plan *plan);

#pragma GCC visibility pop

static inline size_t plan_len(const struct plan *plan)
{
	return plan->end - plan->start;
}

#endif
