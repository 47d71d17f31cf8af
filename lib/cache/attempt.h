/* SPDX-License-Identifier: MIT */
/*
 * What a miss asks of a kind of memory. miss.c takes every kind through the same steps. A kind
 * supplies the bounds of a registration, a way to follow the memory, and a check that it is
 * still the same afterwards.
 */
#ifndef USRC_ATTEMPT_H
#define USRC_ATTEMPT_H

#include "cache/cache.h"
#include "watch/budget.h"

/* Not an errno: the memory changed or the plan did not fit, and the miss is to start again. */
#define AGAIN 1

enum miss_of {
	MISS_OF_GET,
	MISS_OF_PIECE,
	MISS_OF_HALF,		/* of a piece for which the adapter had no room */
};

/* One round of a miss, with what the providers have said of its request. */
struct miss {
	struct usrcache_request *request;
	enum miss_of of;
	bool is_repeat;		/* an earlier round has ended in AGAIN */
	int not_cacheable;	/* 0, or why no plan is, as in struct plan */

	unsigned int provider;	/* 0, and the rest means nothing, unless the range is all this one's */
	uintptr_t start, end;	/* of the allocations that the request touches */
	struct identity identity;	/* the miss owns the span, until an entry does */
	bool was_too_large;	/* an earlier miss could not have the whole of them */
	bool keeps_no_part;	/* an entry over less than the whole of them may not stay idle */
};

/* The work on one plan with the module and the adapter, which is done without the lock. */
struct attempt {
	const struct plan *plan;
	struct usrcache_request what;
	struct entry *entry;	/* it is pending, and other threads may be looking at it */
	struct usrc_watch_range range;
	struct usrc_shortage registrations, device_memory;

	/* The outcome. */
	int not_cacheable;	/* the plan's reason, or one that turned up since */
	struct usrc_watch watch;
	void *handle;
	unsigned int failures;
	bool by_dmabuf, kept, eager;
};

struct memory_ops {
	/* With the lock, which these may drop: */

	/* Plans the least that serves the request. */
	void (*plan)(struct usrcache *cache, const struct miss *miss, struct plan *least);
	/* Optional. Makes a cacheable plan larger, and returns whether it did. */
	bool (*widen)(struct usrcache *cache, const struct miss *miss, struct plan *plan);
	/*
	 * After the registration, returns 0 if it is of the memory that is there now, AGAIN if it
	 * may not be, or else why it must go uncached.
	 */
	int (*check)(struct usrcache *cache, struct entry *entry, const struct plan *plan);

	/* Without the lock: */

	/*
	 * Optional. Starts following the memory, before the registration. If that cannot be done,
	 * it either sets attempt->not_cacheable, or returns an error and so ends the attempt.
	 */
	int (*follow)(struct usrcache *cache, struct attempt *attempt);
	/*
	 * After a registration has failed with @err, frees something and returns 0, or gives an
	 * error. A kind whose registrations never fail needs none.
	 */
	int (*make_room)(struct usrcache *cache, struct attempt *attempt, int err);
};

#endif
