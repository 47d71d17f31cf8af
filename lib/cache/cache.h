/* SPDX-License-Identifier: MIT */
/*
 * Inside the cache.
 *
 * One mutex guards all that changes. No callback, allocator or other code of the
 * program's runs under it, because any of them may call the cache.
 *
 * A hit takes no lock. It counts its reference in an array that belongs to its thread,
 * and then checks that the entry is still not hidden. To retire an entry we hide it,
 * make every thread execute a barrier, and add up the arrays: either the hit sees it
 * hidden, or we see the reference. A put pairs with the entry's slow_put in the same way.
 * A handle counts in records of its own, which front.h describes.
 *
 * The barrier interrupts every running thread, so we do without it where no other thread can be
 * in the middle of a hit: the entry is still marked unseen, which the first hit must undo, and
 * no other thread's handle had its record open. Only a get through a handle knows that this
 * handle is its own thread's. In a shortage, or in a cache that has device entries, even the
 * caller's own handle can force the barrier.
 *
 * Entries are of two kinds. A host entry is good until its watch dies, and a device entry
 * while its provider gives the same identity. Each kind has its own entries, index, tree and
 * LRU list, so no way of finding a host entry can lead to a device entry.
 *
 * Each file uses only those that come before it here:
 *
 *   index, tree	finding entries: with no lock, and by overlap
 *   front		the tables through which <usrcache/local.h> finds them
 *   entry, refs	their memory; who holds them
 *   lock		the mutex, and starting again in a forked child
 *   retire		how entries leave the cache
 *   provider, identity	asking about device memory; finding the entries whose memory has gone
 *   dereg		how entries leave the device
 *   others		what a cache does for the rest of the process
 *   room, overlap	keeping within the cache's limits and the process's quotas; what a new entry displaces
 *   plan, miss		what to register; watching, registering and inserting it
 *   device_miss		the same for device memory
 *   get, hit		the calls that get and put, with the lock and without
 *   local		the same through a handle, and opening and closing that
 *   control, stats	the other calls
 *   cache		create and destroy
 */
#ifndef USRC_CACHE_H
#define USRC_CACHE_H

#include <pthread.h>
#include <usrcache/memory.h>

#include "cache/driver.h"
#include "cache/front.h"
#include "cache/index.h"
#include "core/error.h"
#include "core/loaded.h"
#include "core/thread.h"
#include "watch/before_fork.h"
#include "watch/budget.h"
#include "watch/report.h"
#include "watch/sweep.h"
#include "watch/wakeup.h"

/* How many deregistrations one get or put takes on, unless the device is short. */
#define DEREG_BATCH 16

/* How many device entries a get that is short of room asks about, before it evicts. */
#define SWEEP_BATCH 1024

#define ENTRY_CHUNKS 22

/* One thread's part of a cache. Only that thread writes it; others read under the lock. */
struct cache_thread {
	struct index_probe probe;	/* finds only entries that @refs has room for */
	struct refs *refs;		/* by entry id; it moves only under the lock */
	uint64_t hits;
	struct entry *raced;		/* we took a reference, and then found it retired or unseen */
	uint32_t capacity;		/* of refs */
	uint32_t puts_done;		/* see usrc_refs_put_in_progress() */
} __aligned(2 * CACHE_LINE);

_Static_assert(sizeof(struct cache_thread) == USRC_THREAD_STRIDE, "see own_part()");

/* The same for device entries. It passes to the next thread that has the number. */
struct device_thread {
	struct index_probe probe;	/* in the device index */
	uint64_t hits;
	unsigned int asking;		/* a hit is in a provider, which must not destroy the cache */
	bool goes_first;		/* its last search ended at a device entry */
	bool sweeping;			/* the cache's lock: it is in usrc_identity_sweep_for_room() */
} __aligned(2 * CACHE_LINE);

_Static_assert(sizeof(struct device_thread) == USRC_THREAD_STRIDE, "see own_device_part()");

/* The entries of host memory, or those of device memory. The cache's lock guards it. */
struct kind {
	struct entry_cold *tree;	/* those whose memory is not known to have changed */
	struct list free, free_never_cached, lru;
	size_t entries, bytes;		/* on the LRU list */
	size_t nr_used;			/* in any state but free */
	size_t nr_refused, refused_bytes;
	size_t lingering_bytes;		/* see room.h */
	size_t max_bytes;
};

/* What a forked child inherits. It lies just before the cache. */
struct cache_settings {
	struct usrc_settings common;
	struct usrcache_attr attr;	/* for its callbacks and flags */
	struct usrcache_provider providers[USRCACHE_MAX_PROVIDERS];
	struct usrc_driver driver;
	const struct usrc_client_ops *ops;
	uint64_t callbacks_home;	/* usrc_loaded_at() for the dereg callback, at create */

	/* The cache's lock guards these. A child can still read the registrations that it holds. */
	struct entry *chunks[ENTRY_CHUNKS];
	uint32_t next_id;
};

/* A forked child finds all of this zero, and starts it again when it first locks. */
struct usrcache {
	/* Read by every hit, which may go ahead only while *changes equals changes_handled. */
	const uint64_t *changes;
	uint64_t changes_handled;
	struct index index;
	struct index device_index;	/* only entries of one allocation are in it */

