/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_FREELIST_LOCAL_H
#define USRCACHE_FREELIST_LOCAL_H

#include <usrcache/freelist.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: A free list's get and put, inlined into the caller
 *
 * A handle gives one thread at a time a get and a put that seldom make a call. It
 * may pass between threads under a lock of the caller's. Any number of handles, and
 * of threads with none, may share a list. Any put, through any handle of the list or
 * through none, takes back what any get returned.
 *
 * A handle keeps some free items, but they remain the list's. A get that would fail
 * or wait, and a trim, take them back with no help from the handle's user. To wait
 * for an item, or to take several, use the calls of <usrcache/freelist.h>.
 *
 * A handle keeps as many items as a thread cache does. Taking them back costs a
 * membarrier() call even in a program with one thread. Every call takes the list's lock
 * under %USRCACHE_FREELIST_CHECK, in a forked child, and where membarrier() is refused,
 * but not because there are many threads.
 *
 * In a forked child a handle stays open, and does what the list does there. One that
 * was inherited does not hold up the child's usrcache_freelist_destroy(), after which
 * it can only be closed.
 */

struct usrcache_freelist_local;

/**
 * usrcache_freelist_local_open() - Make a handle for inlined gets and puts
 * @list: The list.
 * @local: Receives the handle.
 *
 * Close it before destroying the list. It takes two pages, so make one for a thread
 * or a lock, and not for a message.
 *
 * Return: 0, -EINVAL or -ENOMEM.
 */
int usrcache_freelist_local_open(struct usrcache_freelist *list,
				 struct usrcache_freelist_local **local);

/**
 * usrcache_freelist_local_close() - Free a handle
 * @local: The handle, which no other thread is using. NULL does nothing.
 *
 * Its free items go back to the list. Items that were got through it stay in use
 * until they are put.
 */
void usrcache_freelist_local_close(struct usrcache_freelist_local *local);

/*
 * What follows, up to usrcache_freelist_local_get(), is for the inline calls alone.
 *
 * It is compiled into programs, so its layout and meaning never change. A library that
 * leaves @limit at 0 gets every call. It need only supply one slot, and set @count to 0
 * again in each call, before it runs any of the program's code, which may use the handle.
 */

/* A handle is the address of this. The slots follow it: at least @limit + 1 item pointers. */
struct usrcache_freelist_stack {
	size_t count;	/* of the slots that are full; only the handle's user writes it */
	size_t limit;	/* any thread may set it to 0, which closes the stack */
};

/**
 * usrcache_freelist_local_get_slow() - The part of usrcache_freelist_local_get() that is not inlined
 * @local: The handle, whose count has been lowered, even if it was 0. Or NULL.
 *
 * Programs do not call this themselves.
 *
 * Return: As usrcache_freelist_get().
 */
struct usrcache_item *usrcache_freelist_local_get_slow(struct usrcache_freelist_local *local) USRCACHE_NOPLT;

/**
 * usrcache_freelist_local_put_slow() - The part of usrcache_freelist_local_put() that is not inlined
 * @local: The handle, whose count has been raised.
 * @item: The item, which is also in the top slot.
 *
 * Programs do not call this themselves.
 */
void usrcache_freelist_local_put_slow(struct usrcache_freelist_local *local,
				      struct usrcache_item *item) USRCACHE_NOPLT;

static inline struct usrcache_item **usrcache_freelist_slots(struct usrcache_freelist_stack *stack)
{
	return (struct usrcache_item **)(stack + 1);
}

/*
 * Sets the count, and then returns nonzero if @slot is below the limit. That fails if the
 * stack is closed, if a put found it full, or if a get found it empty and @slot wrapped.
 * The orderings, and what each pairs with:
 *
 * 1. The count is a release (stlr on arm64). A thread that takes the items back reads it
 *    with an acquire, and so sees the slots, and all that was written to their items.
 * 2. Only a compiler barrier lies between that store and the load of the limit, so both x86-64
 *    and arm64 may do the load first. A thread that closes the stack makes up for that with
 *    membarrier(), after it clears the limit and before it reads the count. Either it sees
 *    our count, or we see the stack closed.
 * 3. The limit needs no acquire. Only the handle's user opens the stack or fills a slot.
 *    Other threads only store 0, and a call that reads 0 goes on to take the list's lock.
 */
static inline int usrcache_freelist_publish(struct usrcache_freelist_stack *stack, size_t count,
					    size_t slot)
{
	__atomic_store_n(&stack->count, count, __ATOMIC_RELEASE);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return slot < __atomic_load_n(&stack->limit, __ATOMIC_RELAXED);
}

/**
 * usrcache_freelist_local_get() - usrcache_freelist_get(), inlined
 * @local: The handle, which no other thread is using.
 *
 * Return: As usrcache_freelist_get().
 */
static inline struct usrcache_item *usrcache_freelist_local_get(struct usrcache_freelist_local *local)
{
	struct usrcache_freelist_stack *stack = (struct usrcache_freelist_stack *)local;
	struct usrcache_item *item;
	size_t top;

	if (__builtin_expect(!local, 0))
		return usrcache_freelist_local_get_slow(local);
	top = stack->count - 1;
	if (__builtin_expect(!usrcache_freelist_publish(stack, top, top), 0))
		return usrcache_freelist_local_get_slow(local);
	item = usrcache_freelist_slots(stack)[top];
	/* Tells the compiler that the caller's test for NULL is for the slow path only. */
	if (!item)
		__builtin_unreachable();
	return item;
}

/**
 * usrcache_freelist_local_put() - usrcache_freelist_put(), inlined
 * @local: A handle of the item's list, which no other thread is using.
 * @item: The item, from any get. NULL does nothing.
 */
static inline void usrcache_freelist_local_put(struct usrcache_freelist_local *local,
					       struct usrcache_item *item)
{
	struct usrcache_freelist_stack *stack = (struct usrcache_freelist_stack *)local;
	size_t top;

	if (__builtin_expect(!local || !item, 0))
		return;
	top = stack->count;
	usrcache_freelist_slots(stack)[top] = item;
	if (__builtin_expect(!usrcache_freelist_publish(stack, top + 1, top), 0))
		usrcache_freelist_local_put_slow(local, item);
}

#ifdef __cplusplus
}
#endif

#endif
