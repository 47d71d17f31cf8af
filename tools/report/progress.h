/* SPDX-License-Identifier: MIT */
/* One line on standard error, if that is a terminal, which says how far the reading has come. */
#ifndef USRCACHE_TOOL_PROGRESS_H
#define USRCACHE_TOOL_PROGRESS_H

#include "core/util.h"

struct progress {
	bool is_shown;
	int width;	/* of the line that is on the terminal now */
	uint64_t files, folders;
};

void progress_start(struct progress *progress);
void progress_count(struct progress *progress, bool is_folder);

/* Wipes the line, so that the output begins on a clean one. */
void progress_end(struct progress *progress);

#endif
