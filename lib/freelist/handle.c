// SPDX-License-Identifier: MIT
/*
 * Handles: the library's side of the stack that <usrcache/freelist_local.h> inlines.
 *
 * 1. Only the handle's user writes the count and the slots, and only it opens the stack,
 *    under the lock. An inlined call changes the count first and looks at the limit second.
 *    If the stack is closed, it then calls the library.
 * 2. Any thread may close a stack, under the lock. It clears the limit, makes every thread
 *    execute a barrier, and reads the count. It moves that many items to the pool, notes the
 *    number in @taken, and never waits for the user.
 * 3. The count that it reads includes every call that found the stack open. At most one call
 *    comes after those, because that one finds it closed and blocks on the lock. The closer
 *    may or may not have seen that call's count, and the call learns which from @taken:
 *
 *		the closer saw it			it did not
 *	get	the top item is still in its slot	every item is in the pool
 *	put	the new item is in the pool		the new item is yet to be put
 *
 * 4. So the only item that a closer can leave behind belongs to a call that is still running.
 */
#include "freelist/freelist.h"
#include "watch/fork.h"

/* How many items are in a stack that its user may be changing. */
static size_t count_now(const struct handle *handle)
{
	/* Pairs with the release in usrcache_freelist_publish(). */
	size_t count = load_acquire(&handle->stack.count);

	/* A get has found it empty. */
	return count == SIZE_MAX ? 0 : count;
}

/* Clears every open stack's limit. usrc_handles_collect() must follow, after a barrier. */
void usrc_handles_close(struct usrcache_freelist *list)
{
	const struct list *head = &list->open_handles;

	for (struct list *link = head->next; link != head; link = link->next)
		WRITE_ONCE(container_of(link, struct handle, link)->stack.limit, 0);
}

void usrc_handles_collect(struct usrcache_freelist *list)
{
	while (!list_empty(&list->open_handles)) {
		struct handle *handle = container_of(list->open_handles.next, struct handle, link);

		handle->taken = count_now(handle);
		usrc_pool_add(list, handle->slots, handle->taken);
		list_del(&handle->link);
	}
}

/* Counts the items in open stacks. One that is on the move may be counted twice, or missed. */
size_t usrc_handles_count(const struct usrcache_freelist *list)
{
	const struct list *head = &list->open_handles;
	size_t count = 0;

	for (const struct list *link = head->next; link != head; link = link->next)
		count += count_now(container_of(link, struct handle, link));
	return count;
}

/* The rest is for the handle's user only. */

/* Closes the stack, and moves to the pool those of its first @count items that no closer took. */
static void empty(struct usrcache_freelist *list, struct handle *handle, size_t count)
{
	if (handle->stack.limit)
		list_del(&handle->link);
	if (count > handle->taken)
		usrc_pool_add(list, handle->slots + handle->taken, count - handle->taken);
	handle->taken = 0;
	handle->stack.count = 0;
	WRITE_ONCE(handle->stack.limit, 0);
}

/* Opens the stack if it may, and returns whether it is open. */
static bool try_open(struct usrcache_freelist *list, struct handle *handle)
{
	if (handle->stack.limit)
		return true;
	/*
	 * Forget the items that a closer took. Even after usrc_handle_undo_get() there may be
	 * some: a callback may have opened the stack since, and another thread closed it.
	 */
	empty(list, handle, handle->stack.count);
	if (!usrc_freelist_may_cache(list))
		return false;
	WRITE_ONCE(handle->stack.limit, settings_of(list)->tcache_limit);
	list_add(&handle->link, &list->open_handles);
	return true;
}

/*
 * Undoes an inlined get that failed. It leaves the stack empty and closed, so that a reclaim
 * needs no barrier on its account, and a callback may use the handle.
 */
void usrc_handle_undo_get(struct usrcache_freelist *list, struct handle *handle)
{
	empty(list, handle, handle->stack.count + 1);
}

/*
 * Undoes an inlined put that failed, and makes room. Returns false if a closer has moved the
 * item to the pool. It may then be in use or freed already, so the caller must not touch it.
 */
bool usrc_handle_undo_put(struct usrcache_freelist *list, struct handle *handle)
{
	struct usrcache_freelist_stack *stack = &handle->stack;
	bool undone = stack->count-- > handle->taken;

	if (try_open(list, handle) && stack->count > stack->limit / 2) {
		usrc_pool_add(list, handle->slots + stack->limit / 2, stack->count - stack->limit / 2);
		stack->count = stack->limit / 2;
	}
	return undone;
}

void usrc_handle_refill(struct usrcache_freelist *list, struct handle *handle)
{
	struct usrcache_freelist_stack *stack = &handle->stack;

	if (try_open(list, handle))
		stack->count = usrc_pool_refill(list, handle->slots, stack->count, stack->limit);
}

/* These two take the lock. */

int usrcache_freelist_local_open(struct usrcache_freelist *list,
				 struct usrcache_freelist_local **local)
{
	struct handle *handle;

	if (!list || !local)
		return fail_null("the list or the handle");
	handle = usrc_fork_alloc(sizeof(struct usrcache_freelist *), sizeof(*handle));
	if (!handle)
		return usrc_fail(-ENOMEM,
				 "No memory for a handle: free some, or use usrcache_freelist_get().");
	*list_behind(handle) = list;
	handle->counted = true;
	usrc_freelist_lock(list);
	list->nr_handles++;
	usrc_freelist_unlock(list);
	*local = (struct usrcache_freelist_local *)&handle->stack;
	return 0;
}

void usrcache_freelist_local_close(struct usrcache_freelist_local *local)
{
	struct handle *handle;

	if (!local)
		return;
	handle = handle_of(local);
	/* One that a child has inherited holds nothing, and its list may be gone. */
	if (handle->counted) {
		struct usrcache_freelist *list = *list_behind(handle);

		usrc_freelist_lock(list);
		empty(list, handle, handle->stack.count);
		list->nr_handles--;
		usrc_freelist_unlock(list);
	}
	usrc_fork_free(handle, sizeof(struct usrcache_freelist *), sizeof(*handle));
}
