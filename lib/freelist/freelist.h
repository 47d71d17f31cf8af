/* SPDX-License-Identifier: MIT */
/*
 * Inside a free list.
 *
 * An item is in exactly one place: out with the program, in the depot, or in one
 * thread's stash. The depot has room for every item, so a put needs no memory.
 * stash.c says how stashes are shared.
 *
 * One mutex guards everything but open stashes. No code of the program's runs
 * under it. Slabs are made and unmade with the mutex dropped, by one thread at a
 * time, the resizer; only it changes the slabs and the number of items.
 *
 * No stash is open while a thread waits, so every put then locks and wakes it.
 */
#ifndef USRC_FREELIST_H
#define USRC_FREELIST_H

#include <pthread.h>
#include <usrcache/freelist.h>

#include "core/error.h"
#include "core/list.h"
#include "core/thread.h"

/* Makes a stash 1 KiB. */
#define STASH_ITEMS 126

/* No slab is larger, so that adding alignments and headers to one cannot wrap. */
#define MAX_SLAB_BYTES (SIZE_MAX / 4)

/* The words of usrcache_item.priv. */
enum {
	PRIV_SLAB,
	PRIV_OUT,	/* the lock; kept only under USRCACHE_FREELIST_CHECK */
};

/* It heads the pages that hold its descriptors. */
struct slab {
	struct list link;
	size_t bytes;			/* of those pages */
	char *descriptors;
	size_t count;			/* of constructed items */
	size_t nr_free;			/* the lock; means something only during a trim */
	void *payloads;
	size_t payload_bytes;
	unsigned long generation;
	const struct usrcache_reg *regs[];
};

/* The free items that one thread keeps at hand. */
struct stash {
	unsigned int count;
	unsigned int limit;		/* 0: closed */
	bool busy;			/* its owner is in a fast path */
	bool closing;			/* the lock */
	struct usrcache_item *items[STASH_ITEMS];
} __aligned(2 * CACHE_LINE);

/* What a forked child inherits. It lies just before the list, and after attr.caches. */
struct blueprint {
	struct usrcache_freelist_attr attr;	/* with the defaults filled in */
	size_t item_stride, payload_stride;
	unsigned int stash_limit;
	unsigned long generation;		/* the lock; each child counts one more */
};

/* A forked child finds all of this zero, and starts it again when it first locks. */
struct usrcache_freelist {
	pthread_mutex_t lock;
	struct usrcache_item **depot;
	size_t nr_free, depot_room;

	bool started;
	bool forked;
	bool use_stashes;
	bool resizing;
	unsigned int waiters;
	unsigned int cooldown;		/* locked calls to go before stashes open again */
	unsigned int nr_open, stashes_end;
	pthread_t resizer;
	int resizer_cancel;		/* its cancellation state before */
	int grow_error;			/* the last */
	pthread_cond_t changed;		/* the depot gained items, or resizing ended */
	struct list slabs;
	struct usrcache_freelist_stats stats;	/* in_use is worked out when asked for */

	struct stash stashes[USRC_THREAD_NUMBERS];
};

static inline struct blueprint *blueprint_of(const struct usrcache_freelist *list)
{
	return (struct blueprint *)list - 1;
}

static inline const struct usrcache_freelist_attr *attr_of(const struct usrcache_freelist *list)
{
	return &blueprint_of(list)->attr;
}

static inline bool is_checking(const struct usrcache_freelist *list)
{
	return attr_of(list)->flags & USRCACHE_FREELIST_CHECK;
}

/* Needs the lock. The adapters belong to the parent. */
static inline bool is_disowned(const struct usrcache_freelist *list)
{
	return list->forked && attr_of(list)->n_caches;
}

static inline struct slab *slab_of(const struct usrcache_item *item)
{
	return (struct slab *)item->priv[PRIV_SLAB];
}

static inline struct usrcache_item *slab_item(const struct blueprint *blueprint,
					      const struct slab *slab, size_t index)
{
	return (struct usrcache_item *)(slab->descriptors + index * blueprint->item_stride);
}

static inline size_t align_up(size_t n, size_t align)
{
	return (n + align - 1) & -align;
}

#define fail_null(what) usrc_fail(-EINVAL, "A NULL pointer was passed as " what ": pass a real one.")

#pragma GCC visibility push(hidden)

/* Without the lock. */

/* blueprint.c */
int usrc_freelist_plan(struct blueprint *blueprint, const struct usrcache_freelist_attr *attr);
bool usrc_slab_fits(const struct blueprint *blueprint, size_t count);

/* slab.c. A failed constructor may leave both an error and a shorter slab. */
int usrc_slab_create(const struct blueprint *blueprint, size_t least, size_t most,
		     struct slab **slab);
void usrc_slab_destroy(const struct blueprint *blueprint, struct slab *slab);
void usrc_slabs_destroy(const struct blueprint *blueprint, struct list *slabs);

/* life.c */
void usrc_freelist_lock(struct usrcache_freelist *list);
int usrc_freelist_fail_disowned(void);
int usrc_freelist_fail_reentry(void);

/* get.c and put.c: the locked paths. */
int usrc_depot_get(struct usrcache_freelist *list, struct usrcache_item **items, size_t count);
int usrc_depot_wait(struct usrcache_freelist *list, int64_t timeout_ns,
		    int (*progress)(void *arg), void *arg, struct usrcache_item **item);
int usrc_depot_put(struct usrcache_freelist *list, struct usrcache_item *const *items,
		   size_t count);

/* With the lock. Those marked "drops it" have it again when they return. */

/* life.c: drops it. @until is on CLOCK_MONOTONIC, or NULL. */
void usrc_freelist_sleep(struct usrcache_freelist *list, const struct timespec *until);

/* put.c */
void usrc_depot_add(struct usrcache_freelist *list, struct usrcache_item *const *items,
		    size_t count);

/* resize.c: drops it. Nobody may be resizing, and the list must be below its maximum. */
int usrc_freelist_grow(struct usrcache_freelist *list, size_t count);

/* stash.c. The first three are about the caller's own stash. */
void usrc_stash_refill(struct usrcache_freelist *list);
void usrc_stash_spill(struct usrcache_freelist *list);
bool usrc_stash_drain(struct usrcache_freelist *list);
void usrc_stashes_reclaim(struct usrcache_freelist *list);
size_t usrc_stashes_count(const struct usrcache_freelist *list);

#pragma GCC visibility pop

static inline void usrc_freelist_unlock(struct usrcache_freelist *list)
{
	pthread_mutex_unlock(&list->lock);
}

/* Needs the lock. */
static inline bool called_from_resizer(const struct usrcache_freelist *list)
{
	return list->resizing && pthread_equal(list->resizer, pthread_self());
}

#endif
