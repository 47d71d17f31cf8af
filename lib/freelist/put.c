// SPDX-License-Identifier: MIT
/* Puts that take the lock, and the checking of them. */
#include <string.h>

#include "freelist/freelist.h"

enum verdict {
	PUT_GOOD,
	PUT_INHERITED,
	PUT_TWICE,
	PUT_FOREIGN,
};

void usrc_depot_add(struct usrcache_freelist *list, struct usrcache_item *const *items,
		    size_t count)
{
	/* Only a bad put that went unchecked could overrun the depot. */
	count = min_size(count, list->depot_room - list->nr_free);
	if (!count)
		return;
	memcpy(list->depot + list->nr_free, items, count * sizeof(void *));
	list->nr_free += count;
	if (list->waiters)
		pthread_cond_broadcast(&list->changed);
}

/* By its address alone: it may point anywhere. */
static bool is_our_item(const struct usrcache_freelist *list, const struct usrcache_item *item)
{
	size_t stride = blueprint_of(list)->item_stride;

	for (const struct list *link = list->slabs.next; link != &list->slabs; link = link->next) {
		const struct slab *slab = container_of(link, struct slab, link);
		uintptr_t offset = (uintptr_t)item - (uintptr_t)slab->descriptors;

		if (offset < slab->count * stride)
			return offset % stride == 0;
	}
	return false;
}

static enum verdict judge(const struct usrcache_freelist *list, struct usrcache_item *item)
{
	if (is_checking(list)) {
		/* A child has no record of its parent's slabs, so it cannot tell. */
		if (!is_our_item(list, item))
			return list->forked ? PUT_INHERITED : PUT_FOREIGN;
		if (!item->priv[PRIV_OUT])
			return PUT_TWICE;
		item->priv[PRIV_OUT] = false;
	} else if (list->forked && slab_of(item)->generation != blueprint_of(list)->generation) {
		return PUT_INHERITED;
	}
	return PUT_GOOD;
}

/* Drops the lock meanwhile. We count as a waiter, to keep destroy away. */
static int report(struct usrcache_freelist *list, const void *item, enum verdict verdict)
{
	const struct usrcache_freelist_attr *attr = attr_of(list);
	int cancel;

	list->stats.bad_puts++;
	list->waiters++;
	usrc_freelist_unlock(list);
	if (verdict == PUT_TWICE)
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

int usrc_depot_put(struct usrcache_freelist *list, struct usrcache_item *const *items,
		   size_t count)
{
	int err = 0;

	usrc_thread_attach();
	usrc_freelist_lock(list);
	usrc_stash_spill(list);
	for (size_t i = 0; i < count; i++) {
		enum verdict verdict;

		if (!items[i])
			continue;
		verdict = judge(list, items[i]);
		if (verdict == PUT_GOOD)
			usrc_depot_add(list, &items[i], 1);
		else if (verdict != PUT_INHERITED)
			err = report(list, items[i], verdict);
	}
	usrc_freelist_unlock(list);
	return err;
}
