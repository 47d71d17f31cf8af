/* SPDX-License-Identifier: MIT */
/*
 * Finds and loads the *.json files in folders. Whoever owns a folder may have put anything in it,
 * and may be changing it now, while the caller may be root.
 */
#ifndef USRCACHE_TOOL_SEARCH_H
#define USRCACHE_TOOL_SEARCH_H

#include "job_file.h"
#include "progress.h"

struct search {
	/*
	 * Is called for each file, and returns false to end the search. A file that could not be
	 * loaded comes with no root and an error, and so does a folder that could not be searched.
	 */
	bool (*visit)(void *context, struct job_file *file);
	void *context;
	struct progress *progress;	/* may be NULL */
	bool only_below;		/* pass over the files that lie in the named folders themselves */
	uint64_t max_entries;		/* end after so many files and folders; 0 for no limit */
};

/* Visits the files of one folder, whose paths are their bare names. Returns 0 or a negative errno. */
int search_folder(const struct search *search, const char *folder);

/* Visits the files in and below @folders. Each folder is read once, even if the names overlap. */
void search_trees(const struct search *search, char *const *folders, size_t n_folders);

#endif
