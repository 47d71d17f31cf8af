/* SPDX-License-Identifier: MIT */
/* What /proc tells of the process's other threads. Neither call is a cancellation point. */
#ifndef USRC_RUNNABLE_H
#define USRC_RUNNABLE_H

#include "core/util.h"

/* Without /proc it answers true. */
__hidden bool usrc_has_other_threads(void);

/*
 * Waits until each other thread has slept, or has run for a while. Whatever short piece of code a
 * thread was preempted in, it has then left. The wait is bounded, since a thread can be starved.
 */
__hidden void usrc_let_other_threads_run(void);

#endif
