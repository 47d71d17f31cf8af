/* SPDX-License-Identifier: MIT */
/*
 * Finding out that a device entry's memory has gone. Nothing tells us, so we ask its provider.
 * libfabric does the same for CUDA, at each hit (cuda_mm_valid(), in cuda_mem_monitor.c).
 *
 * These need the cache's lock, and drop it to ask. They invalidate each entry that fails.
 */
#ifndef USRC_IDENTITY_H
#define USRC_IDENTITY_H

#include "cache/cache.h"

/* How many device entries a get that is short of room asks about, before it evicts. */
#define SWEEP_BATCH 1024

#pragma GCC visibility push(hidden)

/*
 * Tells whether a device entry is of the memory that is there now.
 *
 * It takes no reference, which would keep a thread that is short from evicting the entry. So
 * unless the caller holds it, the entry may be in another use by the time that this returns.
 */
bool usrc_identity_check(struct usrcache *cache, struct entry *entry);

/*
 * Checks the device entries over a range. Those that are of allocation @id of provider @number
 * alone are passed over: the caller has just asked.
 */
void usrc_identity_sweep_range(struct usrcache *cache, uintptr_t start, uintptr_t end,
			       unsigned int number, uint64_t id);

/* Checks them all. */
void usrc_identity_sweep(struct usrcache *cache);

/*
 * Checks device entries for a get that is short of room: all, unless there are more than @most.
 * A full cache is short at every miss, so the cost must not grow with the number of entries.
 */
void usrc_identity_sweep_for_room(struct usrcache *cache, size_t most);

/*
 * Checks one allocation of each of the next @count device entries. Freed memory thus goes
 * although nothing runs short, at a cost that does not grow with the cache.
 */
void usrc_identity_check_in_turn(struct usrcache *cache, size_t count);

/* Notes that @len more bytes are to be registered, and checks all entries if many have been. */
void usrc_identity_before_growth(struct usrcache *cache, size_t len);

#pragma GCC visibility pop

#endif
