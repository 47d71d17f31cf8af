// SPDX-License-Identifier: MIT
/*
 * Thread caches: the fast paths, with no lock, atomic instruction or shared write.
 *
 * 1. A tcache belongs to a thread number, so it has one owner at a time. Only the
 *    owner opens it, under the lock. Tcache 0, which threads share, never opens.
 * 2. Without the lock, the owner touches the items and changes the count only
 *    while it has set busy, and only if it found the tcache open after setting it.
 * 3. Any thread may close a tcache, under the lock. It clears the limit, makes
 *    every thread execute a barrier, and waits until busy is clear. Either the
 *    owner sees the tcache closed, or the closer sees it busy. From then on the
 *    items are the closer's, and it moves them to the pool before it unlocks.
 * 4. So whenever the lock is free a closed tcache is empty, and with all of them
 *    closed the pool holds every free item. An owner that is idle, or has ended,
 *    need do nothing for that. If it has ended, a closer may borrow its number, and
 *    then needs no barrier.
 * 5. Clearing busy is a successful fast path's last access to the list, so
 *    whoever has closed the tcaches and found every item may free it.
 */
#include <sched.h>
#include <time.h>

#include "freelist/freelist.h"

/*
 * How many slow-path calls tcaches stay closed for after a reclaim. It spaces out the
 * barriers when threads compete for a few items.
 */
#define COOLDOWN 256

#define YIELDS_BEFORE_SLEEP 16
#define OWNER_SLEEP_NS 50000
#define UNFENCED_SLEEP_NS 50000000

static inline struct tcache *own_tcache(struct usrcache_freelist *list)
{
	struct tcache *tcache = &list->tcaches[usrc_self->number];

	/* Keep the address in a register: gcc would compute it again for each field. */
	__asm__("" : "+r"(tcache));
	return tcache;
}

/* Marks the tcache busy, and returns its limit. If that is 0, do not touch the items. */
static inline unsigned int tcache_enter(struct tcache *tcache)
{
	WRITE_ONCE(tcache->busy, true);
	/* Orders the store before the load. Pairs with the membarrier in fence_owners(). */
	barrier();
	return READ_ONCE(tcache->limit);
}

static inline void tcache_leave(struct tcache *tcache)
{
	/* Pairs with wait_for_owner(): a closer sees our writes to the tcache and its items. */
	store_release(&tcache->busy, false);
}

static inline bool tcache_pop(struct tcache *tcache, struct usrcache_item **item)
{
	unsigned int limit = tcache_enter(tcache), top = READ_ONCE(tcache->count) - 1;

	/* This catches an empty tcache, where top wraps, and a closed one, whose limit is 0. */
	if (unlikely(top >= limit)) {
		tcache_leave(tcache);
		return false;
	}
	*item = tcache->items[top];
	WRITE_ONCE(tcache->count, top);
	tcache_leave(tcache);
	return true;
}

static __noinline struct usrcache_item *get_locked(struct usrcache_freelist *list)
{
	struct usrcache_item *item = NULL;
	int err = list ? usrc_freelist_get_slow(list, &item, 1) : fail_null("the list");

	if (err)
		errno = -err;
	return item;
}

__aligned(CACHE_LINE) struct usrcache_item *usrcache_freelist_get(struct usrcache_freelist *list)
{
	struct usrcache_item *item;

	if (likely(list && tcache_pop(own_tcache(list), &item)))
		return item;
	return get_locked(list);
}

int usrcache_freelist_get_wait(struct usrcache_freelist *list, int64_t timeout_ns,
			       int (*progress)(void *arg), void *arg, struct usrcache_item **item)
{
	if (unlikely(!list || !item))
		return fail_null("the list or the item");
	if (likely(tcache_pop(own_tcache(list), item)))
		return 0;
	return usrc_freelist_wait_slow(list, timeout_ns, progress, arg, item);
}

int usrcache_freelist_get_bulk(struct usrcache_freelist *list, struct usrcache_item **items,
			       size_t count)
{
	struct tcache *tcache;
	unsigned int limit, have;

	if (unlikely(!list || (!items && count)))
		return fail_null("the list or the items");
	if (unlikely(!count))
		return 0;
	tcache = own_tcache(list);
	limit = tcache_enter(tcache);
	have = READ_ONCE(tcache->count);
	if (unlikely(!limit || count > have)) {
		tcache_leave(tcache);
		return usrc_freelist_get_slow(list, items, count);
	}
	for (size_t i = 0; i < count; i++)
		items[i] = tcache->items[--have];
	WRITE_ONCE(tcache->count, have);
	tcache_leave(tcache);
	return 0;
}

static __noinline void put_locked(struct usrcache_freelist *list, struct usrcache_item *item)
{
	usrc_freelist_put_slow(list, &item, 1);
}

__aligned(CACHE_LINE) void usrcache_freelist_put(struct usrcache_freelist *list,
						 struct usrcache_item *item)
{
	struct tcache *tcache;
	unsigned int limit, have;

	if (unlikely(!list || !item))
		return;
	tcache = own_tcache(list);
	limit = tcache_enter(tcache);
	have = READ_ONCE(tcache->count);
	if (unlikely(have >= limit)) {
		tcache_leave(tcache);
		put_locked(list, item);
		return;
	}
	tcache->items[have] = item;
	WRITE_ONCE(tcache->count, have + 1);
	tcache_leave(tcache);
}

