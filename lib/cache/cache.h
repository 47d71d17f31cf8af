/* SPDX-License-Identifier: MIT */
/*
 * Inside the cache.
 *
 * One mutex guards all that changes. No callback, allocator or other code of
 * the program's runs under it, because any of them may call the cache.
 *
 * A hit takes no lock. It counts its reference in the thread's own view, and
 * then checks that the entry is still not hidden. To retire an entry we hide
 * it, make every thread execute a barrier, and add up the views: either the hit
 * sees it hidden, or we see the reference. A put pairs with slow_put likewise.
 */
#ifndef USRC_CACHE_H
#define USRC_CACHE_H

#include <pthread.h>

#include "cache/index.h"
#include "core/error.h"
#include "core/thread.h"
#include "monitor/monitor.h"

/* How many deregistrations one get or put takes on, unless the device is short. */
#define DEREG_BATCH 16

/*
 * A request flag of our own: an entry of exactly these pages, with a watch, or
 * an error. A cache gets either only such requests, or none.
 */
#define GET_WATCH (1U << 31)

#define ENTRY_CHUNKS 22

enum log_level {
	LOG_OFF,
	LOG_INFO,
	LOG_DEBUG,
};

/* One thread's part of a cache. Only it writes here; others read under the lock. */
struct view {
	struct index_probe probe;	/* no slots: take the slow path */
	struct refs *refs;		/* by entry id; moves only under the lock */
	uint64_t hits;
	struct entry *raced;		/* was retired just as we took a reference */
	uint32_t capacity;
	bool putting;			/* keeps destroy away from the last put's tail */
} __aligned(2 * CACHE_LINE);

/* What a forked child inherits. It lies just before the cache. */
struct heritage {
	struct usrcache_attr attr;	/* with the defaults filled in */
	char name[64];
	enum log_level log;
	bool summary;

	/* The lock. Registrations stay readable in the child, which leaves them alone. */
	struct entry *chunks[ENTRY_CHUNKS];
	uint32_t next_id;
};

/* A forked child finds all of this zero, and starts it again when it first locks. */
struct usrcache {
	/* Read by every hit. */
	const uint64_t *changes;	/* the module's counter, or one that stands still */
	uint64_t gate;			/* equals *changes while there is nothing to do */
	struct index index;

	pthread_mutex_t lock __aligned(2 * CACHE_LINE);
	bool started;
	bool forked;
	bool fenced;			/* the kernel gives us barriers, so views may be used */
	bool signalled;			/* wake_fd is readable */
	enum usrcache_monitor mode;
	struct usrc_monitor monitor;	/* constant once started */
	uint64_t collected;		/* the last *changes that was dealt with */
	uint32_t first_id;		/* lower ones are the parent's */
	unsigned int callers;		/* threads that have dropped the lock and will be back */
	unsigned int deregistering;	/* those of them that are in the dereg callback */
	unsigned int views_used, views_end;
	int poll_fd, wake_fd;
	struct entry *tree;
	struct list free, lru, retiring, idle;
	struct usrcache_stats stats;
	struct list summary_link;	/* report.c's lock */

	struct view views[USRC_THREAD_NUMBERS];
};

static inline struct heritage *heritage_of(const struct usrcache *cache)
{
	return (struct heritage *)cache - 1;
}

static inline const struct usrcache_attr *attr_of(const struct usrcache *cache)
{
	return &heritage_of(cache)->attr;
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

#define cache_log(cache, level, ...) do {				\
	if (unlikely(heritage_of(cache)->log >= (level)))		\
		usrc_cache_print(cache, __VA_ARGS__);			\
} while (0)

#pragma GCC visibility push(hidden)

/* life.c */
void usrc_cache_lock(struct usrcache *cache);
void usrc_cache_unlock(struct usrcache *cache);
/* Drop the lock to run the program's code, keeping destroy away, and take it again. */
void usrc_cache_step_out(struct usrcache *cache);
void usrc_cache_step_in(struct usrcache *cache);

/* settings.c */
int usrc_cache_configure(struct heritage *heritage, const struct usrcache_attr *attr);

/* report.c: without the lock. */
__printf(2, 3) void usrc_cache_print(const struct usrcache *cache, const char *format, ...);
bool usrc_summary_add(struct usrcache *cache);
void usrc_summary_finish(struct usrcache *cache);
const char *usrc_monitor_name(enum usrcache_monitor monitor);

/* get.c: without the lock. */
int usrc_get_slow(struct usrcache *cache, struct usrcache_request *request,
		  const struct usrcache_reg **reg);

/* All that follows needs the lock. */

/* entry.c */
struct entry *usrc_entry_at(const struct usrcache *cache, uint32_t id);
struct entry *usrc_entry_alloc(struct usrcache *cache);
void usrc_entry_free(struct usrcache *cache, struct entry *entry);
struct refs usrc_entry_refs(const struct usrcache *cache, const struct entry *entry);
bool usrc_entry_is_held(const struct usrcache *cache, const struct entry *entry);
void usrc_view_extend(struct usrcache *cache);
void usrc_entries_free(struct usrcache *cache);

/* retire.c */
void usrc_untrack(struct usrcache *cache, struct entry *entry);
void usrc_retire(struct usrcache *cache, struct entry *entry);
void usrc_invalidate(struct usrcache *cache, uintptr_t start, uintptr_t end);
void usrc_collect(struct usrcache *cache);
bool usrc_evict_one(struct usrcache *cache, size_t patience);
size_t usrc_evict(struct usrcache *cache, size_t count);
void usrc_set_idle(struct usrcache *cache, struct entry *entry);
void usrc_deregister(struct usrcache *cache, size_t most);	/* steps out */

/* miss.c: steps out. */
int usrc_miss(struct usrcache *cache, const struct usrcache_request *request, bool may_widen,
	      struct entry **entry);

#pragma GCC visibility pop

#endif
