/* SPDX-License-Identifier: MIT */
/*
 * The free list's internal types and functions.
 *
 * An item is in exactly one place: in use by the program, in the pool (which all threads share),
 * or in a stack. Each thread has a stack, and so does each handle. The pool has room for every
 * item, so a put never allocates. A stack is open while it may be used without the lock.
 * Otherwise it is closed, and holds no items but those of a call that is running, though its count
 * is out of date until its user's next call. stack.c has the protocol.
 *
 * One mutex, list->lock, protects everything except the open stacks. None of the program's
 * code runs under it. Slabs are created and destroyed with the mutex dropped, by one
 * thread at a time, the resizer. Only the resizer changes the slabs and the item count.
 *
 * No stack is open while a thread waits for an item, so every put then takes the lock and wakes
 * the waiter.
 */
#ifndef USRC_FREELIST_H
#define USRC_FREELIST_H

#include <pthread.h>
#include <usrcache/freelist_local.h>

#include "core/error.h"
#include "core/list.h"
#include "core/thread.h"

/* The most that a stack holds. */
#define STACK_ITEMS 126

/* The largest slab. It is low enough that adding alignment and a header cannot overflow. */
#define MAX_SLAB_BYTES (SIZE_MAX / 4)

/* Indexes into usrcache_item.priv. */
enum {
	PRIV_SLAB,
	PRIV_OUT,	/* in use; under list->lock, and only with USRCACHE_FREELIST_CHECK */
};

/* Items that were made together. This header is at the start of their descriptors' pages. */
struct slab {
	struct list link;
	size_t bytes;			/* of those pages */
	char *descriptors;
	size_t count;			/* of constructed items */
	size_t nr_free;			/* under list->lock; valid only during a trim */
	void *payloads;
	size_t payload_bytes;
	unsigned long generation;	/* the settings', when it was made */
	const struct usrcache_reg *regs[];
};

/*
 * Free items that one thread at a time uses without the lock. A forked child finds all of this
 * zero. Just before a handle's stack lies the address of its list, which a child inherits.
 */
struct stack {
	/* Under list->lock. */
	struct list link;		/* in list->open or list->closed_in_put; else its next is NULL */
	size_t taken;			/* slots below this are stale: a closer took their items */
	unsigned int thread;		/* the number of the thread whose it is, or 0 in a handle */
	bool is_handle;			/* and counts in list->nr_handles; an inherited handle does not */

	/* Its thread is in a put, which destroy must wait for. Only that thread writes this line. */
	bool putting __aligned(CACHE_LINE);
	struct usrcache_freelist_stack top __aligned(CACHE_LINE);
	/* A put fills a slot before it learns that the stack was full. */
	struct usrcache_item *slots[STACK_ITEMS + 1];
} __aligned(2 * CACHE_LINE);

_Static_assert(offsetof(struct stack, slots) == offsetofend(struct stack, top),
	       "programs look for the slots there");

/*
 * The part of a list that a forked child inherits (see watch/fork.h). It lies just before
 * struct usrcache_freelist, and the copy of the attr.caches array lies just before it.
 */
struct freelist_settings {
	struct usrcache_freelist_attr attr;	/* with the defaults filled in */
	size_t item_stride, payload_stride;
	unsigned int stack_limit;
	unsigned long generation;		/* under list->lock; a child adds one */
};

/* A forked child finds all of this zero, and usrc_freelist_lock() initializes it again. */
struct usrcache_freelist {
	pthread_mutex_t lock;
	struct usrcache_item **pool;
	size_t nr_free, pool_capacity;

	bool initialized;
	bool forked;
	bool use_stacks;
	bool resizing;
	unsigned int waiters;
	unsigned int cooldown;		/* locked calls to go before stacks open again */
	pthread_t resizer;
	int resizer_cancel;		/* its cancellation state, to restore */
	int grow_error;			/* of the latest failed growth */
	pthread_cond_t changed;		/* the pool gained items, or resizing ended */
	struct list slabs;
	struct usrcache_freelist_stats stats;	/* in_use is computed on demand */

	size_t nr_handles;
	struct list open;		/* the open stacks */
	struct list closed_in_put;	/* stacks that were closed while their @putting was set */
	struct stack threads[USRC_THREAD_NUMBERS];	/* by number; that of 0 is never used */
};

static inline struct freelist_settings *settings_of(const struct usrcache_freelist *list)
{
	return (struct freelist_settings *)list - 1;
}

static inline const struct usrcache_freelist_attr *attr_of(const struct usrcache_freelist *list)
{
	return &settings_of(list)->attr;
}

