/* SPDX-License-Identifier: MIT */
/*
 * What a process under "usrcache run" counts. The counts live in a memfd that it keeps
 * open, so that "usrcache ps" can read them through /proc/PID/fd while it runs. A
 * command may meet a library of another release: this layout only grows, into @reserved.
 */
#ifndef USRC_REPORT_COUNTERS_H
#define USRC_REPORT_COUNTERS_H

#include <usrcache/cache.h>

#include "core/util.h"

#define USRC_COUNTERS_NAME "usrcache-counters"
#define USRC_COUNTERS_MAGIC 0x31746e6372737575ULL
#define USRC_COUNTER_THREADS 1024

/* Why a call went to the device and left nothing in the cache. */
enum usrc_reason {
	USRC_NO_MODULE,
	USRC_SPECIAL_REQUEST,
	USRC_REMOTE_RIGHTS,
	USRC_UNWATCHABLE,
	USRC_OVER_LIMIT,
	USRC_MODULE_LIMIT,
	USRC_KEEPS_CHANGING,
	USRC_FORK_UNSAFE,
	USRC_NO_RESOURCES,
	USRC_NR_REASONS,
};

/* The part of the counts that was in GPU memory. */
enum usrc_device_count {
	USRC_DEVICE_HITS,
	USRC_DEVICE_MISSES,
	USRC_DEVICE_REGISTRATIONS,
	USRC_DEVICE_INVALIDATIONS,
	USRC_DEVICE_EVICTIONS,
	USRC_NR_DEVICE_COUNTS,
};

/* The verdict. A job's is the highest of its processes'. */
enum usrc_protection {
	USRC_NO_CACHE_FOUND,
	USRC_PROTECTED,		/* every runtime's cache that was found is guarded */
	USRC_UNPROTECTED,
};

/* What the process has made with our libxpmem. */
enum usrc_xpmem_count {
	USRC_XPMEM_SEGMENTS,
	USRC_XPMEM_ATTACHMENTS,
	USRC_NR_XPMEM_COUNTS,
};

#define USRC_JOB_SIZE 64

struct usrc_counters {
	uint64_t magic;
	uint64_t pid;			/* in its own namespace; a child inherits the descriptor */

	/* Atomic. Every call is either a hit or a miss. */
	uint64_t misses;
	uint64_t registrations;		/* that the device made */
	uint64_t registering_ns;
	uint64_t pinned_bytes;		/* by the cache's registrations */
	uint64_t peak_pinned_bytes;
	uint64_t invalidations;		/* these two of caches that have been destroyed */
	uint64_t evictions;
	uint64_t uncached[23];		/* by enum usrc_reason */
	uint64_t gpu_providers;		/* how many of those that were asked for could be loaded */
	uint64_t device[USRC_NR_DEVICE_COUNTS];	/* of caches that have been destroyed */
	uint64_t protection;		/* an enum usrc_protection */
	uint64_t stale_hits_prevented;
	uint64_t xpmem[USRC_NR_XPMEM_COUNTS];
	uint64_t runtime_calls;		/* made by a runtime that has no guarded cache */
	char job[USRC_JOB_SIZE];	/* constant: the scheduler's id, or empty */
	uint64_t reserved[13];

	/* By thread number, so that threads share no line. Number 0 adds atomically. */
	struct {
		uint64_t hits;
	} __aligned(CACHE_LINE) threads[USRC_COUNTER_THREADS];
};

_Static_assert(offsetof(struct usrc_counters, threads) == 512, "other releases look for them there");

static inline uint64_t usrc_counters_hits(const struct usrc_counters *counters)
{
	uint64_t hits = 0;

	for (size_t i = 0; i < USRC_COUNTER_THREADS; i++)
		hits += READ_ONCE(counters->threads[i].hits);
	return hits;
}

static inline void usrc_count(uint64_t *counter, uint64_t delta)
{
	__atomic_fetch_add(counter, delta, __ATOMIC_RELAXED);
}

/* Adds a cache's figures to an array that is indexed by enum usrc_device_count. */
void usrc_count_device(uint64_t *device, const struct usrcache_stats *stats);

/* Makes this process's counters. Returns NULL if there is no memory. */
struct usrc_counters *usrc_counters_create(const char job[USRC_JOB_SIZE]);

#endif
