/* SPDX-License-Identifier: MIT */
/*
 * What "usrcache run" says of a process: a line, or a JSON file. The preload library and
 * the command share this. It takes no lock and does not call malloc(), since a signal
 * handler may be calling exit().
 */
#ifndef USRC_PRELOAD_SUMMARY_H
#define USRC_PRELOAD_SUMMARY_H

#include <usrcache/gpu.h>

#include "counters.h"

/* What the launcher sets, and the library reads as it is loaded. */
#define USRC_STATS_VARIABLE "USRCACHE_RUN_STATS"
#define USRC_REPORT_VARIABLE "USRCACHE_RUN_REPORT"
#define USRC_REMOTE_VARIABLE "USRCACHE_RUN_REMOTE"
#define USRC_GPU_VARIABLE "USRCACHE_RUN_GPU"

/* With that last one, this library is loaded from beside the preload library, for this call. */
#define USRC_GPU_LIBRARY "libusrcache-gpu.so.1"
#define USRC_GPU_CALL "usrcache_gpu_providers"

typedef __typeof__(usrcache_gpu_providers) usrc_gpu_providers_t;

#define USRC_NO_CALLS "made no call that usrcache could serve: it registers no memory, is linked statically, or finds libibverbs' functions with dlsym or dlvsym, as NCCL does"

struct usrc_reason_text {
	const char *key;	/* in JSON and in the line */
	const char *why;
	const char *remedy;
};

/* By enum usrc_reason. */
extern const struct usrc_reason_text usrc_reasons[USRC_NR_REASONS];

struct usrc_summary {
	char host[65];
	char program[64];
	long rank;		/* -1 if no launcher has said */

	/* With no hits and no misses, the process made no call. */
	uint64_t hits, misses, registrations, invalidations, evictions;
	uint64_t registering_ns, peak_pinned_bytes;
	uint64_t uncached[USRC_NR_REASONS];

	bool wants_gpu;		/* otherwise the rest is left out */
	uint64_t gpu_providers;
	uint64_t device[USRC_NR_DEVICE_COUNTS];
};

/* Zeroes the counts, and fills in who this process is. Only this reads the environment. */
void usrc_summary_init(struct usrc_summary *summary, const char *program);

/* Writes one line to standard error. */
void usrc_summary_print(const struct usrc_summary *summary);

/* Makes a new file in @dir, named HOST.PID.json if it can be. It says so if that fails. */
void usrc_summary_save(const struct usrc_summary *summary, const char *dir);

#endif
