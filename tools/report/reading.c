// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "reading.h"
#include "search.h"

#define SKIPPED_NAMED_PER_USER 10

/* About what malloc() and the array take for a file that is left out, besides its texts. */
#define BYTES_PER_SKIPPED 48

static void skip(struct reading *reading, struct user *user, const struct job_file *file)
{
	const size_t bytes = strlen(file->path) + strlen(file->error) + BYTES_PER_SKIPPED;

	reading->skipped_by_fault[file->fault]++;
	if (user && user->skipped_files++ >= SKIPPED_NAMED_PER_USER && !reading->shows_all)
		return;
	if (allowance_take(&file->allowances->records, bytes))
		APPEND(reading->skipped, reading->n_skipped,
		       ((struct skipped_file){ copy_text(file->path), copy_text(file->error) }));
}

/* Tells whether a good report is new, and not one more name of a file that is in the sum. */
static bool claim_file(struct reading *reading, struct user *user, struct job_file *file)
{
	const struct tally_key key = inode_key(&file->status);
	struct tally_row *row;

	if (!reading->is_summary || file->status.st_nlink == 1)
		return true;
	row = tally_try_get(&reading->linked_files, &key, sizeof(*row), &file->allowances->records);
	if (row)
		return !row->processes++;
	reject_unread(file, "it has several names, and its owner has too many files to tell if it was counted");
	skip(reading, user, file);
	return false;
}

/* All of a file is checked first, so that a bad one adds nothing. */
static bool read_file(void *context, struct job_file *file)
{
	struct reading *reading = context;
	struct user *user = NULL;

	if (reading->is_summary && file->status.st_uid != NO_OWNER)
		user = groups_user(&reading->groups, file->status.st_uid);
	file->allowances = user ? &user->allowances : &reading->allowances;
	file->is_among_users = reading->is_summary;

	if (!file->root || !job_check(&reading->sum, file)) {
		skip(reading, user, file);
	} else if (claim_file(reading, user, file)) {
		job_add(&reading->sum, file);
		if (user)
			groups_add(&reading->groups, user, &reading->sum, file);
	}
	return true;
}

int read_reports(struct reading *reading, char *const *folders, size_t n_folders)
{
	struct progress progress;
	const struct search search = { .visit = read_file, .context = reading, .progress = &progress };
	int err = 0;

	reading->allowances = FULL_ALLOWANCES;
	progress_start(&progress);
	if (reading->is_summary)
		search_trees(&search, folders, n_folders);
	else
		err = search_folder(&search, folders[0]);
	job_finish(&reading->sum);
	groups_finish(&reading->groups);
	progress_end(&progress);
	return err;
}

void reading_release(struct reading *reading)
{
	for (size_t i = 0; i < reading->n_skipped; i++) {
		free(reading->skipped[i].path);
		free(reading->skipped[i].error);
	}
	free(reading->skipped);
	tally_release(&reading->linked_files);
	groups_release(&reading->groups);
	job_release(&reading->sum);
}
