// SPDX-License-Identifier: MIT
/* A list from create to destroy, its lock, and how it starts again in a forked child. */
#include <time.h>

#include "core/pages.h"
#include "freelist/freelist.h"

static void start(struct usrcache_freelist *list)
{
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&list->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	list_init(&list->slabs);
	list->started = true;
}

/*
 * A child's mutex is zero, which is unlocked. The child does without stashes,
 * since the fast put could not tell its own items from the parent's.
 */
void usrc_freelist_lock(struct usrcache_freelist *list)
{
	pthread_mutex_lock(&list->lock);
	if (likely(list->started))
		return;
	list->forked = true;
	blueprint_of(list)->generation++;
	start(list);
}

/* Every stash must be closed. It may return early. */
void usrc_freelist_sleep(struct usrcache_freelist *list, const struct timespec *until)
{
	int cancel;

	/* A thread cancelled here would die with the lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	list->waiters++;
	if (until)
		pthread_cond_timedwait(&list->changed, &list->lock, until);
	else
		pthread_cond_wait(&list->changed, &list->lock);
	list->waiters--;
	pthread_setcancelstate(cancel, NULL);
}

int usrc_freelist_fail_disowned(void)
{
	return usrc_fail(-EPERM,
			 "This free list's registrations belong to the parent process: make a new list in the child.");
}

int usrc_freelist_fail_reentry(void)
{
	return usrc_fail(-EDEADLK,
			 "A free list cannot grow or shrink inside its own callback: make this call afterwards.");
}

/* The whole pages before the list, for its copy of attr.caches and its blueprint. */
static size_t preamble_bytes(const struct blueprint *blueprint)
{
	return align_up(blueprint->attr.n_caches * sizeof(void *) + sizeof(*blueprint),
			usrc_page_size());
}

static struct usrcache_freelist *list_alloc(const struct blueprint *blueprint)
{
	size_t preamble = preamble_bytes(blueprint);
	struct usrcache_freelist *list;
	struct usrcache **caches;

	caches = usrc_pages_alloc(preamble + sizeof(*list), USRC_FORK_COPY);
	if (!caches)
		return NULL;
	list = (struct usrcache_freelist *)((char *)caches + preamble);
	if (!usrc_pages_zero_in_child(list, sizeof(*list))) {
		usrc_pages_free(caches, preamble + sizeof(*list));
		return NULL;
	}
	for (size_t i = 0; i < blueprint->attr.n_caches; i++)
		caches[i] = blueprint->attr.caches[i];
	*blueprint_of(list) = *blueprint;
	blueprint_of(list)->attr.caches = caches;
	return list;
}

/* Called with the lock, when every item is in the depot. */
static void list_free(struct usrcache_freelist *list)
{
	size_t preamble = preamble_bytes(blueprint_of(list));

	/* A destructor that calls the list finds it empty, and unable to grow. */
	list->nr_free = 0;
	list->stats.items = 0;
	list->resizing = true;
	list->resizer = pthread_self();
	usrc_freelist_unlock(list);

	usrc_slabs_destroy(blueprint_of(list), &list->slabs);
	usrc_pages_free(list->depot, list->depot_room * sizeof(void *));
	pthread_cond_destroy(&list->changed);
	pthread_mutex_destroy(&list->lock);
	usrc_pages_free((char *)list - preamble, preamble + sizeof(*list));
}

int usrcache_freelist_create(const struct usrcache_freelist_attr *attr,
			     struct usrcache_freelist **list)
{
	struct blueprint blueprint = {};
	struct usrcache_freelist *made;
	int err;

	if (!list)
		return fail_null("the list");
	err = usrc_freelist_plan(&blueprint, attr);
	if (err)
		return err;
	made = list_alloc(&blueprint);
	if (!made)
		return usrc_fail(-ENOMEM,
				 "Cannot map a free list with MADV_WIPEONFORK: free some memory, and use Linux 4.14 or later.");
	start(made);
	made->use_stashes = !is_checking(made) && usrc_fence_threads_init();

	err = usrcache_freelist_reserve(made, blueprint.attr.initial);
	if (err) {
		usrc_freelist_lock(made);
		list_free(made);
		return err;
	}
	*list = made;
	return 0;
}

/* Needs the lock. */
static size_t count_in_use(const struct usrcache_freelist *list)
{
	size_t nr_free = list->nr_free + usrc_stashes_count(list);

	return list->stats.items - min_size(nr_free, list->stats.items);
}

int usrcache_freelist_get_stats(struct usrcache_freelist *list,
				struct usrcache_freelist_stats *stats)
{
	struct usrcache_freelist_stats now;

	if (!list)
		return fail_null("the list");
	usrc_freelist_lock(list);
	now = list->stats;
	now.in_use = count_in_use(list);
	usrc_freelist_unlock(list);
	return usrc_copy_out(stats, &now, sizeof(now),
			     offsetofend(struct usrcache_freelist_stats, bad_puts),
			     "usrcache_freelist_stats");
}

int usrcache_freelist_destroy(struct usrcache_freelist *list)
{
	size_t in_use;

	if (!list)
		return 0;
	usrc_freelist_lock(list);
	usrc_stashes_reclaim(list);
	in_use = count_in_use(list);
	if (in_use || list->waiters || list->resizing) {
		usrc_freelist_unlock(list);
		return usrc_fail(-EBUSY,
				 "The free list is in use, with %zu items out: put them all, and let other calls on it return.",
				 in_use);
	}
	list_free(list);
	return 0;
}
