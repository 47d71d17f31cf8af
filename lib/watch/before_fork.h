/* SPDX-License-Identifier: MIT */
/*
 * Letting go of idle pins before fork().
 *
 * The kernel copies a pinned private page during the fork, and not at the next write. That takes
 * memory and huge pages that the job may not have. It also copies while other threads go on
 * writing, so the child can get a heap in a state that never existed.
 *
 * So a pthread_atfork() handler asks every client to let go of its idle entries in private
 * memory. Until the fork is over, clients also end such an entry at its last put. No lock is
 * held across the fork, and each copy of the library has its own handler.
 *
 * What is held stays pinned. fastbins.h tells how the heap is kept whole in that case.
 */
#ifndef USRC_BEFORE_FORK_H
#define USRC_BEFORE_FORK_H

#include "watch/client.h"

/*
 * A client with a before_fork() calls this before it joins, with no lock. Returns false if
 * there is no memory.
 */
__hidden bool usrc_before_fork_init(void);

/* Ask with the client's lock held. If the answer is no, any fork has yet to visit the client. */
static inline bool usrc_is_forking(void)
{
	return READ_ONCE(usrc_process->forks);
}

#endif
