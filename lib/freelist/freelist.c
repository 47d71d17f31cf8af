// SPDX-License-Identifier: MIT
/* Creating and destroying a list, its lock and its statistics. */
#include <time.h>

#include "core/pages.h"
#include "freelist/freelist.h"
#include "watch/fork.h"

static void init_state(struct usrcache_freelist *list)
{
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&list->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	list_init(&list->slabs);
	list_init(&list->open);
	list_init(&list->closed_in_put);
	list->initialized = true;
}

/*
 * Locks the list. The first call in a forked child finds the state zero, and so the mutex
 * unlocked, and starts an empty list. A child leaves use_stacks false, because the fast
 * put cannot tell the child's items from the parent's.
 */
void usrc_freelist_lock(struct usrcache_freelist *list)
{
	pthread_mutex_lock(&list->lock);
	if (likely(list->initialized))
		return;
	list->forked = true;
	settings_of(list)->generation++;
	init_state(list);
}

/*
 * Waits for list->changed, or until @until on CLOCK_MONOTONIC unless that is NULL. It may
 * return early. Every stack must be closed, or a put might not wake us.
 */
void usrc_freelist_sleep(struct usrcache_freelist *list, const struct timespec *until)
{
	int cancel;

	/* A thread cancelled here would exit with the lock held. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	list->waiters++;
	if (until)
		pthread_cond_timedwait(&list->changed, &list->lock, until);
	else
		pthread_cond_wait(&list->changed, &list->lock);
	list->waiters--;
	pthread_setcancelstate(cancel, NULL);
}

int usrc_freelist_fail_in_child(void)
{
	return usrc_fail(-EPERM,
			 "This free list's registrations belong to the parent process: make a new list in the child.");
}

int usrc_freelist_fail_reentry(void)
{
	return usrc_fail(-EDEADLK,
			 "A free list cannot grow or shrink inside its own callback: make this call afterwards.");
}

/* The size of what a child inherits: the copy of attr.caches, and the settings. */
static size_t inherited_size(const struct freelist_settings *settings)
{
	return settings->attr.n_caches * sizeof(void *) + sizeof(*settings);
}

static struct usrcache_freelist *list_alloc(const struct freelist_settings *settings)
{
	struct usrcache_freelist *list = usrc_fork_alloc(inherited_size(settings), sizeof(*list));
	struct usrcache **caches;

	if (!list)
		return NULL;
	caches = (struct usrcache **)settings_of(list) - settings->attr.n_caches;
	for (size_t i = 0; i < settings->attr.n_caches; i++)
		caches[i] = settings->attr.caches[i];
	*settings_of(list) = *settings;
	settings_of(list)->attr.caches = caches;
	return list;
}

/* Destroys the slabs and frees the list. Call it with the lock, and every item in the pool. */
static void list_free(struct usrcache_freelist *list)
{
	/* A destructor that calls the list finds it empty, and unable to grow. */
	list->nr_free = 0;
	list->stats.items = 0;
	list->resizing = true;
	list->resizer = pthread_self();
	usrc_freelist_unlock(list);

	usrc_slabs_destroy(settings_of(list), &list->slabs);
	usrc_pages_free(list->pool, list->pool_capacity * sizeof(void *));
	pthread_cond_destroy(&list->changed);
	pthread_mutex_destroy(&list->lock);
	usrc_fork_free(list, inherited_size(settings_of(list)), sizeof(*list));
}

int usrcache_freelist_create(const struct usrcache_freelist_attr *attr,
			     struct usrcache_freelist **list)
{
	struct freelist_settings settings = {};
	struct usrcache_freelist *made;
	int err;

	if (!list)
		return fail_null("the list");
	err = usrc_freelist_read_attr(&settings, attr);
	if (err)
		return err;
	made = list_alloc(&settings);
	if (!made)
		return usrc_fail(-ENOMEM,
				 "Cannot map a free list with MADV_WIPEONFORK: free some memory, and use Linux 4.14 or later.");
	init_state(made);
	made->use_stacks = !is_checking(made) && usrc_fence_threads_init();

	err = usrcache_freelist_reserve(made, settings.attr.initial);
	if (err) {
		usrc_freelist_lock(made);
		list_free(made);
		return err;
	}
	*list = made;
	return 0;
}

/* Needs the lock. */
static size_t count_in_use(struct usrcache_freelist *list)
{
	/* This comes first, because it may move items to the pool. */
	size_t cached = usrc_stacks_count(list);

	return list->stats.items - min_size(list->nr_free + cached, list->stats.items);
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

/* Reclaims every free item, and returns how many are in use. If none is, no put is running either. */
static size_t settle(struct usrcache_freelist *list)
{
	for (;;) {
		size_t in_use;

		usrc_stacks_reclaim(list);
		in_use = count_in_use(list);
		if (in_use || !usrc_stacks_in_put(list))
			return in_use;
		/* That put may need the lock. */
		usrc_freelist_unlock(list);
		usrc_pause();
		usrc_freelist_lock(list);
	}
}

int usrcache_freelist_destroy(struct usrcache_freelist *list)
{
	size_t in_use;

	if (!list)
		return 0;
	usrc_freelist_lock(list);
	/* An inlined put may still need the list after a reclaim has taken its item. */
	if (list->nr_handles) {
		usrc_freelist_unlock(list);
		return usrc_fail(-EBUSY,
				 "The free list has a handle open: call usrcache_freelist_local_close() on each first.");
	}
	in_use = settle(list);
	if (in_use || list->waiters || list->resizing) {
		usrc_freelist_unlock(list);
		return usrc_fail(-EBUSY,
				 "The free list is in use, with %zu items out: put them all, and let other calls on it return.",
				 in_use);
	}
	list_free(list);
	return 0;
}
