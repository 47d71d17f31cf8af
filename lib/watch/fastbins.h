/* SPDX-License-Identifier: MIT */
/*
 * Keeping glibc's heap still during a fork that has to copy pinned pages.
 *
 * A held entry can cover parts of the heap that its holder never named. The kernel copies those
 * pages early in the fork, and the child misses what other threads write there afterwards.
 *
 * fork() holds the lock of every arena, and the child never looks at other threads' tcaches. That
 * leaves one way for the heap to change: free() pushes a small chunk onto a fastbin with no lock.
 * The child would get the bin's new head, but not the link in the chunk. With fastbins switched
 * off, that free() waits for the arena's lock like any other.
 */
#ifndef USRC_FASTBINS_H
#define USRC_FASTBINS_H

#include "core/util.h"

/*
 * Call both with no lock, and outside any callback. The first does nothing if the process has
 * one thread, or fastbins are not in use. The second undoes it, unless a fork is still going on.
 */
__hidden void usrc_fastbins_suspend(void);
__hidden void usrc_fastbins_resume(void);

#endif
