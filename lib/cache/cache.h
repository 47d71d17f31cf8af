/* SPDX-License-Identifier: MIT */
/*
 * A cache: its parts, and the lock that guards them.
 *
 * One mutex guards all that changes, but for what a hit does. No callback, allocator or other
 * code of the program's runs under it, because any of them may call the cache.
 *
 * Entries are of two kinds. A host entry is good until its watch dies, and a device entry while
 * its provider gives the same identity. Everything else treats them alike.
 *
 * A file includes only the headers of those before it in this list, which lint checks. The parts
 * before "cache" each have their own struct, and cannot see struct usrcache.
 *
 *   driver	what our own libraries tell a cache about an adapter
 *   config	all that is fixed when a cache is made
 *   provider	asking about device memory
 *   entry	one registration
 *   tree	finding entries by overlap, with the lock
 *   index	finding an entry by address, with no lock
 *   front	the table through which <usrcache/local.h> finds one
 *   pool	the memory of entries
 *   holders	who holds an entry
 *   ranges	the core: the life of an entry, eviction and invalidation
 *   overlap	what a new entry displaces
 *   plan	what a miss is to register
 *   merge	how far that extends over its neighbours
 *   cache	the lock, and starting again in a forked child
 *   dereg	deregistering what has left the cache
 *   identity	finding the device entries whose memory has gone
 *   room	keeping within the cache's limits and the process's quotas
 *   attempt	what a miss asks of a kind of memory
 *   host	the answers for host memory
 *   survey	which allocations of device memory a request touches
 *   device	the answers for device memory
 *   miss	plan, follow, register, check, insert
 *   get	gets and puts with the lock
 *   hit	the same without
 *   local	the same through a handle
 *   control	the calls that neither get nor put
 *   stats	the statistics
 *   others	what a cache does for the rest of the process
 *   create	making and destroying a cache
 *   pins	a cache of watches alone, for peers and libfabric
 */
#ifndef USRC_CACHE_H
#define USRC_CACHE_H

#include <pthread.h>

#include "cache/merge.h"
#include "cache/provider.h"
#include "watch/wakeup.h"

/* How far identity.c has got with checking the device entries. */
struct identity_sweep {
	struct tree_place cursor;	/* where the last batch ended */
	size_t new_bytes;		/* planned since all were last checked */
};

/* What a forked child inherits. It lies just before the cache. */
struct cache_inherited {
	struct cache_config config;
	struct entry_chunks entries;
};

/* A forked child finds all of this zero, and starts it again when it first locks. */
struct usrcache {
	/* Read by every hit, which may go ahead only while *changes equals changes_handled. */
	const uint64_t *changes;
	uint64_t changes_handled;

	pthread_mutex_t lock __aligned(2 * CACHE_LINE);
	bool started;
	bool forked;
	bool forgetting;		/* USRCACHE_DESTROY_FORGET, or the callbacks were unloaded */
	bool backlog;			/* entries waited to be deregistered at the last unlock */
	bool was_full;			/* the last new entry found no room */
	enum usrcache_monitor mode;
	unsigned int callers;		/* threads that have stepped out, and will be back */
	uint64_t changes_swept;		/* changes_collected, when a call last swept the other caches */

	struct usrc_client client;
	struct usrc_wakeup wakeup;
	struct providers providers;
	struct merge_history merge_history;
	struct identity_sweep sweep;
	size_t spent_on_parts;		/* see is_whole_due() in device.c */
	struct usrcache_stats stats;	/* the counts of events that no part keeps itself */
	struct ranges ranges __aligned(2 * CACHE_LINE);
};

/* What usrc_cache_step_in() restores. */
struct outing {
	int cancel_state;
	const struct front *calling_front;
};

#pragma GCC visibility push(hidden)

/* Sets up a zeroed cache, whose lock is held. That cannot fail, but returns why there is no module. */
int usrc_cache_start(struct usrcache *cache);

void usrc_cache_lock(struct usrcache *cache);
void usrc_cache_unlock(struct usrcache *cache);

/*
 * Ends a call that may run callbacks, and has the process's other caches deregister what is dead.
 * Once the lock is dropped, another thread may destroy the cache.
 */
void usrc_cache_unlock_and_sweep(struct usrcache *cache);

/* These drop the lock to run the program's code, and take it again. Destroy fails meanwhile. */
struct outing usrc_cache_step_out(struct usrcache *cache);
void usrc_cache_step_in(struct usrcache *cache, struct outing outing);

/* Lets hits go ahead while the module's counter shows @handled. It needs the lock. */
void usrc_cache_set_handled(struct usrcache *cache, uint64_t handled);

#pragma GCC visibility pop

static inline struct cache_inherited *inherited_of(const struct usrcache *cache)
{
	return (struct cache_inherited *)cache - 1;
}

static inline const struct cache_config *config_of(const struct usrcache *cache)
{
	return &inherited_of(cache)->config;
}

static inline const struct usrcache_attr *attr_of(const struct usrcache *cache)
{
	return &config_of(cache)->attr;
}

static inline const struct usrc_settings *limits_of(const struct usrcache *cache)
{
	return &config_of(cache)->settings;
}

static inline const struct usrc_driver *driver_of(const struct usrcache *cache)
{
	return &config_of(cache)->driver;
}

static inline struct usrcache *cache_of(const struct usrc_client *client)
{
	return container_of(client, struct usrcache, client);
}

/* Takes the lock, and learns of every change to the memory that began before now. */
static inline void usrc_cache_enter(struct usrcache *cache)
{
	usrc_cache_lock(cache);
	usrc_watch_collect(&cache->client);
}

/* Tells, with no lock, whether every entry that the module has invalidated is hidden. */
static inline bool is_quiet(const struct usrcache *cache)
{
	/*
	 * The inner load pairs with unshare_device(): if we see the new counter, we do not see a
	 * changes_handled that belongs to the old one. The outer load is an acquire only to keep it
	 * before the load of changes_handled, which pairs with usrc_cache_set_handled().
	 */
	uint64_t changes = load_acquire(load_acquire(&cache->changes));

	return load_fenced(&cache->changes_handled) == changes;
}

#endif
