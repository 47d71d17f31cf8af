/* SPDX-License-Identifier: MIT */
/* Reads the verdict and the counts that a process under "usrcache run" publishes in a memfd. */
#ifndef USRCACHE_TOOL_PUBLISHED_H
#define USRCACHE_TOOL_PUBLISHED_H

#include <sys/types.h>

#include "report/counters.h"

/* What /proc shows for that memfd. */
#define COUNTERS_LINK "/memfd:" USRC_COUNTERS_NAME " (deleted)"

/* A descriptor that had that link when we looked. By now it may be any file. */
struct counters_descriptor {
	pid_t pid;
	char path[64];		/* in /proc */
};

struct published {
	uint64_t hits, misses;
	enum usrc_protection protection;
	uint64_t stale_hits_prevented;
	uint64_t xpmem[USRC_NR_XPMEM_COUNTS];
	char job[USRC_JOB_SIZE];	/* any bytes that it likes: print it through text.h */
	ino_t inode;		/* of the memfd */
	unsigned int depth;	/* how many pid namespaces the process is in */
};

/* Returns false unless the file has counters, and they bear the pid of the process. */
bool published_read(const struct counters_descriptor *descriptor, struct published *published);

#endif
