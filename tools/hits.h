/* SPDX-License-Identifier: MIT */
/* Reads the hits and misses that a process under "usrcache run" publishes in a memfd. */
#ifndef USRCACHE_TOOL_HITS_H
#define USRCACHE_TOOL_HITS_H

#include <sys/types.h>

#include "report/counters.h"

/* What /proc shows for that memfd. */
#define COUNTERS_LINK "/memfd:" USRC_COUNTERS_NAME " (deleted)"

/* A descriptor that had that link when we looked. By now it may be any file. */
struct counters_descriptor {
	pid_t pid;
	char path[64];		/* in /proc */
};

struct hits {
	uint64_t hits, misses;
	ino_t inode;		/* of the memfd */
	unsigned int depth;	/* how many pid namespaces the process is in */
};

/* Returns false unless the file has counters, and they bear the pid of the process. */
bool hits_read(const struct counters_descriptor *descriptor, struct hits *hits);

#endif
