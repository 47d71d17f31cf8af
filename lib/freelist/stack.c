// SPDX-License-Identifier: MIT
/*
 * Stacks: how a thread or a handle keeps free items, and how the list takes them back. All the
 * functions here need the lock. The calls that need none are in thread.c for a thread's stack, and
 * in <usrcache/freelist_local.h> for a handle's.
 *
 * 1. Only the stack's user writes the count and the slots, and only it opens the stack, under
 *    the lock. Without the lock, a call changes the count first and looks at the limit second.
 *    If the stack is closed, it then takes the lock.
 * 2. Any thread may close a stack, under the lock. It clears the limit, makes every thread
 *    execute a barrier, and reads the count. It moves that many items to the pool, notes the
 *    number in @taken, and never waits for the user.
 * 3. The count that it reads includes every call that found the stack open. At most one call
 *    comes after those, because that one finds it closed and blocks on the lock. The closer
 *    may or may not have seen that call's count, and the call learns which from @taken:
 *
 *		the closer saw that count		it did not
 *	get	the call's items are still in the slots	every item is in the pool
 *	put	the call's items are in the pool	they are yet to be put
 *
 * 4. So the only items that a closer can leave behind belong to a call that is still running.
 * 5. A put may thus be running although its item is in the pool, so the list must not be
 *    destroyed yet. An open handle prevents that anyway. A thread sets @putting instead.
 */
#include <string.h>
#include <time.h>

#include "freelist/freelist.h"

/*
 * How many slow-path calls stacks stay closed for after a reclaim. It spaces out the
 * barriers when threads compete for a few items.
 */
#define COOLDOWN 256

#define UNFENCED_SLEEP_NS 50000000

#define for_each_stack(stack, head)							\
	for (struct list *link_ = (head)->next, *next_;					\
	     next_ = link_->next, (stack) = container_of(link_, struct stack, link), link_ != (head); \
	     link_ = next_)

/* Pushes items on the pool, and wakes the waiters. */
void usrc_pool_add(struct usrcache_freelist *list, struct usrcache_item *const *items,
		   size_t count)
{
	/* Only a bad put that went unchecked could overrun the pool. */
	count = min_size(count, list->pool_capacity - list->nr_free);
	if (!count)
		return;
	memcpy(list->pool + list->nr_free, items, count * sizeof(void *));
	list->nr_free += count;
	if (list->waiters)
		pthread_cond_broadcast(&list->changed);
}

static void unlink_stack(struct stack *stack)
{
	if (stack->link.next)
		list_del(&stack->link);
	stack->link.next = NULL;
}

/* Closes the stack, and moves to the pool those of its first @count items that no closer took. */
void usrc_stack_empty(struct usrcache_freelist *list, struct stack *stack, size_t count)
{
	unlink_stack(stack);
	if (count > stack->taken)
		usrc_pool_add(list, stack->slots + stack->taken, count - stack->taken);
	stack->taken = 0;
	stack->top.count = 0;
	WRITE_ONCE(stack->top.limit, 0);
}

/*
 * Opens the stack if it may, and returns whether it is open. A closed stack is emptied first, since
 * its count may still include items that a closer took. Asking counts towards a cooldown's end.
 */
static bool try_open(struct usrcache_freelist *list, struct stack *stack)
{
	if (stack->top.limit)
		return true;
	usrc_stack_empty(list, stack, stack->top.count);
	if (!list->use_stacks || list->waiters)
		return false;
	if (list->cooldown) {
		list->cooldown--;
		return false;
	}
	stack->thread = stack->is_handle ? 0 : stack - list->threads;
	WRITE_ONCE(stack->top.limit, settings_of(list)->stack_limit);
	list_add(&stack->link, &list->open);
	return true;
}

/* These two bring a stack to half of its limit, which leaves equal room for gets and for puts. */

void usrc_stack_refill(struct usrcache_freelist *list, struct stack *stack)
{
	struct usrcache_freelist_stack *top = &stack->top;
	size_t count;

	if (!try_open(list, stack) || top->count >= top->limit / 2)
		return;
	/* Leave half of the pool, or the next thread would have to grow the list. */
	count = min_size(top->limit / 2 - top->count, (list->nr_free + 1) / 2);
	list->nr_free -= count;
	memcpy(stack->slots + top->count, list->pool + list->nr_free, count * sizeof(void *));
	top->count += count;
}

void usrc_stack_make_room(struct usrcache_freelist *list, struct stack *stack)
{
	struct usrcache_freelist_stack *top = &stack->top;

	if (!try_open(list, stack) || top->count <= top->limit / 2)
		return;
	usrc_pool_add(list, stack->slots + top->limit / 2, top->count - top->limit / 2);
	top->count = top->limit / 2;
}

/* How many items are in a stack that its user may be changing. */
static size_t count_now(const struct stack *stack)
{
	/* Pairs with the release in usrcache_freelist_publish(). */
	size_t count = load_acquire(&stack->top.count);

	/* A get has found it empty. */
	return count == SIZE_MAX ? 0 : count;
}

/*
 * Makes every user see its limit cleared, or us see its count. Pairs with the compiler barrier
 * in usrcache_freelist_publish().
 */
static void fence_users(struct usrcache_freelist *list)
{
	struct timespec left = { .tv_nsec = UNFENCED_SLEEP_NS };
	int cancel;

	list->stats.reclaims++;
	list->cooldown = COOLDOWN;
	if (usrc_fence_threads())
		return;
	/*
	 * A seccomp filter now forbids membarrier(). Stop using stacks, and in place
	 * of this one barrier, wait far longer than any processor buffers a store.
	 */
	list->use_stacks = false;
	/* A thread cancelled here would exit with the lock held. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	while (nanosleep(&left, &left) && errno == EINTR)
		;
	pthread_setcancelstate(cancel, NULL);
}

/* Closes every stack, without dropping the lock. The pool then has every free item. */
void usrc_stacks_reclaim(struct usrcache_freelist *list)
{
	struct stack *stack;
	bool others = false;

	for_each_stack(stack, &list->open) {
		WRITE_ONCE(stack->top.limit, 0);
		others |= stack != own_stack(list);
	}
	if (others)
		fence_users(list);
	for_each_stack(stack, &list->open) {
		stack->taken = count_now(stack);
		usrc_pool_add(list, stack->slots, stack->taken);
		unlink_stack(stack);
		/* After the count, so that we see the flag of any put whose items we have taken. */
		if (load_acquire(&stack->putting))
			list_add(&stack->link, &list->closed_in_put);
	}
}

/* Tells whether a put whose items have been reclaimed may still look at the list. */
bool usrc_stacks_in_put(const struct usrcache_freelist *list)
{
	const struct stack *stack;

	for_each_stack(stack, &list->closed_in_put)
		if (load_acquire(&stack->putting))
			return true;
	return false;
}

/*
 * Counts the items in stacks. One that passes between threads meanwhile may be counted twice, or
 * missed. The items of ended threads are moved to the pool instead, so that later calls visit
 * only the threads that are alive.
 */
size_t usrc_stacks_count(struct usrcache_freelist *list)
{
	struct stack *stack;
	size_t count = 0;

	for_each_stack(stack, &list->open) {
		if (stack->thread && usrc_thread_borrow_number(stack->thread)) {
			usrc_stack_empty(list, stack, stack->top.count);
			usrc_thread_return_number(stack->thread);
		} else {
			count += count_now(stack);
		}
	}
	return count;
}
