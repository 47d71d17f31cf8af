/* SPDX-License-Identifier: MIT */
/* Reads the folders that the command was given: each file goes into the sum, or is left out. */
#ifndef USRCACHE_TOOL_READING_H
#define USRCACHE_TOOL_READING_H

#include "groups.h"

struct skipped_file {
	char *path, *error;
};

struct reading {
	/* The caller sets these two, and zeroes the rest. */
	bool is_summary;		/* of many jobs; otherwise of one job's folder */
	bool shows_all;			/* every row of a table, and every file that is left out */

	struct job sum;
	struct groups groups;		/* only in a summary */

	uint64_t skipped_by_fault[N_FAULTS];
	struct skipped_file *skipped;	/* the first ones, or all */
	size_t n_skipped;

	struct allowances allowances;	/* for a file that is not charged to a user */
	struct tally linked_files;	/* those that have several names, by device and inode */
};

/* Returns 0, or a negative errno if one job's folder cannot be listed. Release @reading either way. */
int read_reports(struct reading *reading, char *const *folders, size_t n_folders);
void reading_release(struct reading *reading);

static inline uint64_t count_skipped(const struct reading *reading)
{
	uint64_t count = 0;

	for (int i = 0; i < N_FAULTS; i++)
		count += reading->skipped_by_fault[i];
	return count;
}

#endif
