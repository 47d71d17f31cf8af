/* SPDX-License-Identifier: MIT */
/*
 * What the runtimes' caches hold, and which of it is stale.
 *
 * The guard has an entry for each of a cache's own, under the address of the runtime's record.
 * An entry gets a watch when an adapter is about to pin its pages, and not before, so memory
 * that is only ever copied, or is paged on demand, has none. An entry is stale once that watch
 * has died.
 *
 * A runtime hears nothing of a death until its cache comes up with the stale entry. So its own
 * hooks, limits and merges work as they always do, a late death cannot touch a newer entry, and
 * what we count is exactly what the runtime would have used.
 *
 * One cache can lie on another, as Open MPI's does on libfabric's. Then a hit in the lower one
 * takes the place of a registration, and the upper entry needs its watch all the same. So the
 * lower cache must look closer while an unpinned entry marks the address, or usrc_upper_range is set.
 *
 * Every call is thread-safe, takes the guard's lock itself, and leaves errno alone.
 */
#ifndef USRC_GUARD_ENTRIES_H
#define USRC_GUARD_ENTRIES_H

#include "report/process.h"
#include "watches.h"

#define USRC_OUT_OF_MEMORY USRC_OBSTACLE(MEMORY, "usrcache ran out of memory")

struct usrc_range {
	const void *addr;
	size_t len;
};

/* What this thread is registering, if that may be for an upper cache. Otherwise NULL. */
extern __hidden __thread const struct usrc_range *usrc_upper_range __initial_exec;

/* Returns false if there is no memory for the guard. Nothing else may be called then. */
bool usrc_entries_init(void);

/* Reports a cache that has been hooked. @version may be NULL. */
void usrc_cache_found(enum usrc_runtime runtime, const char *version);

/* Tells whether any cache has been hooked. */
bool usrc_any_cache_found(void);

/* @key finds the entry at a lookup, and @handle at its end. They may be the same. */
void usrc_entry_add(enum usrc_runtime runtime, const void *key, const void *handle,
		    struct usrc_range range);
void usrc_entry_remove(const void *handle);

/*
 * Call these two around a registration that pins @range. They watch the entries that it is for,
 * and end those watches again if it fails. Both calls must be given the same pointer.
 */
void usrc_pinning_begin(const struct usrc_range *range, bool write);
void usrc_pinning_end(const struct usrc_range *range, bool succeeded);

/* Both at once, where there is no failure to wait for. */
void usrc_pinned(struct usrc_range range);

/* Returns a time for usrc_entry_reject(). It takes no lock. */
uint64_t usrc_entries_now(void);

/* Tells whether the entry is stale. A key that we do not know is not. */
bool usrc_entry_is_stale(const void *key);

/*
 * The same, for an entry that a cache is about to use, so a stale one is counted. The caller
 * must then have the cache drop it. An entry that was added after the time @asked is as good as
 * a new registration, whatever has happened since. Returns where a stale entry begins, or NULL.
 */
const void *usrc_entry_reject(const void *key, uint64_t asked);

#endif
