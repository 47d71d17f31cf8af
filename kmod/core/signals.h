/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Holding signals back while a notifier is registered.
 *
 * Registering takes a lock for every mapping, and gives up at any pending signal. With
 * thousands of mappings that takes longer than a profiler's tick, so a call that merely
 * started again would never finish. The signals are delivered when the call returns.
 */
#ifndef USRCACHE_SIGNALS_H
#define USRCACHE_SIGNALS_H

#include <linux/sched/signal.h>

/* Blocks every signal that can be blocked, and stores the task's own mask in @saved. */
static inline void usrcache_signals_block(sigset_t *saved)
{
	sigset_t blocked;

	siginitsetinv(&blocked, sigmask(SIGKILL) | sigmask(SIGSTOP));
	sigprocmask(SIG_BLOCK, &blocked, saved);
}

static inline void usrcache_signals_restore(sigset_t *saved)
{
	sigprocmask(SIG_SETMASK, saved, NULL);
}

#endif
