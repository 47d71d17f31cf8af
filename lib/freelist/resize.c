// SPDX-License-Identifier: MIT
/* Adding slabs to a list and taking them away, one thread at a time. */
#include <string.h>

#include "core/pages.h"
#include "freelist/freelist.h"

static void begin_resize(struct usrcache_freelist *list)
{
	list->resizing = true;
	/* Cancelled in a callback, it would be resizing for ever. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &list->resizer_cancel);
	list->resizer = pthread_self();
}

static void end_resize(struct usrcache_freelist *list)
{
	list->resizing = false;
	pthread_setcancelstate(list->resizer_cancel, NULL);
	pthread_cond_broadcast(&list->changed);
}

/* Returns false, with the lock dropped, if the caller would wait for itself. */
static bool wait_for_resizer(struct usrcache_freelist *list)
{
	if (called_from_resizer(list)) {
		usrc_freelist_unlock(list);
		return false;
	}
	while (list->resizing) {
		usrc_stashes_reclaim(list);
		usrc_freelist_sleep(list, NULL);
	}
	return true;
}

static bool depot_extend(struct usrcache_freelist *list, size_t room)
{
	struct usrcache_item **depot;
	size_t bytes;

	if (room <= list->depot_room)
		return true;
	bytes = align_up(max_size(room, 2 * list->depot_room) * sizeof(void *), usrc_page_size());
	depot = usrc_pages_alloc(bytes, USRC_FORK_UNMAPPED);
	if (!depot)
		return false;
	if (list->depot)
		memcpy(depot, list->depot, list->nr_free * sizeof(void *));
	usrc_pages_free(list->depot, list->depot_room * sizeof(void *));
	list->depot = depot;
	list->depot_room = bytes / sizeof(void *);
	return true;
}

static bool adopt(struct usrcache_freelist *list, struct slab *slab)
{
	struct usrcache_freelist_stats *stats = &list->stats;

	if (!depot_extend(list, stats->items + slab->count))
		return false;
	/* Backwards, so that they come out in the order of their addresses. */
	for (size_t i = slab->count; i--;) {
		struct usrcache_item *item = slab_item(blueprint_of(list), slab, i);

		usrc_depot_add(list, &item, 1);
	}
	list_add(&slab->link, &list->slabs);
	stats->items += slab->count;
	stats->peak_items = max_size(stats->peak_items, stats->items);
	stats->payload_bytes += slab->payload_bytes;
	stats->slabs++;
	stats->grows++;
	return true;
}

/* After an error the message is set, and the depot may have gained items all the same. */
int usrc_freelist_grow(struct usrcache_freelist *list, size_t count)
{
	const struct blueprint *blueprint = blueprint_of(list);
	size_t most = blueprint->attr.max - list->stats.items;
	struct slab *slab = NULL;
	int err;

	begin_resize(list);
	usrc_freelist_unlock(list);
	err = usrc_slab_create(blueprint, min_size(count, most), most, &slab);
	usrc_freelist_lock(list);

	if (slab && !adopt(list, slab)) {
		usrc_freelist_unlock(list);
		usrc_slab_destroy(blueprint, slab);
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
	if (count > attr_of(list)->max || !usrc_slab_fits(blueprint_of(list), count))
		return usrc_fail(-EINVAL,
				 "%zu items are more than the free list's max, or than the address space holds: reserve fewer.",
				 count);

	usrc_freelist_lock(list);
	if (is_disowned(list)) {
		usrc_freelist_unlock(list);
		return usrc_freelist_fail_disowned();
	}
	if (list->stats.items < count && !wait_for_resizer(list))
		return usrc_freelist_fail_reentry();
	if (list->stats.items < count)
		err = usrc_freelist_grow(list, count - list->stats.items);
	usrc_freelist_unlock(list);
	return err;
}

/* Moves idle slabs to @idle, newest first, and their items out of the depot. */
static void detach_idle(struct usrcache_freelist *list, size_t keep, struct list *idle)
{
	size_t left = list->stats.items, nr_free = 0;
	struct list *link, *next;

	usrc_stashes_reclaim(list);
	for (link = list->slabs.next; link != &list->slabs; link = link->next)
		container_of(link, struct slab, link)->nr_free = 0;
	for (size_t i = 0; i < list->nr_free; i++)
		slab_of(list->depot[i])->nr_free++;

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
		if (slab_of(list->depot[i])->nr_free)
			list->depot[nr_free++] = list->depot[i];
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

	/* Nothing grows until these are gone, so the maximum holds. */
	begin_resize(list);
	usrc_freelist_unlock(list);
	usrc_slabs_destroy(blueprint_of(list), &idle);
	usrc_freelist_lock(list);
	end_resize(list);
	usrc_freelist_unlock(list);

	if (freed)
		*freed = total;
	return 0;
}