	pthread_mutex_t lock __aligned(2 * CACHE_LINE);
	bool started;
	bool forked;
	bool has_membarrier;		/* without it, every thread takes the lock */
	bool forgetting;		/* USRCACHE_DESTROY_FORGET, or the callbacks were unloaded */
	enum usrcache_monitor mode;
	uint32_t first_id;		/* lower ones are the parent's */
	unsigned int callers;		/* threads that have dropped the lock and will be back */
	struct usrc_client client;
	struct usrc_wakeup wakeup;
	uint64_t changes_swept;		/* changes_collected, when a call last swept the other caches */
	bool backlog;			/* entries waited to be deregistered at the last unlock */

	struct kind host, device;
	struct list retiring, idle, refused;
	struct usrcache_stats stats;	/* only its counts of events */
	uint64_t provider_failures;	/* atomic */
	struct merge_history {		/* plan.c explains these */
		size_t reach;
		unsigned int pause;
		uintptr_t start, end;	/* what the last miss that overlapped an entry planned */
		uintptr_t window;	/* these two: the pages that it asked for */
		size_t window_len;
		unsigned int slides;
	} merge_history;
	bool was_full;			/* the last new entry found no room */
	void *swept_addr;		/* these two: of the entry at which the last batch ended */
	uint32_t swept_id;

	struct front *fronts;		/* of the open handles */
	/*
	 * The handle through whose get the lock is held, if any. No other thread is using it.
	 * Unlocking clears this, because the program's code may then run, and need not return.
	 */
	const struct front *calling_front;
	uint64_t thread_exits;		/* usrc_thread_exits, when we last looked */
	unsigned int nr_threads;
	uint16_t thread_numbers[USRC_THREAD_NUMBERS];	/* of the threads that have refs */
	struct cache_thread threads[USRC_THREAD_NUMBERS];
	struct device_thread device_threads[USRC_THREAD_NUMBERS];
};

#define for_each_cache_thread(thread, cache)						\
	for (unsigned int i_ = 0; i_ < (cache)->nr_threads &&				\
	     ((thread) = &(cache)->threads[(cache)->thread_numbers[i_]]); i_++)

static inline struct cache_settings *settings_of(const struct usrcache *cache)
{
	return (struct cache_settings *)cache - 1;
}

static inline const struct usrcache_attr *attr_of(const struct usrcache *cache)
{
	return &settings_of(cache)->attr;
}

static inline const struct usrc_settings *limits_of(const struct usrcache *cache)
{
	return &settings_of(cache)->common;
}

static inline struct usrcache *cache_of(const struct usrc_client *client)
{
	return container_of(client, struct usrcache, client);
}

static inline struct kind *kind_of(struct usrcache *cache, const struct entry *entry)
{
	return entry->provider ? &cache->device : &cache->host;
}

/* A span is in no index, so that a request within one allocation never has to check them all. */
static inline struct index *index_for(struct usrcache *cache, const struct entry *entry)
{
	if (!entry->provider)
		return &cache->index;
	return entry->identity.span ? NULL : &cache->device_index;
}

static inline size_t nr_refused(const struct usrcache *cache)
{
	return cache->host.nr_refused + cache->device.nr_refused;
}

/* What the cache counts against a quota of the process. */
static inline size_t quota_use(const struct usrcache *cache, enum usrc_quota_kind kind)
{
	if (kind == USRC_QUOTA_BYTES)
		return cache->host.bytes + cache->host.refused_bytes + cache->host.lingering_bytes;
	return cache->host.entries + cache->device.entries + nr_refused(cache);
}

/* Tells whether the dereg callback may run only within calls on this very cache. */
static inline bool confines_callbacks(const struct usrcache *cache)
{
	return attr_of(cache)->flags & USRCACHE_DEFER_DEREG ||
	       settings_of(cache)->driver.confine_callbacks;
}

static inline struct device_thread *own_device_part(struct usrcache *cache)
{
	return (struct device_thread *)((char *)cache->device_threads + usrc_self_offset);
}

static inline bool is_shortage(int err)
{
	return err == -ENOMEM || err == -ENOSPC || err == -EAGAIN;
}

static inline int fail_null(const char *what)
{
	return usrc_fail(-EINVAL, "The %s argument is NULL: pass a valid pointer.", what);
}

static inline int request_copy_in(struct usrcache_request *ours,
				  const struct usrcache_request *theirs)
{
	if (likely(theirs && theirs->size == sizeof(*ours))) {
		*ours = *theirs;
		return 0;
	}
	return usrc_copy_in(ours, sizeof(*ours), theirs, offsetofend(struct usrcache_request, arg),
			    "usrcache_request");
}

enum miss_of {
	MISS_OF_GET,
	MISS_OF_PIECE,
	MISS_OF_HALF,		/* of a piece for which the device had no room */
};

/* Not errnos: why usrc_device_miss() has left a request to usrc_miss(). */
#define HOST_MEMORY 2
#define UNKNOWN_MEMORY 3	/* it is of several kinds, or a provider could not tell */

