/* SPDX-License-Identifier: MIT */
/*
 * Sorts the processes of many jobs into groups: by application, by user, by runtime and so on.
 * A process's user is the owner of its file. Nothing in the file's text or path can change that.
 */
#ifndef USRCACHE_TOOL_GROUPS_H
#define USRCACHE_TOOL_GROUPS_H

#include "job.h"

/* Where a group's key has both, the program's name follows the texts of a cache. */
#define KEY_PROGRAM (KEY_WHY + 1)

struct group {
	struct tally_row row;
	uint64_t by_verdict[USRC_UNPROTECTED + 1];	/* processes; release 1.1.0's are in none */
	uint64_t unfinished_processes;
	uint64_t stale_hits_prevented;
	uint64_t jobs, users;
	const struct user *first_user;	/* the only one, if there is one */
	const char *example_job;	/* the id of a job with a stale hit, else of any; or NULL */
	uint64_t last_process;		/* so that a file which repeats a cache counts once */
};

struct user {
	struct group group;
	uid_t uid;
	char *name;		/* NULL if the system knows none; set by groups_finish() */
	uint64_t skipped_files;
	struct allowances allowances;
};

struct groups {
	struct group all;
	struct tally users;		/* of struct user; the next five are of struct group */
	struct tally applications;	/* by the program's name, which is the first text */
	struct tally runtimes;		/* by runtime and version */
	struct tally guarded;		/* by user, runtime, version and program */
	struct tally unguarded;		/* by those, and why */
	struct tally notes;		/* by the note, which is the first text */

	/* In processes with several caches: see share_stale_hits(). */
	uint64_t stale_hits_inferred, stale_hits_unattributed;

	struct tally members;		/* a row for each user in each group */
	void *jobs_seen;		/* a tree with a key for each job of each member */
};

struct user *groups_user(struct groups *groups, uid_t uid);

/* Adds a report that job_add() has added to @job. */
void groups_add(struct groups *groups, struct user *user, const struct job *job,
		const struct job_file *file);

/* Names the users, and sorts each tally so that what matters most comes first. */
void groups_finish(struct groups *groups);

void groups_release(struct groups *groups);

#endif
