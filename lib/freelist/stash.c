// SPDX-License-Identifier: MIT
/*
 * Stashes: get and put with no lock, no atomic instruction and no shared write.
 *
 * 1. A stash belongs to a thread number, so it has one owner at a time. Only the
 *    owner opens it, under the lock. Stash 0, which threads share, never opens.
 * 2. Without the lock, the owner touches the items and changes the count only
 *    while it has set busy, and only if it found the stash open after setting it.
 * 3. Any thread may close a stash, under the lock. It clears the limit, makes
 *    every thread execute a barrier, and waits until busy is clear. Either the
 *    owner sees the stash closed, or the closer sees it busy. From then on the
 *    items are the closer's, and it moves them to the depot before it unlocks.
 * 4. So whenever the lock is free a closed stash is empty, and with all of them
 *    closed the depot holds every free item. An owner that is idle, or has ended,
 *    need do nothing for that.
 * 5. Clearing busy is the last that a successful fast path does to the list, so
 *    whoever has closed the stashes and found every item may free it.
 */
#include <sched.h>
#include <string.h>
#include <time.h>

#include "freelist/freelist.h"

/* Locked calls between one barrier and the next, when threads compete for few items. */
#define COOLDOWN 256

#define YIELDS_BEFORE_SLEEP 16
#define OWNER_SLEEP_NS 50000
#define UNFENCED_SLEEP_NS 50000000

static inline struct stash *own_stash(struct usrcache_freelist *list)
{
	struct stash *stash = &list->stashes[usrc_self->number];

	/* Or gcc works the address out afresh for each field. */
	__asm__("" : "+r"(stash));
	return stash;
}

/* Returns the limit, which is 0 if the stash must be left alone. */
static inline unsigned int stash_enter(struct stash *stash)
{
	WRITE_ONCE(stash->busy, true);
	/* The other half is usrc_fence_threads(). */
	barrier();
	return READ_ONCE(stash->limit);
}

static inline void stash_leave(struct stash *stash)
{
	/* Release: a closer sees the stash, and what was written to its items. */
	store_release(&stash->busy, false);
}

static inline bool stash_pop(struct stash *stash, struct usrcache_item **item)
{
	unsigned int limit = stash_enter(stash), top = READ_ONCE(stash->count) - 1;

	/* One test for both: an empty stash wraps, and nothing is below a closed one's limit. */
	if (unlikely(top >= limit)) {
		stash_leave(stash);
		return false;
	}
	*item = stash->items[top];
	WRITE_ONCE(stash->count, top);
	stash_leave(stash);
	return true;
}

static __noinline struct usrcache_item *get_locked(struct usrcache_freelist *list)
{
	struct usrcache_item *item = NULL;
	int err = list ? usrc_depot_get(list, &item, 1) : fail_null("the list");

	if (err)
		errno = -err;
	return item;
}

__aligned(CACHE_LINE) struct usrcache_item *usrcache_freelist_get(struct usrcache_freelist *list)
{
	struct usrcache_item *item;

	if (likely(list && stash_pop(own_stash(list), &item)))
		return item;
	return get_locked(list);
}

int usrcache_freelist_get_wait(struct usrcache_freelist *list, int64_t timeout_ns,
			       int (*progress)(void *arg), void *arg, struct usrcache_item **item)
{
	if (unlikely(!list || !item))
		return fail_null("the list or the item");
	if (likely(stash_pop(own_stash(list), item)))
		return 0;
	return usrc_depot_wait(list, timeout_ns, progress, arg, item);
}

int usrcache_freelist_get_bulk(struct usrcache_freelist *list, struct usrcache_item **items,
			       size_t count)
{
	struct stash *stash;
	unsigned int limit, have;

	if (unlikely(!list || (!items && count)))
		return fail_null("the list or the items");
	if (unlikely(!count))
		return 0;
	stash = own_stash(list);
	limit = stash_enter(stash);
	have = READ_ONCE(stash->count);
	if (unlikely(!limit || count > have)) {
		stash_leave(stash);
		return usrc_depot_get(list, items, count);
	}
	for (size_t i = 0; i < count; i++)
		items[i] = stash->items[--have];
	WRITE_ONCE(stash->count, have);
	stash_leave(stash);
	return 0;
}

static __noinline void put_locked(struct usrcache_freelist *list, struct usrcache_item *item)
{
	usrc_depot_put(list, &item, 1);
}

__aligned(CACHE_LINE) void usrcache_freelist_put(struct usrcache_freelist *list,
						 struct usrcache_item *item)
{
	struct stash *stash;
	unsigned int limit, have;

	if (unlikely(!list || !item))
		return;
	stash = own_stash(list);
	limit = stash_enter(stash);
	have = READ_ONCE(stash->count);
	if (unlikely(have >= limit)) {
		stash_leave(stash);
		put_locked(list, item);
		return;
	}
	stash->items[have] = item;
	WRITE_ONCE(stash->count, have + 1);
	stash_leave(stash);
}

