/* SPDX-License-Identifier: MIT */
/* Sums the files that the processes of a job left under "usrcache run --report". */
#ifndef USRCACHE_TOOL_JOB_H
#define USRCACHE_TOOL_JOB_H

#include "findings.h"

enum count {
	HITS,
	MISSES,
	REGISTRATIONS,
	REGISTRATIONS_SAVED,
	INVALIDATIONS,
	EVICTIONS,
	REGISTERING_NS,
	PEAK_PINNED_BYTES,
	/* A file has the rest only under --gpu. */
	DEVICE_HITS,
	DEVICE_MISSES,
	DEVICE_REGISTRATIONS,
	DEVICE_INVALIDATIONS,
	DEVICE_EVICTIONS,
	N_COUNTS,
};

/* Their keys, in a process's file and in the sum. */
extern const char *const count_keys[N_COUNTS];

/* Why calls went uncached. The strings may come from a file: print them through text.h. */
struct reason {
	char *key, *why, *remedy;
	uint64_t calls, processes;
};

struct skipped_file {
	char *name, *error;
};

struct job {
	struct findings findings;
	uint64_t processes;
	uint64_t served_processes;	/* those that made a call under --cache */
	uint64_t idle_processes;	/* those with nothing at all to report; each has a note */
	struct tally notes;		/* on the idle and the unfinished processes */
	int n_counts;			/* DEVICE_HITS, unless some file has the rest */
	uint64_t total[N_COUNTS];
	uint64_t largest[N_COUNTS];	/* in any one process */
	struct reason *reasons;		/* by calls, most first */
	size_t n_reasons;
	struct skipped_file *skipped;	/* by name; they add nothing to the rest */
	size_t n_skipped;
};

/* Returns 0, or a negative errno if the folder cannot be listed. Release @job in either case. */
int job_read(struct job *job, const char *folder);
void job_release(struct job *job);

#endif
