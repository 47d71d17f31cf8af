// SPDX-License-Identifier: MIT
#include "folder_kind.h"
#include "job.h"
#include "search.h"

/* A job's folder may also hold the job's own large tree, which is not worth a full search. */
#define ENTRIES_IN_A_GLANCE 200

#define WRITABLE_BY_ANYONE 0002

struct sighting {
	bool file, report;
};

static bool look_at(void *context, struct job_file *file)
{
	struct sighting *seen = context;

	seen->file = true;
	seen->report = is_report(file->root);
	return !seen->report;
}

static enum folder_kind look_in(char *folder, struct progress *progress)
{
	struct sighting inside = {}, below = {};
	struct search search = { .visit = look_at, .context = &inside, .progress = progress };
	struct stat status;

	if (stat(folder, &status) || search_folder(&search, folder))
		return ONE_JOB;

	search.context = &below;
	search.only_below = true;
	/* Where anyone may write, as in a spool, one stray report must not hide all the jobs. */
	if (inside.report && !(status.st_mode & WRITABLE_BY_ANYONE))
		search.max_entries = ENTRIES_IN_A_GLANCE;
	search_trees(&search, &folder, 1);

	if (search.max_entries)
		return below.report ? ONE_JOB_ABOVE_OTHERS : ONE_JOB;
	return below.report || (below.file && !inside.file) ? MANY_JOBS : ONE_JOB;
}

enum folder_kind kind_of_folder(char *folder)
{
	struct progress progress;
	enum folder_kind kind;

	progress_start(&progress);
	kind = look_in(folder, &progress);
	progress_end(&progress);
	return kind;
}
