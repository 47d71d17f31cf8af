// SPDX-License-Identifier: MIT
#include <linux/membarrier.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/pages.h"
#include "core/thread.h"

/*
 * The threads' records, in a list of blocks that only grows. It has no lock, so a fork
 * at any moment leaves the child a usable list.
 */
struct block {
	struct block *next;
	struct usrc_thread threads[42];
};

/* What usrc_self points to while a thread has no record of its own. */
static const struct usrc_thread unattached = {
	.message = "No usrcache call has failed in this thread.",
};

static const struct usrc_thread attach_failed = {
	.message = "Out of memory, or of pthread keys: release some and try again.",
};

__thread struct usrc_thread *usrc_self __initial_exec = (struct usrc_thread *)&unattached;
__thread size_t usrc_self_offset __initial_exec;
__thread unsigned int usrc_depth __initial_exec;

uint64_t usrc_thread_exits;

static struct block *blocks;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool have_key;

/* Frees a record for reuse. It runs when the thread exits. */
static void thread_detach(void *record)
{
	struct usrc_thread *thread = record;

	usrc_self = (struct usrc_thread *)&unattached;
	usrc_self_offset = 0;
	/* Pairs with try_claim(): the number's next user sees all that we wrote under it. */
	store_release(&thread->in_use, false);
	__atomic_fetch_add(&usrc_thread_exits, 1, __ATOMIC_RELEASE);
}

static void key_create(void)
{
	WRITE_ONCE(have_key, !pthread_key_create(&key, thread_detach));
}

/*
 * Stops thread_detach() from being called after this code is gone: a plugin that links
 * the library statically can be unloaded before its threads exit.
 */
static __attribute__((__destructor__)) void key_delete(void)
{
	if (__atomic_exchange_n(&have_key, false, __ATOMIC_RELAXED))
		pthread_key_delete(key);
}

/* Returns the block that @link points to, allocating it if need be. Threads may race. */
static struct block *block_at(struct block **link)
{
	struct block *block = load_acquire(link), *fresh;

	if (block)
		return block;
	fresh = usrc_pages_alloc(sizeof(*fresh), USRC_FORK_COPY);
	if (!fresh)
		return NULL;
	if (__atomic_compare_exchange_n(link, &block, fresh, false,
					__ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		return fresh;
	usrc_pages_free(fresh, sizeof(*fresh));
	return block;
}

static bool try_claim(struct usrc_thread *thread)
{
	return !READ_ONCE(thread->in_use) &&
	       !__atomic_exchange_n(&thread->in_use, true, __ATOMIC_ACQUIRE);
}

/* Claims the free record with the lowest number. Returns NULL if there is no memory. */
static struct usrc_thread *thread_claim(void)
{
	unsigned int number = 1;

	for (struct block *block = block_at(&blocks); block; block = block_at(&block->next)) {
		for (size_t i = 0; i < ARRAY_SIZE(block->threads); i++, number++) {
			struct usrc_thread *thread = &block->threads[i];

			if (!try_claim(thread))
				continue;
			thread->number = number < USRC_THREAD_NUMBERS ? number : 0;
			return thread;
		}
	}
	return NULL;
}

struct usrc_thread *usrc_thread_attach(void)
{
	struct usrc_thread *thread = usrc_self;

	if (READ_ONCE(thread->in_use))
		return thread;

	pthread_once(&key_once, key_create);
	thread = READ_ONCE(have_key) ? thread_claim() : NULL;
	if (thread) {
		memcpy(thread->message, usrc_self->message, sizeof(thread->message));
		usrc_self = thread;
		usrc_self_offset = (size_t)thread->number * USRC_THREAD_STRIDE;
		if (!pthread_setspecific(key, thread))
			return thread;
		thread_detach(thread);
	}
	usrc_self = (struct usrc_thread *)&attach_failed;
	return NULL;
}

static struct usrc_thread *thread_by_number(unsigned int number)
{
	struct block *block = load_acquire(&blocks);
	size_t index = number - 1;

	for (; index >= ARRAY_SIZE(block->threads); index -= ARRAY_SIZE(block->threads))
		block = load_acquire(&block->next);
	return &block->threads[index];
}

bool usrc_thread_borrow_number(unsigned int number)
{
	return try_claim(thread_by_number(number));
}

void usrc_thread_return_number(unsigned int number)
{
	store_release(&thread_by_number(number)->in_use, false);
	/* Another object may have found the number in use, and must look again. */
	__atomic_fetch_add(&usrc_thread_exits, 1, __ATOMIC_RELEASE);
}

void usrc_thread_set_message(const struct usrc_thread *fixed)
{
	if (READ_ONCE(usrc_self->in_use))
		memcpy(usrc_self->message, fixed->message, sizeof(fixed->message));
	else
		usrc_self = (struct usrc_thread *)fixed;
}

void usrc_pause(void)
{
	static const struct timespec millisecond = { .tv_nsec = 1000000 };

	syscall(SYS_nanosleep, &millisecond, NULL);
}

bool usrc_fence_threads_init(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) &&
	       usrc_fence_threads();
}

bool usrc_fence_threads(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
}
