/* SPDX-License-Identifier: MIT */
/*
 * Who holds an entry.
 *
 * A hit takes no lock. It counts its reference in an array that belongs to its thread, or in a
 * record of its handle, and then checks that the entry is still not hidden. To retire an entry we
 * hide it, make every thread execute a barrier, and add up the counts: either the hit sees the
 * entry hidden, or we see the reference. A put pairs with the entry's slow_put in the same way.
 *
 * The barrier interrupts every running thread, so we do without it where no other thread can be
 * in the middle of a hit: the entry is still marked unseen, which the first hit must undo, and
 * no other thread's handle had its record open. Only a get through a handle knows that this
 * handle is its own thread's, so in a shortage even the caller's handle can force the barrier.
 *
 * The calls here need the cache's lock, unless they say otherwise.
 */
#ifndef USRC_HOLDERS_H
#define USRC_HOLDERS_H

#include "cache/front.h"
#include "cache/index.h"
#include "cache/pool.h"
#include "core/thread.h"

/* One thread's part of a cache. While that thread lives, others only read it, under the lock. */
struct cache_thread {
	struct index_probe probe;	/* finds only entries that @refs has room for */
	struct refs *refs;		/* by entry id; it moves only under the lock */
	uint64_t hits;
	uint32_t capacity;		/* of refs */
	uint32_t puts_done;		/* see usrc_put_in_progress() */

	uint64_t device_hits;		/* these are among @hits too */
	unsigned int asking;		/* a hit is in the program's code, which must not destroy the cache */
	bool sweeping;			/* the cache's lock: see begin_sweep() in identity.c */
} __aligned(2 * CACHE_LINE);

_Static_assert(sizeof(struct cache_thread) == USRC_THREAD_STRIDE, "see own_thread()");

struct holders {
	const struct entry_pool *pool;
	bool has_membarrier;		/* without it, every reference is counted under the lock */
	uint64_t past_hits, past_device_hits;	/* of ended threads and closed handles */

	struct front *fronts;		/* of the open handles */
	/*
	 * The handle through whose get the lock is held, if any. No other thread is using it.
	 * Unlocking clears this, because the program's code may then run, and need not return.
	 */
	const struct front *calling_front;

	uint64_t thread_exits;		/* usrc_thread_exits, when we last looked */
	unsigned int nr_threads;
	uint16_t thread_numbers[USRC_THREAD_NUMBERS];	/* of the threads that have refs */
	struct cache_thread threads[USRC_THREAD_NUMBERS];
};

/* This needs no lock. Threads with no number share a part, which never has refs. */
static inline struct cache_thread *own_thread(struct holders *holders)
{
	return (struct cache_thread *)((char *)holders->threads + usrc_self_offset);
}

#pragma GCC visibility push(hidden)

/* Adds up everybody's counts of an entry. */
struct refs usrc_entry_refs(const struct holders *holders, const struct entry *entry);

/*
 * Tells whether a put that has been counted still needs the cache. Call this after finding that
 * no entry is held.
 */
bool usrc_put_in_progress(const struct holders *holders);

/* Makes room in this thread's array for ids below @needed. If it cannot, the thread just locks. */
void usrc_holders_extend(struct holders *holders, uint32_t needed);

/* Gets rid of the arrays of threads that have ended, so that they slow no eviction down. */
void usrc_holders_drop_ended(struct holders *holders);

/* When a handle is removed, the references that were counted in it pass to the entries. */
void usrc_holders_add_front(struct holders *holders, struct front *front);
void usrc_holders_remove_front(struct holders *holders, struct front *front);

/* Closes an entry's records. Returns true if another thread may have been getting through one. */
bool usrc_holders_close_records(struct holders *holders, const struct entry *entry);

/* Makes the other threads that hit execute a barrier. Returns false if the kernel refuses. */
bool usrc_holders_fence(const struct holders *holders);

/* Adds the hits that took no lock to @stats. Without the lock, the sums were true lately. */
void usrc_holders_add_hits(const struct holders *holders, struct usrcache_stats *stats);

void usrc_holders_destroy(struct holders *holders);

#pragma GCC visibility pop

static inline bool entry_is_held(const struct holders *holders, const struct entry *entry)
{
	struct refs refs = usrc_entry_refs(holders, entry);

	return refs.gets != refs.puts;
}

#endif
