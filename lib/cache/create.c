// SPDX-License-Identifier: MIT
/* Creating and destroying a cache. */
#include "cache/create.h"
#include "cache/dereg.h"
#include "cache/host.h"
#include "cache/others.h"
#include "watch/before_fork.h"
#include "watch/fork.h"
#include "watch/report.h"

/* The cache must have been closed to other clients, and have no registration left. */
static void cache_free(struct usrcache *cache)
{
	usrc_wakeup_close(&cache->wakeup);
	usrc_client_leave(&cache->client);
	usrc_ranges_destroy(&cache->ranges);
	usrc_fork_free(cache, sizeof(struct cache_inherited), sizeof(*cache));
}

int usrc_cache_make(const struct cache_config *config, struct usrcache **cache)
{
	struct usrcache *made = NULL;
	enum usrcache_monitor mode;
	int err;

	if (usrc_before_fork_init())
		made = usrc_fork_alloc(sizeof(struct cache_inherited), sizeof(*made));
	if (!made)
		return usrc_fail(-ENOMEM,
				 "No memory for a cache, or no MADV_WIPEONFORK: free some, and use Linux 4.14 or later.");
	inherited_of(made)->config = *config;
	inherited_of(made)->entries.has_notes = config->pins_only;

	/* Other clients can reach it as soon as it has joined the process. */
	usrc_lock(&made->lock);
	err = usrc_cache_start(made);
	mode = made->mode;
	usrc_cache_unlock(made);

	if (err && config->settings.monitor == USRCACHE_MONITOR_KERNEL) {
		usrc_budget_close(&made->client);
		cache_free(made);
		return usrc_device_explain(err);
	}
	if (err && config->settings.log) {
		usrc_device_explain(err);
		usrc_print(&config->settings, "%s", usrcache_last_error());
	}
	usrc_report_start(&made->client, mode);
	*cache = made;
	return 0;
}

int usrc_cache_create(const struct usrcache_attr *attr, const struct usrc_driver *driver,
		      struct usrcache **cache)
{
	struct cache_config config = {
		.driver = *driver,
		.client_ops = &usrc_cache_client_ops,
		.host_ops = &usrc_host_ops,
	};

	if (!cache)
		return fail_null("cache");
	return usrc_config_read(&config, attr) ?: usrc_cache_make(&config, cache);
}

int usrcache_create(const struct usrcache_attr *attr, struct usrcache **cache)
{
	return usrc_cache_create(attr, &(const struct usrc_driver) {}, cache);
}

static bool is_busy(struct usrcache *cache, bool force)
{
	struct holders *holders = &cache->ranges.holders;
	const struct entry *entry;

	pool_for_each(entry, &cache->ranges.pool)
		if (!force && entry->state != ENTRY_FREE && entry_is_held(holders, entry))
			return true;
	/* After the references: a put that we have counted may still be using the cache. */
	if (usrc_put_in_progress(holders))
		return true;
	return cache->callers || own_thread(holders)->asking || (holders->fronts && !force);
}

/* Goes round until nothing is left, since a dereg callback may itself get and put. */
static void deregister_all(struct usrcache *cache)
{
	struct ranges *ranges = &cache->ranges;
	struct entry *entry;

	usrc_retry_refused(cache, SIZE_MAX);
	do {
		usrc_deregister(cache, SIZE_MAX);
		pool_for_each(entry, &ranges->pool) {
			if (entry->state == ENTRY_LIVE)
				usrc_retire(ranges, entry);
			if (entry->state != ENTRY_FREE && entry->state != ENTRY_REFUSED)
				usrc_set_idle(ranges, entry);
		}
	} while (has_backlog(ranges));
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
	/* The handles that are still open can then only be closed. */
	while (cache->ranges.holders.fronts)
		usrc_holders_remove_front(&cache->ranges.holders, cache->ranges.holders.fronts);
	usrc_cache_unlock(cache);

	usrc_report_summary(&cache->client);
	cache_free(cache);
	return 0;
}

int usrcache_destroy(struct usrcache *cache)
{
	return usrcache_destroy_ex(cache, 0);
}
