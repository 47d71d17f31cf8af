// SPDX-License-Identifier: MIT
/* Creating and destroying a cache. */
#include "cache/provider.h"
#include "watch/fork.h"

#define KNOWN_FLAGS (USRCACHE_DEFER_DEREG | USRCACHE_EAGER | USRCACHE_NO_MERGE | USRCACHE_NO_FORK | \
		     USRCACHE_RETRY_DEREG)

static const struct usrc_client_ops cache_ops = {
	.watch_died = usrc_cache_watch_died,
	.all_died = usrc_cache_all_died,
	.give_way = usrc_cache_give_way,
	.peek_stats = usrc_cache_peek_stats,
	.before_fork = usrc_cache_before_fork,
	.shrink = usrc_cache_shrink,
	.has_dead = usrc_cache_has_dead,
	.release_dead = usrc_cache_release_dead,
};

static int check_attr(const struct usrcache_attr *attr)
{
	if (!attr->reg || !attr->dereg)
		return usrc_fail(-EINVAL, "struct usrcache_attr lacks a callback: set both reg and dereg.");
	if (attr->flags & ~KNOWN_FLAGS)
		return usrc_fail(-EINVAL, "struct usrcache_attr has unknown flags (%#x): see enum usrcache_flags.",
				 attr->flags);
	if ((unsigned int)attr->monitor > USRCACHE_MONITOR_NONE)
		return usrc_fail(-EINVAL, "There is no monitor %u: use USRCACHE_MONITOR_*.",
				 attr->monitor);
	if (attr->private_access & (RIGHTS | ~(uint64_t)UINT32_MAX))
		return usrc_fail(-EINVAL, "private_access names a right, or no access bit: give only the device's own bits.");
	return 0;
}

static int configure(struct cache_settings *settings, const struct usrcache_attr *theirs)
{
	struct usrc_driver *driver = &settings->driver;
	struct usrcache_attr *attr = &settings->attr;
	int err = usrc_copy_in(attr, sizeof(*attr), theirs,
			       offsetofend(struct usrcache_attr, max_bytes), "usrcache_attr") ?:
		  check_attr(attr) ?: usrc_providers_copy_in(settings);

	if (err)
		return err;
	settings->callbacks_home = usrc_loaded_at((void *)attr->dereg);
	driver->max_regs = driver->max_regs ?: SIZE_MAX;
	driver->max_reg_len = driver->max_reg_len ?: SIZE_MAX;
	settings->common.max_entries = attr->max_entries;
	settings->common.max_bytes = attr->max_bytes;
	settings->common.max_device_bytes = attr->max_device_bytes;
	settings->common.monitor = attr->monitor;
	settings->common.adapter = driver->adapter;
	return usrc_settings_complete(&settings->common, attr->name ?: "cache", driver->max_regs,
				      driver->max_reg_len);
}

/* The cache must have been closed to other clients, and have no registration left. */
static void cache_free(struct usrcache *cache)
{
	usrc_wakeup_close(&cache->wakeup);
	usrc_client_leave(&cache->client);
	usrc_index_free(&cache->index);
	usrc_index_free(&cache->device_index);
	usrc_refs_free(cache);
	usrc_entries_free(cache);
	usrc_fork_free(cache, sizeof(struct cache_settings), sizeof(*cache));
}

int usrc_cache_create(const struct usrcache_attr *attr, const struct usrc_driver *driver,
		      struct usrcache **cache)
{
	struct cache_settings settings = { .driver = *driver, .ops = &cache_ops };
	enum usrcache_monitor mode;
	struct usrcache *made;
	int err;

	if (!cache)
		return fail_null("cache");
	err = configure(&settings, attr);
	if (err)
		return err;
	made = usrc_before_fork_init() ? usrc_fork_alloc(sizeof(settings), sizeof(*made)) : NULL;
	if (!made)
		return usrc_fail(-ENOMEM,
				 "No memory for a cache, or no MADV_WIPEONFORK: free some, and use Linux 4.14 or later.");
	*settings_of(made) = settings;

	/* Other clients can reach it as soon as it has joined the process. */
	usrc_lock(&made->lock);
	err = usrc_cache_start(made);
	mode = made->mode;
	usrc_cache_unlock(made);

	if (err && settings.common.monitor == USRCACHE_MONITOR_KERNEL) {
		usrc_budget_close(&made->client);
		cache_free(made);
		return usrc_device_explain(err);
	}
	if (err && settings.common.log) {
		usrc_device_explain(err);
		usrc_print(&made->client, "%s", usrcache_last_error());
	}
	usrc_report_start(&made->client, mode);
	*cache = made;
	return 0;
}

int usrcache_create(const struct usrcache_attr *attr, struct usrcache **cache)
{
	return usrc_cache_create(attr, &(const struct usrc_driver) {}, cache);
}

static bool is_busy(struct usrcache *cache, bool force)
{
	for (uint32_t id = cache->first_id; id < settings_of(cache)->next_id && !force; id++) {
		const struct entry *entry = usrc_entry_at(cache, id);

		if (entry->state != ENTRY_FREE && usrc_entry_is_held(cache, entry))
			return true;
	}
	/* After the references: a put that we have counted may still be using the cache. */
	if (usrc_refs_put_in_progress(cache))
		return true;
	return cache->callers || own_device_part(cache)->asking || (cache->fronts && !force);
}

/* Goes round until nothing is left, since a dereg callback may itself get and put. */
static void deregister_all(struct usrcache *cache)
{
	usrc_retry_refused(cache, SIZE_MAX);
	do {
		usrc_deregister(cache, SIZE_MAX);
		for (uint32_t id = cache->first_id; id < settings_of(cache)->next_id; id++) {
			struct entry *entry = usrc_entry_at(cache, id);

			if (entry->state == ENTRY_LIVE)
				usrc_retire(cache, entry);
			if (entry->state != ENTRY_FREE && entry->state != ENTRY_REFUSED) {
				list_del(&cold_of(entry)->link);
				usrc_set_idle(cache, entry);
			}
		}
	} while (!list_empty(&cache->idle));
}

/* Returns with the lock held and other clients kept away, unless the cache is in use. */
static bool claim(struct usrcache *cache, bool force)
{
	/* In a forked child this makes it a client again. */
	usrc_cache_lock(cache);
	usrc_cache_unlock(cache);
	if (!usrc_budget_close(&cache->client))
		return false;

	usrc_cache_lock(cache);
	if (!is_busy(cache, force))
		return true;
	usrc_cache_unlock(cache);
	usrc_budget_reopen(&cache->client);
	return false;
}

int usrcache_destroy_ex(struct usrcache *cache, unsigned int flags)
{
	if (flags & ~(USRCACHE_DESTROY_FORCE | USRCACHE_DESTROY_FORGET))
		return usrc_fail(-EINVAL, "Unknown flags (%#x): use USRCACHE_DESTROY_*.", flags);
	if (!cache)
		return 0;
	if (!claim(cache, flags & USRCACHE_DESTROY_FORCE))
		return usrc_fail(-EBUSY, "Cache '%s' is in use: put every registration, and close every handle, first.",
				 limits_of(cache)->name);

	if (flags & USRCACHE_DESTROY_FORGET)
		cache->forgetting = true;
	deregister_all(cache);
	usrc_locals_abandon(cache);
	usrc_cache_unlock(cache);

	usrc_report_summary(&cache->client);
	cache_free(cache);
	return 0;
}

int usrcache_destroy(struct usrcache *cache)
{
	return usrcache_destroy_ex(cache, 0);
}