#pragma GCC visibility push(hidden)

/* These need the lock, unless they say otherwise. "Drops it" means for a while. */

/* entry.c */
struct entry *usrc_entry_at(const struct usrcache *cache, uint32_t id);
struct entry *usrc_entry_alloc(struct usrcache *cache, struct kind *kind, bool never_cached);
void usrc_entry_free(struct usrcache *cache, struct entry *entry);
void usrc_entries_free(struct usrcache *cache);

/* refs.c */
struct refs usrc_entry_refs(const struct usrcache *cache, const struct entry *entry);
bool usrc_entry_is_held(const struct usrcache *cache, const struct entry *entry);
bool usrc_refs_put_in_progress(const struct usrcache *cache);
void usrc_refs_extend(struct usrcache *cache);
void usrc_refs_adopt_front(struct usrcache *cache, struct front *front);
void usrc_refs_adopt_orphans(struct usrcache *cache);
bool usrc_refs_fence(const struct usrcache *cache);
void usrc_refs_free(struct usrcache *cache);

/* lock.c */
int usrc_cache_start(struct usrcache *cache);
void usrc_cache_lock(struct usrcache *cache);
void usrc_cache_set_handled(struct usrcache *cache, uint64_t handled);
void usrc_cache_unlock(struct usrcache *cache);
void usrc_cache_unlock_and_sweep(struct usrcache *cache);
/*
 * These drop the lock to run the program's code, keeping destroy and cancellation away, and take
 * it again. The first returns the thread's cancellation state, for the second to restore.
 */
int usrc_cache_step_out(struct usrcache *cache);
void usrc_cache_step_in(struct usrcache *cache, int cancel);

/* retire.c */
void usrc_untrack(struct usrcache *cache, struct entry *entry);
void usrc_retire(struct usrcache *cache, struct entry *entry);
void usrc_evict_entry(struct usrcache *cache, struct entry *entry);
void usrc_invalidate_entry(struct usrcache *cache, struct entry *entry);
void usrc_invalidate(struct usrcache *cache, struct kind *kind, uintptr_t start, uintptr_t end);
void usrc_cache_watch_died(struct usrc_client *client, uint64_t cookie, enum usrcache_cause cause);
void usrc_cache_all_died(struct usrc_client *client, bool for_good);
void usrc_move_watch(struct usrcache *cache, struct entry *entry);
/* For these two, a @kind of NULL means either. */
size_t usrc_evict_one(struct usrcache *cache, struct kind *kind, size_t patience);
size_t usrc_evict(struct usrcache *cache, struct kind *kind, size_t count, size_t bytes);

/* identity.c: these drop it. */
bool usrc_identity_check(struct usrcache *cache, struct entry *entry);
void usrc_identity_sweep_range(struct usrcache *cache, uintptr_t start, uintptr_t end,
			       unsigned int number, uint64_t id);
void usrc_identity_sweep(struct usrcache *cache);
void usrc_identity_sweep_for_room(struct usrcache *cache, size_t most);

/* dereg.c */
void usrc_set_idle(struct usrcache *cache, struct entry *entry);
void usrc_settle(struct usrcache *cache, struct entry *entry, bool evict);
void usrc_sort_retiring(struct usrcache *cache);
size_t usrc_deregister(struct usrcache *cache, size_t most);		/* drops it */
size_t usrc_retry_refused(struct usrcache *cache, size_t most);		/* drops it */
size_t usrc_unwatch_idle(struct usrcache *cache);

/* others.c: called without it. */
size_t usrc_cache_give_way(struct usrc_client *client, const struct usrc_demand *demand);
bool usrc_cache_before_fork(struct usrc_client *client, unsigned int *patience);
void usrc_cache_shrink(struct usrc_client *client, enum usrc_quota_kind kind, size_t amount,
		       bool no_callbacks);
bool usrc_cache_has_dead(const struct usrc_client *client);
void usrc_cache_release_dead(struct usrc_client *client);

/* overlap.c */
void usrc_displace(struct usrcache *cache, const struct entry *by);

/*
 * miss.c and device_miss.c: these drop it. The second may shorten a piece, and after an error
 * leaves the provider in the request.
 */
int usrc_miss(struct usrcache *cache, const struct usrcache_request *request, bool may_widen,
	      bool may_cache, struct entry **entry);
int usrc_device_miss(struct usrcache *cache, struct usrcache_request *request, enum miss_of of,
		     struct entry **entry);

/* local.c */
void usrc_locals_abandon(struct usrcache *cache);

/* get.c, hit.c and stats.c: called without it. */
void usrc_finish_put(struct usrcache *cache, struct entry *entry);
int usrc_get_through(struct usrcache *cache, const struct front *front, const void *addr, size_t len,
		     unsigned int access, const struct usrcache_reg **reg);
int usrc_get_slow(struct usrcache *cache, const struct front *front, struct usrcache_request *request,
		  const struct usrcache_reg **reg);
void usrc_cache_peek_stats(const struct usrc_client *client, struct usrcache_stats *stats);

#pragma GCC visibility pop

#endif
