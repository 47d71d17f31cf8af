// SPDX-License-Identifier: MIT
/*
 * Gets and puts on the calling thread's own stack, with no lock, atomic instruction or shared
 * write. They take the same steps as a handle's inlined calls: see stack.c.
 */
#include "freelist/freelist.h"

/* If this fails, the stack's count has been lowered all the same. */
static inline bool pop(struct stack *stack, struct usrcache_item **item)
{
	size_t top = stack->top.count - 1;

	if (unlikely(!usrcache_freelist_publish(&stack->top, top, top)))
		return false;
	*item = stack->slots[top];
	return true;
}

/* Counts the items that have been placed in the slots, up to @count. */
static inline void push(struct usrcache_freelist *list, struct stack *stack, size_t count)
{
	WRITE_ONCE(stack->putting, true);
	if (likely(usrcache_freelist_publish(&stack->top, count, count - 1)))
		/* This is our last access to the list. It pairs with the acquires in stack.c. */
		store_release(&stack->putting, false);
	else
		usrc_freelist_finish_put(list, stack);
}

static __noinline struct usrcache_item *get_locked(struct usrcache_freelist *list, struct stack *stack)
{
	struct usrcache_item *item = NULL;
	int err = list ? usrc_freelist_get_slow(list, stack, 1, &item, 1) : fail_null("the list");

	if (err)
		errno = -err;
	return item;
}

__aligned(CACHE_LINE) struct usrcache_item *usrcache_freelist_get(struct usrcache_freelist *list)
{
	struct stack *stack = likely(list) ? own_stack(list) : NULL;
	struct usrcache_item *item;

	return likely(stack && pop(stack, &item)) ? item : get_locked(list, stack);
}

int usrcache_freelist_get_wait(struct usrcache_freelist *list, int64_t timeout_ns,
			       int (*progress)(void *arg), void *arg, struct usrcache_item **item)
{
	struct stack *stack;

	if (unlikely(!list || !item))
		return fail_null("the list or the item");
	stack = own_stack(list);
	if (likely(stack && pop(stack, item)))
		return 0;
	return usrc_freelist_wait_slow(list, stack, timeout_ns, progress, arg, item);
}

int usrcache_freelist_get_bulk(struct usrcache_freelist *list, struct usrcache_item **items,
			       size_t count)
{
	struct stack *stack;
	size_t have;

	if (unlikely(!list || (!items && count)))
		return fail_null("the list or the items");
	if (unlikely(!count))
		return 0;
	if (unlikely(count > attr_of(list)->max))
		return usrc_fail(-EINVAL, "%zu items are more than the free list's max of %zu: ask for fewer.",
				 count, attr_of(list)->max);
	stack = own_stack(list);
	have = likely(stack) ? stack->top.count : 0;
	if (unlikely(count > have))
		return usrc_freelist_get_slow(list, stack, 0, items, count);
	if (unlikely(!usrcache_freelist_publish(&stack->top, have - count, have - count)))
		return usrc_freelist_get_slow(list, stack, count, items, count);
	for (size_t i = 0; i < count; i++)
		items[i] = stack->slots[--have];
	return 0;
}

static __noinline void put_locked(struct usrcache_freelist *list, struct usrcache_item *item)
{
	usrc_freelist_put_slow(list, &item, 1);
}

__aligned(CACHE_LINE) void usrcache_freelist_put(struct usrcache_freelist *list,
						 struct usrcache_item *item)
{
	struct stack *stack;
	size_t have;

	if (unlikely(!list || !item))
		return;
	stack = own_stack(list);
	if (unlikely(!stack)) {
		put_locked(list, item);
		return;
	}
	have = stack->top.count;
	stack->slots[have] = item;
	push(list, stack, have + 1);
}

int usrcache_freelist_put_bulk(struct usrcache_freelist *list, struct usrcache_item *const *items,
			       size_t count)
{
	struct stack *stack;
	size_t have, limit;

	if (unlikely(!list || (!items && count)))
		return fail_null("the list or the items");
	stack = own_stack(list);
	limit = likely(stack) ? READ_ONCE(stack->top.limit) : 0;
	if (unlikely(!limit || count > limit - stack->top.count))
		return usrc_freelist_put_slow(list, items, count);
	have = stack->top.count;
	for (size_t i = 0; i < count; i++)
		if (likely(items[i]))
			stack->slots[have++] = items[i];
	if (likely(have != stack->top.count))
		push(list, stack, have);
	return 0;
}
