/* SPDX-License-Identifier: MIT */
/*
 * Each thread that uses the library gets a small number, with which it finds
 * its own part of a shared object without a lock. When the thread exits, a
 * new thread reuses the number, and with it whatever objects keep for that number.
 */
#ifndef USRC_THREAD_H
#define USRC_THREAD_H

#include <pthread.h>

#include "core/util.h"

/* Numbers run from 1 to one less than this. Further threads share 0. */
#define USRC_THREAD_NUMBERS 1024

struct usrc_thread {
	unsigned int number;	/* 0: none, so take the object's locked path */
	bool in_use;		/* claimed by atomic exchange */
	char message[379];	/* for usrcache_last_error() */
};

/*
 * The calling thread's record, or a constant one with number 0; never NULL. This and
 * the next two are the library's only thread-local variables, because initial-exec storage
 * comes out of a small reserve when dlopen() loads us.
 */
extern __hidden __thread struct usrc_thread *usrc_self __initial_exec;

/* Its number times USRC_THREAD_STRIDE, which saves a hit a load and a multiplication. */
#define USRC_THREAD_STRIDE 128
extern __hidden __thread size_t usrc_self_offset __initial_exec;

/*
 * How many of the locks of lib/cache and lib/watch the thread holds, plus how many of their
 * callbacks it is in. A signal handler or a callback may call fork(), and this tells our fork
 * handler that the thread was in the middle of our own work.
 */
extern __hidden __thread unsigned int usrc_depth __initial_exec;

static inline void usrc_lock(pthread_mutex_t *lock)
{
	local_inc(usrc_depth);
	pthread_mutex_lock(lock);
}

static inline void usrc_unlock(pthread_mutex_t *lock)
{
	pthread_mutex_unlock(lock);
	barrier();
	usrc_depth--;
}

/* Sleeps for a millisecond. Unlike nanosleep(), this is not a cancellation point. */
__hidden void usrc_pause(void);

/* Gives the thread its own record; NULL without memory. May call the allocator. */
__hidden struct usrc_thread *usrc_thread_attach(void);

/*
 * Takes a number whose thread has exited, so that no new thread gets it until it is
 * returned. Meanwhile the caller owns whatever objects keep for that number. Returns
 * false if the number is in use. @number must be one that some thread has had, not 0.
 */
__hidden bool usrc_thread_borrow_number(unsigned int number);
__hidden void usrc_thread_return_number(unsigned int number);

/* Rises whenever a number becomes free. */
extern __hidden uint64_t usrc_thread_exits;

/* Sets the message without allocating: @fixed is a static record with number 0. */
__hidden void usrc_thread_set_message(const struct usrc_thread *fixed);

/*
 * Makes every running thread of the process execute a full memory barrier, so
 * that fast paths need only barrier(). Both return false if the kernel refuses.
 * Call the first before relying on the second, and again after a fork.
 */
__hidden bool usrc_fence_threads_init(void);
__hidden bool usrc_fence_threads(void);

#endif