static inline bool is_checking(const struct usrcache_freelist *list)
{
	return attr_of(list)->flags & USRCACHE_FREELIST_CHECK;
}

/* Is this a forked child, whose list registers with the parent's adapters? Needs the lock. */
static inline bool belongs_to_parent(const struct usrcache_freelist *list)
{
	return list->forked && attr_of(list)->n_caches;
}

static inline struct stack *handle_of(struct usrcache_freelist_local *local)
{
	return container_of(local, struct stack, top);
}

static inline struct usrcache_freelist **list_behind(struct stack *handle)
{
	return (struct usrcache_freelist **)handle - 1;
}

/* The calling thread's stack, or NULL if it has no number. */
static inline struct stack *own_stack(struct usrcache_freelist *list)
{
	return likely(usrc_self->number) ? &list->threads[usrc_self->number] : NULL;
}

static inline struct slab *slab_of(const struct usrcache_item *item)
{
	return (struct slab *)item->priv[PRIV_SLAB];
}

static inline struct usrcache_item *slab_item(const struct freelist_settings *settings,
					      const struct slab *slab, size_t index)
{
	return (struct usrcache_item *)(slab->descriptors + index * settings->item_stride);
}

static inline size_t align_up(size_t n, size_t align)
{
	return (n + align - 1) & -align;
}

#define fail_null(what) usrc_fail(-EINVAL, "A NULL pointer was passed as " what ": pass a real one.")

#pragma GCC visibility push(hidden)

/* Call these without the lock. */

/* settings.c */
int usrc_freelist_read_attr(struct freelist_settings *settings,
			    const struct usrcache_freelist_attr *attr);
bool usrc_slab_fits(const struct freelist_settings *settings, size_t count);

/* slab.c */
int usrc_slab_create(const struct freelist_settings *settings, size_t least, size_t most,
		     struct slab **slab);
void usrc_slab_destroy(const struct freelist_settings *settings, struct slab *slab);
void usrc_slabs_destroy(const struct freelist_settings *settings, struct list *slabs);

/* freelist.c */
void usrc_freelist_lock(struct usrcache_freelist *list);
int usrc_freelist_fail_in_child(void);
int usrc_freelist_fail_reentry(void);

/*
 * get.c: the slow paths, which take the lock. A get has tried @stack without the lock, unless that
 * is NULL, and lowered its count by @lowered, or for the second by one.
 */
int usrc_freelist_get_slow(struct usrcache_freelist *list, struct stack *stack, size_t lowered,
			   struct usrcache_item **items, size_t count);
int usrc_freelist_wait_slow(struct usrcache_freelist *list, struct stack *stack, int64_t timeout_ns,
			    int (*progress)(void *arg), void *arg, struct usrcache_item **item);

/* put.c: the same. This one is for a put that has not touched a stack. */
int usrc_freelist_put_slow(struct usrcache_freelist *list, struct usrcache_item *const *items,
			   size_t count);
/* This is for a put that has counted its items in @stack, and then found that full or closed. */
void usrc_freelist_finish_put(struct usrcache_freelist *list, struct stack *stack);

/* Call these with the lock. A sleep and a growth drop it and take it again. */

/* freelist.c */
void usrc_freelist_sleep(struct usrcache_freelist *list, const struct timespec *until);

/* resize.c */
int usrc_freelist_grow(struct usrcache_freelist *list, size_t count);

/* stack.c */
void usrc_pool_add(struct usrcache_freelist *list, struct usrcache_item *const *items,
		   size_t count);
void usrc_stacks_reclaim(struct usrcache_freelist *list);
size_t usrc_stacks_count(struct usrcache_freelist *list);
bool usrc_stacks_in_put(const struct usrcache_freelist *list);
/* These three are for the stack's user, or for whoever has borrowed its ended thread's number. */
void usrc_stack_empty(struct usrcache_freelist *list, struct stack *stack, size_t count);
void usrc_stack_refill(struct usrcache_freelist *list, struct stack *stack);
void usrc_stack_make_room(struct usrcache_freelist *list, struct stack *stack);

#pragma GCC visibility pop

static inline void usrc_freelist_unlock(struct usrcache_freelist *list)
{
	pthread_mutex_unlock(&list->lock);
}

/* Is the caller inside one of the list's own callbacks? Needs the lock. */
static inline bool called_from_resizer(const struct usrcache_freelist *list)
{
	return list->resizing && pthread_equal(list->resizer, pthread_self());
}

#endif
