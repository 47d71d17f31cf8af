// SPDX-License-Identifier: MIT
/* A get's slow path: take from the pool, grow, reclaim from other threads, or wait. */
#include <sched.h>
#include <time.h>

#include "freelist/freelist.h"

#define NS_PER_SEC 1000000000ULL

/* How long a waiter sleeps at a time: after growth has failed, and otherwise. */
#define RETRY_NS (NS_PER_SEC / 100)
#define SLEEP_NS (NS_PER_SEC * 3600)

/* The result of an attempt to find items. */
struct outcome {
	int err;
	bool has_message;		/* usrcache_last_error() already describes err */
};

/*
 * Returns the error of another thread's growth. It drops the lock to set the message, because
 * that may call the program's allocator. Counting as a waiter makes a destroy fail meanwhile.
 */
static int share_grow_error(struct usrcache_freelist *list)
{
	int err = list->grow_error;

	list->waiters++;
	usrc_freelist_unlock(list);
	usrc_set_error(err,
		       "Another thread has just failed to grow the free list (%m): put some items, or see to the memory and memlock limits.");
	usrc_freelist_lock(list);
	list->waiters--;
	return err;
}

/*
 * Gets @count items into the pool. On success the lock has been held since they arrived,
 * so a thread that grows the list always gets its items. A nonzero @err is the error of
 * a recent growth, and means that growing is not to be tried again yet.
 *
 * It grows before it reclaims from other threads. Otherwise a list that is only just large
 * enough would move items from one thread to another for ever.
 */
static struct outcome fill_pool(struct usrcache_freelist *list, size_t count, int err)
{
	const struct usrcache_freelist_attr *attr = attr_of(list);
	uint64_t failures = list->stats.grow_failures;
	struct stack *own = own_stack(list);

	if (belongs_to_parent(list))
		return (struct outcome) { -EPERM, false };
	while (list->nr_free < count) {
		/* The caller's own items cost no barrier. A get through a handle has not tried them. */
		if (own && own->top.limit) {
			usrc_stack_empty(list, own, own->top.count);
			continue;
		}
		if (!err && !list->resizing && list->stats.items < attr->max) {
			err = usrc_freelist_grow(list, max_size(attr->grow_by, count - list->nr_free));
			continue;
		}
		if (!list_empty(&list->open)) {
			usrc_stacks_reclaim(list);
			continue;
		}
		if (err)
			return (struct outcome) { err, true };
		if (!list->resizing)
			return (struct outcome) { -EAGAIN, false };
		if (called_from_resizer(list))
			return (struct outcome) { -EDEADLK, false };
		usrc_freelist_sleep(list, NULL);
		/* Share the resizer's failure, or its retries could keep us here past any deadline. */
		if (list->stats.grow_failures != failures)
			err = share_grow_error(list);
	}
	return (struct outcome) { 0, false };
}

/* Takes the items, and refills @stack unless that is NULL. */
static void take(struct usrcache_freelist *list, struct stack *stack,
		 struct usrcache_item **items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		items[i] = list->pool[--list->nr_free];
		if (is_checking(list))
			items[i]->priv[PRIV_OUT] = true;
	}
	if (stack)
		usrc_stack_refill(list, stack);
}

/* Takes the items, or reports the error in @outcome. It drops the lock. */
static int finish_get(struct usrcache_freelist *list, struct stack *stack, struct outcome outcome,
		      struct usrcache_item **items, size_t count)
{
	size_t max = attr_of(list)->max;

	if (outcome.err)
		list->stats.get_failures++;
	else
		take(list, stack, items, count);
	usrc_freelist_unlock(list);

	if (!outcome.err || outcome.has_message)
		return outcome.err;
	if (outcome.err == -EPERM)
		return usrc_freelist_fail_in_child();
	if (outcome.err == -EDEADLK)
		return usrc_freelist_fail_reentry();
	if (outcome.err == -ETIMEDOUT)
		return usrc_fail(outcome.err,
				 "No item was put in time, and the free list is at its max of %zu: wait longer, or raise max.",
				 max);
	return usrc_fail(outcome.err,
			 "The free list is at its max of %zu items, and too many are in use: put some, wait with usrcache_freelist_get_wait(), or raise max.",
			 max);
}

/*
 * Takes the lock, and returns the stack that the get is to refill, or NULL. It undoes what the get
 * did without the lock, and leaves the stack empty and closed. So its items count towards this get,
 * and a callback may use the stack.
 */
static struct stack *begin_get(struct usrcache_freelist *list, struct stack *stack, size_t lowered)
{
	if (!stack) {
		usrc_thread_attach();
		stack = own_stack(list);
		lowered = 0;
	}
	usrc_freelist_lock(list);
	if (stack)
		usrc_stack_empty(list, stack, stack->top.count + lowered);
	return stack;
}

int usrc_freelist_get_slow(struct usrcache_freelist *list, struct stack *stack, size_t lowered,
			   struct usrcache_item **items, size_t count)
{
	stack = begin_get(list, stack, lowered);
	return finish_get(list, stack, fill_pool(list, count, 0), items, count);
}

struct usrcache_item *usrcache_freelist_local_get_slow(struct usrcache_freelist_local *local)
{
	struct stack *handle = local ? handle_of(local) : NULL;
	struct usrcache_item *item = NULL;
	int err = handle ? usrc_freelist_get_slow(*list_behind(handle), handle, 1, &item, 1) :
			   fail_null("the handle");

	if (err)
		errno = -err;
	return item;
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

/* Calls @progress with the lock dropped. Counting as a waiter makes a destroy fail meanwhile. */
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

static bool put_would_help(const struct usrcache_freelist *list, struct outcome outcome)
{
	return outcome.has_message ? list->stats.items > 0 : outcome.err == -EAGAIN;
}

static struct outcome wait_for_item(struct usrcache_freelist *list, uint64_t deadline,
				    int (*progress)(void *arg), void *arg)
{
	struct outcome outcome = fill_pool(list, 1, 0);
	uint64_t retry = monotonic_ns() + RETRY_NS;

	list->stats.waits += put_would_help(list, outcome);
	while (put_would_help(list, outcome)) {
		uint64_t now = monotonic_ns(), wake = outcome.has_message ? retry : now + SLEEP_NS;
		int err = 0;

		/* Keep the message of a failed growth, which names the better remedy. */
		if (now >= deadline)
			return (struct outcome) { -ETIMEDOUT, outcome.has_message };
		if (progress)
			err = make_progress(list, progress, arg);
		else
			sleep_until(list, wake < deadline ? wake : deadline);
		if (err)
			return (struct outcome) { err, true };

		if (outcome.has_message && monotonic_ns() < retry) {
			outcome = fill_pool(list, 1, outcome.err);
		} else {
			outcome = fill_pool(list, 1, 0);
			retry = monotonic_ns() + RETRY_NS;
		}
	}
	return outcome;
}

int usrc_freelist_wait_slow(struct usrcache_freelist *list, struct stack *stack, int64_t timeout_ns,
			    int (*progress)(void *arg), void *arg, struct usrcache_item **item)
{
	uint64_t deadline = timeout_ns < 0 ? UINT64_MAX : monotonic_ns() + timeout_ns;
	struct outcome outcome;
	int cancel;

	stack = begin_get(list, stack, 1);
	/* A thread cancelled in @progress would never decrement list->waiters. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	outcome = wait_for_item(list, deadline, progress, arg);
	pthread_setcancelstate(cancel, NULL);
	return finish_get(list, stack, outcome, item, 1);
}
