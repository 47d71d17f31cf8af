// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/tool.h"
#include "progress.h"

/* Often enough to keep moving on a slow file system. A small job shows no line at all. */
#define ENTRIES_PER_UPDATE 500

void progress_start(struct progress *progress)
{
	*progress = (struct progress){ .is_shown = isatty(STDERR_FILENO) };
}

/* The counts only grow, so each line covers the one before it. */
void progress_count(struct progress *progress, bool is_folder)
{
	progress->folders += is_folder;
	progress->files += !is_folder;
	if (!progress->is_shown || (progress->files + progress->folders) % ENTRIES_PER_UPDATE)
		return;
	progress->width = fprintf(stderr, "\r%s: reading folder %" PRIu64 ", file %" PRIu64, tool_name,
				  progress->folders, progress->files) - 1;
	fflush(stderr);
}

void progress_end(struct progress *progress)
{
	if (progress->width > 0)
		fprintf(stderr, "\r%*s\r", progress->width, "");
	fflush(stderr);
}