int usrcache_freelist_put_bulk(struct usrcache_freelist *list, struct usrcache_item *const *items,
			       size_t count)
{
	struct stash *stash;
	unsigned int limit, have;

	if (unlikely(!list || (!items && count)))
		return fail_null("the list or the items");
	stash = own_stash(list);
	limit = stash_enter(stash);
	have = READ_ONCE(stash->count);
	if (unlikely(!limit || count > limit - have)) {
		stash_leave(stash);
		return usrc_depot_put(list, items, count);
	}
	for (size_t i = 0; i < count; i++)
		if (likely(items[i]))
			stash->items[have++] = items[i];
	WRITE_ONCE(stash->count, have);
	stash_leave(stash);
	return 0;
}

/* All that follows needs the lock. */

/* Opens the caller's stash if it may. Returns it, or NULL if it stays closed. */
static struct stash *stash_open(struct usrcache_freelist *list)
{
	unsigned int number = usrc_self->number;
	struct stash *stash = &list->stashes[number];

	if (stash->limit)
		return stash;
	if (!number || !list->use_stashes || list->waiters)
		return NULL;
	if (list->cooldown) {
		list->cooldown--;
		return NULL;
	}
	WRITE_ONCE(stash->limit, blueprint_of(list)->stash_limit);
	list->nr_open++;
	list->stashes_end = max_size(list->stashes_end, number + 1);
	return stash;
}

static void stash_shrink(struct usrcache_freelist *list, struct stash *stash, unsigned int keep)
{
	if (stash->count <= keep)
		return;
	usrc_depot_add(list, stash->items + keep, stash->count - keep);
	WRITE_ONCE(stash->count, keep);
}

/* Half full is as far as can be from the next visit to the depot, whichever way. */
void usrc_stash_refill(struct usrcache_freelist *list)
{
	struct stash *stash = stash_open(list);
	size_t n;

	if (!stash || stash->count >= stash->limit / 2)
		return;
	/* Leave some, or the next thread would grow the list for want of them. */
	n = min_size(stash->limit / 2 - stash->count, (list->nr_free + 1) / 2);
	list->nr_free -= n;
	memcpy(stash->items + stash->count, list->depot + list->nr_free, n * sizeof(void *));
	WRITE_ONCE(stash->count, stash->count + n);
}

void usrc_stash_spill(struct usrcache_freelist *list)
{
	struct stash *stash = stash_open(list);

	if (stash)
		stash_shrink(list, stash, stash->limit / 2);
}

/* Returns whether it held anything. */
bool usrc_stash_drain(struct usrcache_freelist *list)
{
	struct stash *stash = own_stash(list);
	bool any = stash->count;

	stash_shrink(list, stash, 0);
	return any;
}

static void doze(long ns)
{
	struct timespec left = { .tv_nsec = ns };
	int cancel;

	/* We have the lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	while (nanosleep(&left, &left) && errno == EINTR)
		;
	pthread_setcancelstate(cancel, NULL);
}

/* The owner is a few instructions from leaving, but may need our processor for them. */
static void wait_for_owner(const struct stash *stash)
{
	for (unsigned int tries = 0; load_acquire(&stash->busy); tries++) {
		if (tries < YIELDS_BEFORE_SLEEP)
			sched_yield();
		else
			doze(OWNER_SLEEP_NS);
	}
}

static void fence_owners(struct usrcache_freelist *list)
{
	list->stats.reclaims++;
	list->cooldown = COOLDOWN;
	if (usrc_fence_threads())
		return;
	/*
	 * A seccomp filter has come since the list was made. Give stashes up, and
	 * this once wait far longer than any processor keeps a store to itself.
	 */
	list->use_stashes = false;
	doze(UNFENCED_SLEEP_NS);
}

/* Closes every stash, without dropping the lock. The depot then has all that is free. */
void usrc_stashes_reclaim(struct usrcache_freelist *list)
{
	struct stash *stash, *end = list->stashes + list->stashes_end;
	bool others = list->nr_open > !!own_stash(list)->limit;

	if (!list->nr_open)
		return;
	for (stash = list->stashes; stash < end; stash++) {
		if (stash->limit) {
			stash->closing = true;
			WRITE_ONCE(stash->limit, 0);
		}
	}
	if (others)
		fence_owners(list);
	for (stash = list->stashes; stash < end; stash++) {
		if (stash->closing) {
			wait_for_owner(stash);
			stash_shrink(list, stash, 0);
			stash->closing = false;
		}
	}
	list->nr_open = 0;
}

/* An item that passes between threads meanwhile may be counted twice, or missed. */
size_t usrc_stashes_count(const struct usrcache_freelist *list)
{
	size_t count = 0;

	for (unsigned int i = 0; i < list->stashes_end; i++)
		count += READ_ONCE(list->stashes[i].count);
	return count;
}
