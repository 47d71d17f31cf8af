// SPDX-License-Identifier: MIT
/* A put's slow path, and the checks of USRCACHE_FREELIST_CHECK. */
#include "freelist/freelist.h"

enum put_status {
	PUT_GOOD,
	PUT_INHERITED,
	PUT_TWICE,
	PUT_FOREIGN,
};

/* Is @item a descriptor in one of our slabs? It may be a wild pointer, so it is never read. */
static bool is_our_item(const struct usrcache_freelist *list, const struct usrcache_item *item)
{
	size_t stride = settings_of(list)->item_stride;

	for (const struct list *link = list->slabs.next; link != &list->slabs; link = link->next) {
		const struct slab *slab = container_of(link, struct slab, link);
		uintptr_t offset = (uintptr_t)item - (uintptr_t)slab->descriptors;

		if (offset < slab->count * stride)
			return offset % stride == 0;
	}
	return false;
}

static enum put_status check_put(const struct usrcache_freelist *list, struct usrcache_item *item)
{
	if (is_checking(list)) {
		/* A child has no record of its parent's slabs, so it cannot tell. */
		if (!is_our_item(list, item))
			return list->forked ? PUT_INHERITED : PUT_FOREIGN;
		if (!item->priv[PRIV_OUT])
			return PUT_TWICE;
		item->priv[PRIV_OUT] = false;
	} else if (list->forked && slab_of(item)->generation != settings_of(list)->generation) {
		return PUT_INHERITED;
	}
	return PUT_GOOD;
}

/* Calls bad_put() with the lock dropped. Counting as a waiter makes a destroy fail meanwhile. */
static int report_bad_put(struct usrcache_freelist *list, const void *item, enum put_status status)
{
	const struct usrcache_freelist_attr *attr = attr_of(list);
	int cancel;

	list->stats.bad_puts++;
	list->waiters++;
	usrc_freelist_unlock(list);
	if (status == PUT_TWICE)
		usrc_set_error(-EINVAL, "Item %p was put twice: put it once for each get.", item);
	else
		usrc_set_error(-EINVAL, "%p is not an item of this free list: put each item where it came from.",
			       item);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	if (attr->bad_put)
		attr->bad_put(attr->ctx, item, usrcache_last_error());
	pthread_setcancelstate(cancel, NULL);
	usrc_freelist_lock(list);
	list->waiters--;
	return -EINVAL;
}

/* Checks an item and adds it to the pool. It drops the lock to report a bad one. */
static int put_one(struct usrcache_freelist *list, struct usrcache_item *item)
{
	enum put_status status = check_put(list, item);

	if (status == PUT_GOOD)
		usrc_pool_add(list, &item, 1);
	else if (status != PUT_INHERITED)
		return report_bad_put(list, item, status);
	return 0;
}

int usrc_freelist_put_slow(struct usrcache_freelist *list, struct usrcache_item *const *items,
			   size_t count)
{
	int err = 0;

	usrc_thread_attach();
	usrc_freelist_lock(list);
	if (usrc_self->number)
		usrc_stack_make_room(list, own_stack(list));
	for (size_t i = 0; i < count; i++)
		if (items[i])
			err = put_one(list, items[i]) ?: err;
	usrc_freelist_unlock(list);
	return err;
}

void usrc_freelist_finish_put(struct usrcache_freelist *list, struct stack *stack)
{
	struct usrcache_item *item = NULL;

	usrc_freelist_lock(list);
	WRITE_ONCE(stack->putting, false);
	/*
	 * If a closer has taken the top item, that may be in use or freed already. Otherwise it comes
	 * off the stack, since in a list whose stacks never open, it has yet to be checked. The
	 * other items of a bulk put need no check, and reach the pool as the closed stack is emptied.
	 */
	if (stack->top.count > stack->taken)
		item = stack->slots[--stack->top.count];
	usrc_stack_make_room(list, stack);
	if (item)
		put_one(list, item);
	usrc_freelist_unlock(list);
}

void usrcache_freelist_local_put_slow(struct usrcache_freelist_local *local,
				      struct usrcache_item *item)
{
	/* The item is in the top slot too. */
	(void)item;
	usrc_freelist_finish_put(*list_behind(handle_of(local)), handle_of(local));
}