int usrcache_freelist_put_bulk(struct usrcache_freelist *list, struct usrcache_item *const *items,
			       size_t count)
{
	struct tcache *tcache;
	unsigned int limit, have;

	if (unlikely(!list || (!items && count)))
		return fail_null("the list or the items");
	tcache = own_tcache(list);
	limit = tcache_enter(tcache);
	have = READ_ONCE(tcache->count);
	if (unlikely(!limit || count > limit - have)) {
		tcache_leave(tcache);
		return usrc_freelist_put_slow(list, items, count);
	}
	for (size_t i = 0; i < count; i++)
		if (likely(items[i]))
			tcache->items[have++] = items[i];
	WRITE_ONCE(tcache->count, have);
	tcache_leave(tcache);
	return 0;
}

/* All that follows needs the lock. */

/* Opens the caller's tcache if it may. Returns it, or NULL if it stays closed. */
static struct tcache *tcache_open(struct usrcache_freelist *list)
{
	unsigned int number = usrc_self->number;
	struct tcache *tcache = &list->tcaches[number];

	if (tcache->limit)
		return tcache;
	if (!number || !usrc_freelist_may_cache(list))
		return NULL;
	WRITE_ONCE(tcache->limit, settings_of(list)->tcache_limit);
	list->open[list->nr_open++] = number;
	return tcache;
}

/* Moves all but @keep of its items to the pool. */
static void tcache_shrink(struct usrcache_freelist *list, struct tcache *tcache, unsigned int keep)
{
	if (tcache->count <= keep)
		return;
	usrc_pool_add(list, tcache->items + keep, tcache->count - keep);
	WRITE_ONCE(tcache->count, keep);
}

void usrc_tcache_refill(struct usrcache_freelist *list)
{
	struct tcache *tcache = tcache_open(list);

	if (tcache)
		WRITE_ONCE(tcache->count,
			   usrc_pool_refill(list, tcache->items, tcache->count, tcache->limit));
}

void usrc_tcache_flush_half(struct usrcache_freelist *list)
{
	struct tcache *tcache = tcache_open(list);

	if (tcache)
		tcache_shrink(list, tcache, tcache->limit / 2);
}

/* Empties the caller's tcache into the pool. Returns whether it held anything. */
bool usrc_tcache_drain(struct usrcache_freelist *list)
{
	struct tcache *tcache = own_tcache(list);
	bool any = tcache->count;

	tcache_shrink(list, tcache, 0);
	return any;
}

static void sleep_ns(long ns)
{
	struct timespec left = { .tv_nsec = ns };
	int cancel;

	/* A thread cancelled here would exit with the lock held. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	while (nanosleep(&left, &left) && errno == EINTR)
		;
	pthread_setcancelstate(cancel, NULL);
}

/* Waits for the owner to leave its fast path. It yields, since the owner may be preempted. */
static void wait_for_owner(const struct tcache *tcache)
{
	for (unsigned int tries = 0; load_acquire(&tcache->busy); tries++) {
		if (tries < YIELDS_BEFORE_SLEEP)
			sched_yield();
		else
			sleep_ns(OWNER_SLEEP_NS);
	}
}

/*
 * Makes every owner see its limit cleared, or us see its busy flag or its handle's count. Pairs
 * with the compiler barriers in tcache_enter() and usrcache_freelist_publish().
 */
static void fence_owners(struct usrcache_freelist *list)
{
	list->stats.reclaims++;
	list->cooldown = COOLDOWN;
	if (usrc_fence_threads())
		return;
	/*
	 * A seccomp filter now forbids membarrier(). Stop using tcaches, and in place
	 * of this one barrier, wait far longer than any processor buffers a store.
	 */
	list->use_tcaches = false;
	sleep_ns(UNFENCED_SLEEP_NS);
}

/* Closes every tcache and stack, without dropping the lock. The pool then has every free item. */
void usrc_tcaches_reclaim(struct usrcache_freelist *list)
{
	bool others = list->nr_open > !!own_tcache(list)->limit || !list_empty(&list->open_handles);

	for (unsigned int i = 0; i < list->nr_open; i++)
		WRITE_ONCE(list->tcaches[list->open[i]].limit, 0);
	usrc_handles_close(list);
	if (others)
		fence_owners(list);
	usrc_handles_collect(list);
	for (unsigned int i = 0; i < list->nr_open; i++) {
		struct tcache *tcache = &list->tcaches[list->open[i]];

		wait_for_owner(tcache);
		tcache_shrink(list, tcache, 0);
	}
	list->nr_open = 0;
}

/* Closes the tcache of thread @number and returns true, if that thread has exited. */
static bool close_if_exited(struct usrcache_freelist *list, unsigned int number)
{
	struct tcache *tcache = &list->tcaches[number];

	if (!usrc_thread_borrow_number(number))
		return false;
	WRITE_ONCE(tcache->limit, 0);
	tcache_shrink(list, tcache, 0);
	usrc_thread_return_number(number);
	return true;
}

/*
 * Counts the items in tcaches. One that passes between threads meanwhile may be counted
 * twice, or missed. The items of exited threads are moved to the pool instead, so that
 * later calls visit only the threads that are alive.
 */
size_t usrc_tcaches_count(struct usrcache_freelist *list)
{
	unsigned int nr_open = 0;
	size_t count = 0;

	for (unsigned int i = 0; i < list->nr_open; i++) {
		unsigned int number = list->open[i];

		if (close_if_exited(list, number))
			continue;
		list->open[nr_open++] = number;
		count += READ_ONCE(list->tcaches[number].count);
	}
	list->nr_open = nr_open;
	return count;
}
