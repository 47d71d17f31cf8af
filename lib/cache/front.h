/* SPDX-License-Identifier: MIT */
/*
 * The front table: what lies behind a handle of <usrcache/local.h>.
 *
 * It has a record for each of the cache's first entries, by id. A record holds the handle's
 * counts of gets and puts of that entry, as a thread's array does. While it is open it also
 * holds a copy of the entry's range and access, and inlined gets may use it. Only the
 * handle's user opens a record. Whoever retires an entry closes its record in every table.
 *
 * Slots lead from an address to a record. They are only hints, and only the handle's user
 * touches them. Each stands for one granule of the address space.
 */
#ifndef USRC_FRONT_H
#define USRC_FRONT_H

#include <usrcache/local.h>

#include "core/util.h"

/* Programs know neither of these. Only the pages that are used cost memory. */
#define FRONT_RECORDS (1U << 18)
#define FRONT_MAX_SLOTS (1U << 20)

/* A forked child finds this zero, which is an empty table that no cache knows of. */
struct front {
	/* The cache's lock. The statistics are read without it at exit. */
	struct front *next;

	/* The handle's user. */
	bool linked;
	uint32_t records_used;		/* none from here on has been opened */
	uint32_t slots_written;		/* since the slots were last laid out */
	unsigned int finest_shift;	/* of the granule that suited the shortest record then */

	struct usrcache_local_table table __aligned(2 * CACHE_LINE);
	uint32_t slots[FRONT_MAX_SLOTS];
	struct usrcache_local_record records[FRONT_RECORDS] __aligned(CACHE_LINE);
};

_Static_assert(offsetof(struct front, slots) == offsetofend(struct front, table),
	       "programs look for the slots there");

/* The loads pair with the store in usrc_holders_remove_front(), for a walk without the lock. */
#define for_each_front(each, first)							\
	for (struct front *each = __atomic_load_n(&(first), __ATOMIC_SEQ_CST); each;	\
	     each = __atomic_load_n(&each->next, __ATOMIC_SEQ_CST))

/* Gives the offset of the record of entry @id, or 0 if it has none. */
static inline uint32_t record_offset(uint32_t id)
{
	return id >= FRONT_RECORDS ? 0 : offsetof(struct front, records) -
	       offsetof(struct front, table.none) + id * sizeof(struct usrcache_local_record);
}

static inline struct usrcache_local_record *front_record(struct front *front, uint32_t offset)
{
	return (struct usrcache_local_record *)((char *)front + offsetof(struct front, table.none) +
						offset);
}

/*
 * For the handle's user, or with the cache's lock. It looks first, so as not to write to a page
 * that is not in use. Returns whether the record was open.
 *
 * Zeroing the counter's offset is what makes an inlined get fail. Refusing all access makes it
 * fail before it counts a reference, which would make the entry's next use look held for a moment.
 */
static inline bool front_close_record(struct usrcache_local_record *record)
{
	/* Pairs with open_record() in local.c: we see the record open, or it sees why it must close. */
	if (!__atomic_load_n(&record->counter, __ATOMIC_SEQ_CST))
		return false;
	WRITE_ONCE(record->refused, UINT64_MAX);
	/* Pairs with remember() in local.c, so that the store above comes before the next opening's. */
	store_release(&record->counter, 0);
	return true;
}

#pragma GCC visibility push(hidden)

/* These are for the handle's user, and need no lock. */

void usrc_front_init(struct front *front);

/*
 * Makes the slot of @addr lead to the record of entry @id. If that record has just been
 * opened, the slots of the rest of its range are made to as well.
 */
void usrc_front_point(struct front *front, uintptr_t addr, uint32_t id, bool just_opened);

#pragma GCC visibility pop

#endif
