/* SPDX-License-Identifier: MIT */
/* The main ways to put other pages at an address. For use inside a trial. */
#ifndef USRCACHE_EVIDENCE_WAYS_H
#define USRCACHE_EVIDENCE_WAYS_H

#include "core/util.h"

#define NR_WAYS 18

struct memory {
	char *addr;		/* the buffer, in whole pages */
	size_t len;
	void *block;		/* what malloc() or sbrk() gave, or NULL if the buffer is a mapping */
	int file;		/* a memfd, for a way that has one */
	int server;		/* the other process, for a way that has one */
};

/* Each function ends the trial as NOT_TRIED if the node cannot do it. */
struct way {
	const char *name;	/* for --only and JSON, so it never changes */
	const char *summary;
	/* Sets @addr and @len to a new buffer. */
	void (*make)(struct memory *memory);
	/* Replaces some or all of the buffer's pages, and leaves it mapped. */
	void (*replace)(struct memory *memory);
	/* If it is set, it runs once, before the adapter is opened. */
	void (*prepare)(struct memory *memory);
};

extern const struct way ways[NR_WAYS];

/* Gives back what a way's make() took, as far as that matters. */
void memory_release(struct memory *memory);

#endif
