/* SPDX-License-Identifier: MIT */
/*
 * The releaser is a thread that serves as the progress loop which an unmodified program lacks.
 * It sleeps until the module reports a change, and deregisters the entries whose pages have gone.
 *
 * It also drops entries on behalf of the libc calls that we interpose. Those cannot do that
 * themselves: their caller may be a signal handler, or an allocator that holds its lock, and
 * deregistering takes locks and calls free().
 *
 * Nothing stays cached without the releaser. It empties the caches when it ends, and the next
 * miss starts another. No hit depends on it to be right.
 */
#ifndef USRC_PRELOAD_RELEASER_H
#define USRC_PRELOAD_RELEASER_H

#include "domain.h"

/*
 * Call this after a miss that has made an entry. It starts the releaser if need be. If it cannot,
 * it empties the domain's cache and returns false.
 */
bool usrc_releaser_take_over(struct usrc_domain *domain);

/*
 * The rest are safe in a signal handler, leave errno alone, and do nothing if there is no
 * releaser. Those that wait give up after two seconds, since the releaser may need a lock that
 * the caller holds.
 */
bool usrc_releaser_is_running(void);

/* Waits until the entries whose pages have gone are deregistered. */
void usrc_release_dead(void);

/* The same, and for every idle entry too. Returns false if there is no releaser. */
bool usrc_release_idle(void);

/* Drops the entries over a range. One that is held goes at its last put. */
void usrc_release_range(uintptr_t addr, size_t len, bool wait);

/* Ends the releaser, and waits until the kernel has forgotten it. False if there was none. */
bool usrc_releaser_stop(void);

/* The calling thread is about to end, and will run no destructors. */
void usrc_releaser_before_thread_exit(void);

#endif
