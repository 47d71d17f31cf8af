/* SPDX-License-Identifier: MIT */
/*
 * The limits that bound the whole process.
 *
 * A limit that the program has set is its client's own. One that comes from the environment or
 * the defaults is a quota: it bounds the sum over all the clients that are under it. The process
 * has one sum of host bytes, and one of entries for each adapter.
 */
#ifndef USRC_QUOTA_H
#define USRC_QUOTA_H

#include "core/util.h"

/* Further adapters are counted with the last. */
#define USRC_QUOTA_ADAPTERS 64

enum usrc_quota_kind {
	USRC_QUOTA_BYTES,
	USRC_QUOTA_ENTRIES,
	USRC_QUOTA_KINDS,
};

/* The process's sums. They are atomic, and its lock guards the rest. */
struct usrc_quota_sums {
	size_t bytes;
	size_t entries[USRC_QUOTA_ADAPTERS];
	uint64_t adapters[USRC_QUOTA_ADAPTERS];
	unsigned int nr_adapters;
};

/* One client's part in a quota. The client's lock guards it, but others may read @used. */
struct usrc_quota {
	size_t *sum;		/* constant; NULL if the client is under no quota */
	size_t limit;		/* constant */
	size_t used;
	size_t turnover;	/* what it has evicted of its own since it last took from others */
};

/* Records what the client uses, whether or not that fits. */
static inline void usrc_quota_set(struct usrc_quota *quota, size_t used)
{
	if (!quota->sum || used == quota->used)
		return;
	__atomic_fetch_add(quota->sum, used - quota->used, __ATOMIC_RELAXED);
	WRITE_ONCE(quota->used, used);
}

/* Tells by how much the sum would exceed the limit, if the client used @used. */
static inline size_t usrc_quota_excess(const struct usrc_quota *quota, size_t used)
{
	size_t sum = quota->sum ? READ_ONCE(*quota->sum) - READ_ONCE(quota->used) + used : 0;

	return sum > quota->limit ? sum - quota->limit : 0;
}

/* Records what the client is about to use, unless that does not fit. */
static inline bool usrc_quota_try(struct usrc_quota *quota, size_t used)
{
	size_t sum;

	if (!quota->sum)
		return true;
	sum = READ_ONCE(*quota->sum);
	do {
		if (sum - quota->used + used > quota->limit)
			return false;
	} while (!__atomic_compare_exchange_n(quota->sum, &sum, sum - quota->used + used, true,
					      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	WRITE_ONCE(quota->used, used);
	return true;
}

#endif
