// SPDX-License-Identifier: MIT
/* A cache from create to destroy, its lock, and its second life in a forked child. */
#include "cache/cache.h"
#include "cache/watches.h"
#include "core/pages.h"

static const uint64_t no_changes;

static size_t heritage_room(void)
{
	size_t page = usrc_page_size();

	return (sizeof(struct heritage) + page - 1) / page * page;
}

/* Returns why the module cannot be had, if it is wanted. */
static int start(struct usrcache *cache, bool wants_module)
{
	const struct heritage *heritage = heritage_of(cache);
	int err = wants_module ? usrc_monitor_open(&cache->monitor) : 0;

	cache->changes = &no_changes;
	cache->mode = USRCACHE_MONITOR_NONE;
	if (cache->monitor.page) {
		cache->changes = (const uint64_t *)&cache->monitor.page->changes;
		cache->mode = USRCACHE_MONITOR_KERNEL;
	} else if (heritage->attr.monitor == USRCACHE_MONITOR_MANUAL) {
		cache->mode = USRCACHE_MONITOR_MANUAL;
	}
	cache->fenced = cache->mode != USRCACHE_MONITOR_NONE && usrc_fence_threads_init();
	cache->first_id = heritage->next_id;
	cache->poll_fd = -1;
	cache->wake_fd = -1;
	list_init(&cache->free);
	list_init(&cache->lru);
	list_init(&cache->retiring);
	list_init(&cache->idle);
	store_release(&cache->started, true);
	return err;
}

static bool wants_module(const struct usrcache_attr *attr)
{
	return attr->monitor == USRCACHE_MONITOR_AUTO || attr->monitor == USRCACHE_MONITOR_KERNEL;
}

/*
 * A zeroed mutex is an unlocked one, so this works in a child too. The child
 * leaves the descriptors that it inherited open: their numbers may be reused.
 */
void usrc_cache_lock(struct usrcache *cache)
{
	const struct usrcache_attr *attr = attr_of(cache);

	pthread_mutex_lock(&cache->lock);
	if (unlikely(!cache->started)) {
		cache->forked = true;
		start(cache, wants_module(attr) && !(attr->flags & USRCACHE_NO_FORK));
	}
}

/* A backlog shuts the gate, so that even hits come to work it off, and wakes a poller. */
void usrc_cache_unlock(struct usrcache *cache)
{
	bool backlog = !list_empty(&cache->idle) || !list_empty(&cache->retiring);
	uint64_t gate = cache->collected - backlog, one = 1;

	if (cache->gate != gate)
		store_release(&cache->gate, gate);
	if (cache->wake_fd >= 0 && cache->signalled != backlog) {
		syscall(backlog ? SYS_write : SYS_read, cache->wake_fd, &one, sizeof(one));
		cache->signalled = backlog;
	}
	pthread_mutex_unlock(&cache->lock);
}

void usrc_cache_step_out(struct usrcache *cache)
{
	cache->callers++;
	usrc_cache_unlock(cache);
}

void usrc_cache_step_in(struct usrcache *cache)
{
	usrc_cache_lock(cache);
	cache->callers--;
}

const struct usrc_monitor *usrc_cache_monitor(struct usrcache *cache)
{
	if (!load_acquire(&cache->started)) {
		usrc_cache_lock(cache);
		usrc_cache_unlock(cache);
	}
	return cache->monitor.page ? &cache->monitor : NULL;
}

static void cache_free(struct usrcache *cache)
{
	if (cache->started && cache->poll_fd >= 0) {
		close(cache->poll_fd);
		close(cache->wake_fd);
	}
	usrc_monitor_close(&cache->monitor);
	usrc_index_free(&cache->index);
	usrc_entries_free(cache);
	usrc_pages_free((char *)cache - heritage_room(), heritage_room() + sizeof(*cache));
}

static struct usrcache *cache_alloc(const struct heritage *heritage)
{
	char *pages = usrc_pages_alloc(heritage_room() + sizeof(struct usrcache), USRC_FORK_COPY);
	struct usrcache *cache;

