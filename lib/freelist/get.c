// SPDX-License-Identifier: MIT
/* Gets that take the lock: from the depot, by growing, from other threads, or by waiting. */
#include <sched.h>
#include <time.h>

#include "freelist/freelist.h"

#define NS_PER_SEC 1000000000ULL

/* How long a waiter sleeps before it tries again to grow, and at most otherwise. */
#define RETRY_NS (NS_PER_SEC / 100)
#define SLEEP_NS (NS_PER_SEC * 3600)

/* Why there is no item. */
struct lack {
	int err;
	bool explained;		/* the thread's message says so already */
};

/*
 * Returns no error once the depot holds @count items. The lock has then been held
 * since they arrived, which is why a thread that grows the list gets an item.
 *
 * Growing comes before reclaiming: a list only just large enough would otherwise
 * take items from one thread for another for ever. With @err, growth has failed
 * too recently to be tried again.
 */
static struct lack stock_depot(struct usrcache_freelist *list, size_t count, int err)
{
	const struct usrcache_freelist_attr *attr = attr_of(list);
	uint64_t failures = list->stats.grow_failures;

	if (is_disowned(list))
		return (struct lack) { -EPERM, false };
	while (list->nr_free < count) {
		if (usrc_stash_drain(list))
			continue;
		if (!err && !list->resizing && list->stats.items < attr->max) {
			err = usrc_freelist_grow(list, max_size(attr->grow_by, count - list->nr_free));
			continue;
		}
		if (list->nr_open) {
			usrc_stashes_reclaim(list);
			continue;
		}
		if (err)
			return (struct lack) { err, true };
		if (!list->resizing)
			return (struct lack) { -EAGAIN, false };
		if (called_from_resizer(list))
			return (struct lack) { -EDEADLK, false };
		usrc_freelist_sleep(list, NULL);
		/* Or a thread that keeps trying could keep us here, past any deadline. */
		if (list->stats.grow_failures != failures)
			err = usrc_fail(list->grow_error,
					"Another thread has just failed to grow the free list (%m): put some items, or see to the memory and memlock limits.");
	}
	return (struct lack) { 0, false };
}

static void take(struct usrcache_freelist *list, struct usrcache_item **items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		items[i] = list->depot[--list->nr_free];
		if (is_checking(list))
			items[i]->priv[PRIV_OUT] = true;
	}
	usrc_stash_refill(list);
}

/* Takes the items unless there is a @lack, and unlocks. */
static int finish_get(struct usrcache_freelist *list, struct lack lack,
		      struct usrcache_item **items, size_t count)
{
	size_t max = attr_of(list)->max;

	if (lack.err)
		list->stats.get_failures++;
	else
		take(list, items, count);
	usrc_freelist_unlock(list);

	if (!lack.err || lack.explained)
		return lack.err;
	if (lack.err == -EPERM)
		return usrc_freelist_fail_disowned();
	if (lack.err == -EDEADLK)
		return usrc_freelist_fail_reentry();
	if (lack.err == -ETIMEDOUT)
		return usrc_fail(lack.err,
				 "No item was put in time, and the free list is at its max of %zu: wait longer, or raise max.",
				 max);
	return usrc_fail(lack.err,
			 "The free list is at its max of %zu items, and too many are in use: put some, wait with usrcache_freelist_get_wait(), or raise max.",
			 max);
}

int usrc_depot_get(struct usrcache_freelist *list, struct usrcache_item **items, size_t count)
{
	if (count > attr_of(list)->max)
		return usrc_fail(-EINVAL, "%zu items are more than the free list's max of %zu: ask for fewer.",
				 count, attr_of(list)->max);
	usrc_thread_attach();
	usrc_freelist_lock(list);
	return finish_get(list, stock_depot(list, count, 0), items, count);
}

static uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

static void sleep_until(struct usrcache_freelist *list, uint64_t ns)
{
	struct timespec until = { .tv_sec = ns / NS_PER_SEC, .tv_nsec = ns % NS_PER_SEC };

	usrc_freelist_sleep(list, &until);
}

/* Drops the lock meanwhile. We count as a waiter, to keep destroy away. */
static int make_progress(struct usrcache_freelist *list, int (*progress)(void *arg), void *arg)
{
	int done;

	list->waiters++;
	usrc_freelist_unlock(list);
	done = progress(arg);
	if (done < 0)
		usrc_set_error(done, "The progress callback ended the wait for an item (%m): see to its error.");
	else if (!done)
		sched_yield();
	usrc_freelist_lock(list);
	list->waiters--;
	return done < 0 ? done : 0;
}

static bool put_would_help(const struct usrcache_freelist *list, struct lack lack)
{
	return lack.explained ? list->stats.items > 0 : lack.err == -EAGAIN;
}

static struct lack wait_for_stock(struct usrcache_freelist *list, uint64_t deadline,
				  int (*progress)(void *arg), void *arg)
{
	struct lack lack = stock_depot(list, 1, 0);
	uint64_t retry = monotonic_ns() + RETRY_NS;

	list->stats.waits += put_would_help(list, lack);
	while (put_would_help(list, lack)) {
		uint64_t now = monotonic_ns(), wake = lack.explained ? retry : now + SLEEP_NS;
		int err = 0;

		/* If growth failed, its message names the better remedy. */
		if (now >= deadline)
			return (struct lack) { -ETIMEDOUT, lack.explained };
		if (progress)
			err = make_progress(list, progress, arg);
		else
			sleep_until(list, wake < deadline ? wake : deadline);
		if (err)
			return (struct lack) { err, true };

		if (lack.explained && monotonic_ns() < retry) {
			lack = stock_depot(list, 1, lack.err);
		} else {
			lack = stock_depot(list, 1, 0);
			retry = monotonic_ns() + RETRY_NS;
		}
	}
	return lack;
}

int usrc_depot_wait(struct usrcache_freelist *list, int64_t timeout_ns,
		    int (*progress)(void *arg), void *arg, struct usrcache_item **item)
{
	uint64_t deadline = timeout_ns < 0 ? UINT64_MAX : monotonic_ns() + timeout_ns;
	struct lack lack;
	int cancel;

	usrc_thread_attach();
	usrc_freelist_lock(list);
	/* A thread cancelled in @progress would be a waiter for ever. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	lack = wait_for_stock(list, deadline, progress, arg);
	pthread_setcancelstate(cancel, NULL);
	return finish_get(list, lack, item, 1);
}
