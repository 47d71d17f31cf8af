// SPDX-License-Identifier: MIT
/* Adding slabs to a list and taking them away, one thread at a time. */
#include <string.h>

#include "core/pages.h"
#include "freelist/freelist.h"

static void begin_resize(struct usrcache_freelist *list)
{
	list->resizing = true;
	/* A thread cancelled in a callback would never clear list->resizing. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &list->resizer_cancel);
	list->resizer = pthread_self();
}

static void end_resize(struct usrcache_freelist *list)
{
	list->resizing = false;
	pthread_setcancelstate(list->resizer_cancel, NULL);
	pthread_cond_broadcast(&list->changed);
}

/* Waits until no thread is resizing. Returns false, and unlocks, if the caller is the resizer. */
static bool wait_for_resizer(struct usrcache_freelist *list)
{
	if (called_from_resizer(list)) {
		usrc_freelist_unlock(list);
		return false;
	}
	while (list->resizing) {
		usrc_stacks_reclaim(list);
		usrc_freelist_sleep(list, NULL);
	}
	return true;
}

static bool pool_extend(struct usrcache_freelist *list, size_t capacity)
{
	struct usrcache_item **pool;
	size_t bytes;

	if (capacity <= list->pool_capacity)
		return true;
	bytes = align_up(max_size(capacity, 2 * list->pool_capacity) * sizeof(void *), usrc_page_size());
	pool = usrc_pages_alloc(bytes, USRC_FORK_UNMAPPED);
	if (!pool)
		return false;
	if (list->pool)
		memcpy(pool, list->pool, list->nr_free * sizeof(void *));
	usrc_pages_free(list->pool, list->pool_capacity * sizeof(void *));
	list->pool = pool;
	list->pool_capacity = bytes / sizeof(void *);
	return true;
}

static bool add_slab(struct usrcache_freelist *list, struct slab *slab)
{
	struct usrcache_freelist_stats *stats = &list->stats;

	if (!pool_extend(list, stats->items + slab->count))
		return false;
	/* Backwards, so that they come out in the order of their addresses. */
	for (size_t i = slab->count; i--;) {
		struct usrcache_item *item = slab_item(settings_of(list), slab, i);

		usrc_pool_add(list, &item, 1);
	}
	list_add(&slab->link, &list->slabs);
	stats->items += slab->count;
	stats->peak_items = max_size(stats->peak_items, stats->items);
	stats->payload_bytes += slab->payload_bytes;
	stats->slabs++;
	stats->grows++;
	return true;
}

/*
 * Adds a slab of about @count items. No thread may be resizing, and the list must be below
 * its maximum. An error sets the message, and the pool may still have gained items.
 */
int usrc_freelist_grow(struct usrcache_freelist *list, size_t count)
{
	const struct freelist_settings *settings = settings_of(list);
	size_t most = settings->attr.max - list->stats.items;
	struct slab *slab = NULL;
	int err;

	begin_resize(list);
	usrc_freelist_unlock(list);
	err = usrc_slab_create(settings, min_size(count, most), most, &slab);
	usrc_freelist_lock(list);

	if (slab && !add_slab(list, slab)) {
		usrc_freelist_unlock(list);
		usrc_slab_destroy(settings, slab);
		err = usrc_fail(-ENOMEM, "No memory to keep track of more items: free some.");
		usrc_freelist_lock(list);
	}
	if (err) {
		list->stats.grow_failures++;
		list->grow_error = err;
	}
	end_resize(list);
	return err;
}

int usrcache_freelist_reserve(struct usrcache_freelist *list, size_t count)
{
	int err = 0;

	if (!list)
		return fail_null("the list");
	if (count > attr_of(list)->max || !usrc_slab_fits(settings_of(list), count))
		return usrc_fail(-EINVAL,
				 "%zu items are more than the free list's max, or than the address space holds: reserve fewer.",
				 count);

	usrc_freelist_lock(list);
	if (belongs_to_parent(list)) {
		usrc_freelist_unlock(list);
		return usrc_freelist_fail_in_child();
	}
	if (list->stats.items < count && !wait_for_resizer(list))
		return usrc_freelist_fail_reentry();
	if (list->stats.items < count)
		err = usrc_freelist_grow(list, count - list->stats.items);
	usrc_freelist_unlock(list);
	return err;
}

/* Moves idle slabs to @idle, newest first, and their items out of the pool. */
static void detach_idle(struct usrcache_freelist *list, size_t keep, struct list *idle)
{
	size_t left = list->stats.items, nr_free = 0;
	struct list *link, *next;

	usrc_stacks_reclaim(list);
	for (link = list->slabs.next; link != &list->slabs; link = link->next)
		container_of(link, struct slab, link)->nr_free = 0;
	for (size_t i = 0; i < list->nr_free; i++)
		slab_of(list->pool[i])->nr_free++;

	for (link = list->slabs.next; link != &list->slabs; link = next) {
		struct slab *slab = container_of(link, struct slab, link);

		next = link->next;
		if (slab->nr_free != slab->count || left - slab->count < keep)
			continue;
		left -= slab->count;
		slab->nr_free = 0;
		list_del(link);
		list_add_tail(link, idle);
	}

	for (size_t i = 0; i < list->nr_free; i++)
		if (slab_of(list->pool[i])->nr_free)
			list->pool[nr_free++] = list->pool[i];
	list->nr_free = nr_free;
}

int usrcache_freelist_trim(struct usrcache_freelist *list, size_t keep, size_t *freed)
{
	struct list idle;
	size_t total = 0;

	if (!list)
		return fail_null("the list");
	list_init(&idle);
	usrc_freelist_lock(list);
	if (!wait_for_resizer(list))
		return usrc_freelist_fail_reentry();
	if (list->stats.items > keep)
		detach_idle(list, keep, &idle);
	for (struct list *link = idle.next; link != &idle; link = link->next) {
		const struct slab *slab = container_of(link, struct slab, link);

		total += slab->count;
		list->stats.payload_bytes -= slab->payload_bytes;
		list->stats.slabs--;
		list->stats.trims++;
	}
	list->stats.items -= total;

	/* Keep the list from growing until these are destroyed, so that max is never exceeded. */
	begin_resize(list);
	usrc_freelist_unlock(list);
	usrc_slabs_destroy(settings_of(list), &idle);
	usrc_freelist_lock(list);
	end_resize(list);
	usrc_freelist_unlock(list);

	if (freed)
		*freed = total;
	return 0;
}
