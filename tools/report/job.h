/* SPDX-License-Identifier: MIT */
/* Sums the files that the processes of a job, or of many, left under "usrcache run --report". */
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
	struct tally_row row;	/* its first text is the reason's key in JSON */
	char *why, *remedy;
	uint64_t calls;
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
	struct tally reasons;		/* of struct reason */
};

/* Tells whether @root, which may be NULL, claims to be a process's report. */
bool is_report(const json_t *root);

/* A job begins as zeroes. Only a file that has passed the check may be added. */
bool job_check(const struct job *job, struct job_file *file);
void job_add(struct job *job, const struct job_file *file);

/* Sorts the reasons by calls, most first, and the caches so that unguarded ones come first. */
void job_finish(struct job *job);
void job_release(struct job *job);

/* Returns the note on a process that had nothing to report or did not finish, or else NULL. */
const char *note_on(const json_t *root);

#endif
