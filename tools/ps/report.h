/* SPDX-License-Identifier: MIT */
/* Who pins what: joins the module's counts with the adapters', by process. */
#ifndef USRCACHE_TOOL_REPORT_H
#define USRCACHE_TOOL_REPORT_H

#include <sys/types.h>

#include "published.h"
#include "usage.h"

struct process {
	pid_t pid;
	uid_t uid;
	char name[64];	/* any bytes that it likes: print it through text.h */
	struct usage usage;
	struct published published;	/* zero unless @publishes */
	bool publishes;
};

struct report {
	struct process *processes;	/* by pid */
	size_t n_processes;
	struct usage unattributed;	/* whose owner has gone, or is out of sight */
	struct usage totals;		/* of the node, whatever the caller may see */
	bool module_loaded;
	bool partial;			/* some processes are hidden from the caller */
	char regions_error[96];		/* empty if the regions are known */
};

/* Fills @report. On failure it prints why and returns false, with nothing to release. */
bool report_collect(struct report *report);
void report_release(struct report *report);

#endif
