// SPDX-License-Identifier: MIT
#include "cache/create.h"
#include "cache/dereg.h"
#include "cache/get.h"
#include "cache/hit.h"
#include "cache/host.h"
#include "cache/others.h"
#include "cache/pins.h"
#include "core/pages.h"

_Static_assert(sizeof(struct usrc_pin) <= ENTRY_SIZE, "it lies in an entry's note");

/*
 * A peer cannot do without a watch, so it gets one even if the cache cannot keep it. A lease on
 * such a watch would be over at once, so none is made.
 */
static int follow(struct usrcache *cache, struct attempt *attempt)
{
	struct usrc_device *device = usrc_client_device(&cache->client);
	struct usrc_pin *pin = entry_note(attempt->entry);
	unsigned int flags = USRC_WATCH_RECLAIM;
	int err;

	*pin = (struct usrc_pin) {};
	if (config_of(cache)->for_leases) {
		if (attempt->not_cacheable)
			return attempt->not_cacheable;
		flags |= USRC_WATCH_OR_READ;
	} else {
		flags |= USRC_WATCH_REQUIRED;
		/* Making the watch checks the protection, so read the count of changes first. */
		pin->gated.protections[0] = device ? usrc_protections(device) : 0;
		pin->gated.protections[1] = pin->gated.protections[0];
	}
	if (attempt->what.access)
		flags |= USRC_WATCH_WRITE;
	err = usrc_watch_add(&cache->client, &attempt->watch, &attempt->range, flags);
	pin->watch = attempt->watch.id;
	attempt->handle = pin;
	return err;
}

/* There is no make_room(), because registering nothing cannot fail. */
static const struct memory_ops pin_ops = {
	.plan = usrc_host_plan,
	.check = usrc_host_check,
	.follow = follow,
};

static int register_nothing(void *ctx, const struct usrcache_request *what, void **handle)
{
	(void)ctx;
	(void)what;
	(void)handle;
	return 0;
}

static int deregister_nothing(void *ctx, void *handle)
{
	(void)ctx;
	(void)handle;
	return 0;
}

static int configure(struct cache_config *config, const char *name, size_t max_entries, size_t max_bytes)
{
	int err;

	*config = (struct cache_config) {
		.settings.max_entries = max_entries,
		.settings.max_bytes = max_bytes,
		.settings.monitor = USRCACHE_MONITOR_KERNEL,
		.attr.reg = register_nothing,
		.attr.dereg = deregister_nothing,
		.driver.max_reg_len = SIZE_MAX,
		.client_ops = &usrc_pins_client_ops,
		.host_ops = &pin_ops,
		.pins_only = true,
	};
	err = usrc_settings_complete(&config->settings, name, SIZE_MAX, SIZE_MAX);
	/* A pin takes nothing of an adapter, and has no page that was not asked for. */
	config->settings.process_entries = SIZE_MAX;
	config->settings.memlock_binds = false;
	return err;
}

int usrc_pins_create(const char *name, size_t max_entries, size_t max_bytes, struct usrcache **cache)
{
	struct cache_config config;

	return configure(&config, name, max_entries, max_bytes) ?: usrc_cache_make(&config, cache);
}

int usrc_leases_create(const char *name, struct usrcache **cache)
{
	struct cache_config config;
	int err = configure(&config, name, 0, 0);

	config.for_leases = true;
	return err ?: usrc_cache_make(&config, cache);
}

struct usrc_device *usrc_pins_device(struct usrcache *cache)
{
	/* In a forked child, this opens the module again. */
	usrc_cache_lock(cache);
	usrc_cache_unlock(cache);
	return usrc_client_device(&cache->client);
}

int usrc_pins_get(struct usrcache *cache, const void *addr, size_t len, bool write,
		  const struct usrcache_reg **reg)
{
	uintptr_t mask = usrc_page_size() - 1, first = (uintptr_t)addr;
	const struct lookup lookup = {
		.addr = first & ~mask,
		.len = ((first & mask) + len + mask) & ~mask,
		.access = write ? USRCACHE_LOCAL_WRITE : 0,
		.exact = true,
	};
	struct entry *entry;

	if (!len || first > ~mask || len > ~mask - first)
		return -EINVAL;
	entry = usrc_finish_hit(cache, &lookup, NULL);
	if (!entry)
		return usrc_find_or_register(cache, &(struct usrcache_request) {
			.addr = (void *)lookup.addr, .len = lookup.len, .access = lookup.access
		}, reg);
	*reg = &entry->reg;
	return 0;
}

bool usrc_lease_start(struct usrcache *cache, const void *addr, size_t len, struct usrc_lease *lease)
{
	struct usrc_pin *pin;
	bool is_cached;

	if (usrc_pins_get(cache, addr, len, true, &lease->reg))
		return false;
	pin = usrc_pin_of(lease->reg);
	/* Only this call makes pins, so a pin with no lease is the one that was made last. */
	if (!pin->leases++)
		pin->serial = cache->stats.registrations;
	lease->serial = pin->serial;
	is_cached = !entry_is_hidden(entry_of(lease->reg));
	usrcache_put(cache, lease->reg);
	return is_cached;
}

/* Returns the lease's entry if that is live, and has not been reused. It needs the lock. */
static struct entry *entry_of_lease(const struct usrc_lease *lease)
{
	struct entry *entry = entry_of(lease->reg);

	return entry->state == ENTRY_LIVE && usrc_pin_of(lease->reg)->serial == lease->serial ? entry : NULL;
}

bool usrc_lease_is_good(struct usrcache *cache, const struct usrc_lease *lease, bool is_a_use)
{
	struct entry *entry;
	bool quiet;

	usrc_cache_lock(cache);
	quiet = is_quiet(cache);
	if (!quiet)
		usrc_watch_collect(&cache->client);
	entry = entry_of_lease(lease);
	if (entry && is_a_use)
		evict_last(&cache->ranges, entry);
	/* libfabric asks before each of its hits. If no entry has ended, there is nothing to pass on. */
	if (quiet)
		usrc_unlock(&cache->lock);
	else
		usrc_cache_leave(cache);
	return entry;
}

void usrc_lease_end(struct usrcache *cache, const struct usrc_lease *lease)
{
	struct entry *entry;

	usrc_cache_enter(cache);
	entry = entry_of_lease(lease);
	if (entry && !--usrc_pin_of(lease->reg)->leases)
		usrc_retire(&cache->ranges, entry);
	usrc_cache_leave(cache);
}

uint64_t usrc_leases_lost(struct usrcache *cache)
{
	uint64_t count;

	usrc_cache_enter(cache);
	count = cache->ranges.host.evictions + cache->ranges.host.invalidations + cache->ranges.merges;
	usrc_cache_leave(cache);
	return count;
}