	if (!pages)
		return NULL;
	cache = (struct usrcache *)(pages + heritage_room());
	*heritage_of(cache) = *heritage;
	if (!usrc_pages_zero_in_child(cache, sizeof(*cache))) {
		cache_free(cache);
		return NULL;
	}
	return cache;
}

static int fail_memory(void)
{
	return usrc_fail(-ENOMEM,
			 "No memory for a cache, or no MADV_WIPEONFORK: free some, and use Linux 4.14 or later.");
}

int usrcache_create(const struct usrcache_attr *attr, struct usrcache **cache)
{
	struct heritage heritage = {};
	struct usrcache *made;
	int err;

	if (!cache)
		return fail_null("cache");
	err = usrc_cache_configure(&heritage, attr);
	if (err)
		return err;
	made = cache_alloc(&heritage);
	if (!made)
		return fail_memory();

	err = start(made, wants_module(&heritage.attr));
	if (err && heritage.attr.monitor == USRCACHE_MONITOR_KERNEL) {
		cache_free(made);
		return usrc_monitor_explain(err);
	}
	if (heritage.summary && !usrc_summary_add(made)) {
		cache_free(made);
		return fail_memory();
	}
	if (err && heritage.log) {
		usrc_monitor_explain(err);
		usrc_cache_print(made, "%s", usrcache_last_error());
	}
	cache_log(made, LOG_INFO, "monitor %s, max_entries %zu, max_bytes %zu",
		  usrc_monitor_name(made->mode), heritage.attr.max_entries,
		  heritage.attr.max_bytes);
	*cache = made;
	return 0;
}

static bool is_registered(const struct entry *entry)
{
	return entry->state != ENTRY_FREE;
}

static bool is_busy(const struct usrcache *cache, bool force)
{
	for (uint32_t id = cache->first_id; id < heritage_of(cache)->next_id && !force; id++) {
		const struct entry *entry = usrc_entry_at(cache, id);

		if (is_registered(entry) && usrc_entry_is_held(cache, entry))
			return true;
	}
	/* After the references: a put that we counted may still be looking at the cache. */
	for (unsigned int i = 0; i < cache->views_end; i++)
		if (load_acquire(&cache->views[i].putting))
			return true;
	return cache->callers;
}

static int forget(void *ctx, void *handle)
{
	(void)ctx;
	(void)handle;
	return 0;
}

/* Again and again, since a dereg callback may itself get and put. */
static void deregister_all(struct usrcache *cache)
{
	do {
		usrc_deregister(cache, SIZE_MAX);
		for (uint32_t id = cache->first_id; id < heritage_of(cache)->next_id; id++) {
			struct entry *entry = usrc_entry_at(cache, id);

			if (entry->state == ENTRY_LIVE)
				usrc_retire(cache, entry);
			if (is_registered(entry)) {
				list_del(&entry->link);
				usrc_set_idle(cache, entry);
			}
		}
	} while (!list_empty(&cache->idle));
}

int usrcache_destroy_ex(struct usrcache *cache, unsigned int flags)
{
	if (flags & ~(USRCACHE_DESTROY_FORCE | USRCACHE_DESTROY_FORGET))
		return usrc_fail(-EINVAL, "Unknown flags (%#x): use USRCACHE_DESTROY_*.", flags);
	if (!cache)
		return 0;

	usrc_cache_lock(cache);
	if (is_busy(cache, flags & USRCACHE_DESTROY_FORCE)) {
		usrc_cache_unlock(cache);
		return usrc_fail(-EBUSY, "Cache '%s' is in use: put every registration first.",
				 heritage_of(cache)->name);
	}
	if (flags & USRCACHE_DESTROY_FORGET)
		heritage_of(cache)->attr.dereg = forget;
	deregister_all(cache);
	usrc_cache_unlock(cache);

	usrc_summary_finish(cache);
	cache_free(cache);
	return 0;
}

int usrcache_destroy(struct usrcache *cache)
{
	return usrcache_destroy_ex(cache, 0);
}
