/* SPDX-License-Identifier: MIT */
/*
 * What "usrcache run" says of a process, as a line or as JSON. The preloaded libraries and
 * the command share this. It takes no lock and does not call malloc(), since a signal
 * handler may be calling exit().
 */
#ifndef USRC_REPORT_SUMMARY_H
#define USRC_REPORT_SUMMARY_H

#include <unistd.h>
#include <usrcache/gpu.h>

#include "counters.h"

/* What the launcher sets, and the library reads as it is loaded. */
#define USRC_STATS_VARIABLE "USRCACHE_RUN_STATS"
#define USRC_REPORT_VARIABLE "USRCACHE_RUN_REPORT"
#define USRC_REQUIRE_VARIABLE "USRCACHE_RUN_REQUIRE"
#define USRC_REMOTE_VARIABLE "USRCACHE_RUN_REMOTE"
#define USRC_GPU_VARIABLE "USRCACHE_RUN_GPU"

/* With that last one, this library is loaded from beside the preload library, for this call. */
#define USRC_GPU_LIBRARY "libusrcache-gpu.so.1"
#define USRC_GPU_CALL "usrcache_gpu_providers"

typedef __typeof__(usrcache_gpu_providers) usrc_gpu_providers_t;

/*
 * What Slurm's task prolog sets. The first is the task's pid, a colon, and something that no
 * other task with that pid has had. The second is the job's folder in the site's spool.
 */
#define USRC_TASK_VARIABLE "USRCACHE_TASK"
#define USRC_TASK_REPORT_VARIABLE "USRCACHE_TASK_REPORT"

/* As env(1) and timeout(1) have it, so that it differs from most programs' own. */
#define USRC_EXIT_CANNOT_SET_UP 125

/* Notes on a process. Each can follow "1 of 8 processes". */
#define USRC_NO_CALLS "made no call that usrcache could serve: it registers no memory, is linked statically, or finds libibverbs' functions with dlsym or dlvsym, as NCCL does"
#define USRC_NOTHING_TO_GUARD "had no cache of UCX, libfabric or Open MPI to guard: it uses none of them, has turned their caches off, or links them statically"
#define USRC_NOT_LOADED "never loaded the guard, so any cache went unseen: the task is in a container, is linked statically, gains privileges or could not be started, or the node lacks the library"
#define USRC_UNFINISHED "did not finish its report: it was killed, is still running, or called _exit() or exec(); its verdict and its count of stale hits are up to date"

#define USRC_STALE_HITS_KEPT 4

struct usrc_reason_text {
	const char *key;	/* in JSON and in the line */
	const char *why;
	const char *remedy;
};

/* By enum usrc_reason. */
extern const struct usrc_reason_text usrc_reasons[USRC_NR_REASONS];

enum usrc_runtime {
	USRC_UCX,
	USRC_LIBFABRIC,
	USRC_OPEN_MPI,
	USRC_NR_RUNTIMES,
};

extern const char *const usrc_runtime_names[USRC_NR_RUNTIMES];

/* Obstacles of one kind have one remedy. tallies.h relies on these numbers. */
enum usrc_obstacle_kind {
	USRC_OBSTACLE_MODULE,
	USRC_OBSTACLE_LIMIT,
	USRC_OBSTACLE_MEMORY,
	USRC_OBSTACLE_CLOSED_DEVICE,
	USRC_OBSTACLE_TWO_COPIES,
	USRC_OBSTACLE_VERSION,
	USRC_OBSTACLE_LINKING,
	USRC_OBSTACLE_TRANSPORT,
	USRC_NR_OBSTACLE_KINDS,
};

/* Why a runtime's cache cannot be guarded. */
struct usrc_obstacle {
	enum usrc_obstacle_kind kind;
	const char *text;
};

/* Points to a constant one. */
#define USRC_OBSTACLE(kind, text) ({						\
	static const struct usrc_obstacle obstacle_ = { USRC_OBSTACLE_##kind, text };	\
										\
	&obstacle_;								\
})

/* This stands for all of one runtime's caches in the process. */
struct usrc_found_cache {
	bool found;
	char version[24];	/* empty if it is not known */
	const struct usrc_obstacle *why_not;	/* NULL if all of them are guarded */
};

/* A cached registration that a runtime was about to use after its pages had gone. */
struct usrc_stale_hit {
	uintptr_t address;
	size_t length;		/* 0 if this record is unused */
	unsigned int cause;	/* an enum usrcache_cause */
	enum usrc_runtime runtime;
};

struct usrc_summary {
	char host[65];
	char program[64];
	char job[USRC_JOB_SIZE];	/* empty if no scheduler has said */
	long rank;		/* -1 if no launcher has said */
	pid_t task;		/* 0, unless a prolog speaks for this task, which has yet to start */
	bool has_cache;		/* it runs under --cache */
	bool unfinished;	/* it has not yet called exit() */

	enum usrc_protection protection;
	struct usrc_found_cache caches[USRC_NR_RUNTIMES];
	uint64_t stale_hits_prevented;
	struct usrc_stale_hit stale_hits[USRC_STALE_HITS_KEPT];
	uint64_t xpmem[USRC_NR_XPMEM_COUNTS];

	/* With no hits and no misses, the process made no call that --cache could serve. */
	uint64_t hits, misses, registrations, registrations_saved, invalidations, evictions;
	uint64_t registering_ns, peak_pinned_bytes;
	uint64_t uncached[USRC_NR_REASONS];

	bool wants_gpu;		/* otherwise the rest is left out */
	uint64_t gpu_providers;
	uint64_t device[USRC_NR_DEVICE_COUNTS];
};

/* Text that is being put together. The longest report fits. */
struct usrc_text {
	char text[8192];
	size_t len;
};

static inline const char *usrc_protection_json(enum usrc_protection protection)
{
	if (protection == USRC_NO_CACHE_FOUND)
		return "null";
	return protection == USRC_PROTECTED ? "true" : "false";
}

static inline pid_t usrc_summary_pid(const struct usrc_summary *summary)
{
	return summary->task ?: getpid();
}

/* Zeroes the counts, and fills in who this process is. Only this reads the environment. */
void usrc_summary_init(struct usrc_summary *summary, const char *program);

/* Tells whether nothing has happened in the process that a report would show. */
bool usrc_summary_is_blank(const struct usrc_summary *summary);

/* Each of these makes one line: that of --stats, that of --require, and that of a lost report. */
void usrc_summary_line(struct usrc_text *line, const struct usrc_summary *summary);
void usrc_summary_refusal(struct usrc_text *line, const struct usrc_summary *summary,
			  enum usrc_runtime runtime);
void usrc_summary_complaint(struct usrc_text *line, const struct usrc_summary *summary,
			    const char *dir, int err);

/* @placeholder_of is NULL, or the value of the key of that name, which file.c explains. */
void usrc_summary_json(struct usrc_text *json, const struct usrc_summary *summary,
		       const char *placeholder_of);

#endif
