/* SPDX-License-Identifier: MIT */
/*
 * Times a few operations against each other. They take turns, and each is judged by its fastest
 * turn, so that whatever else the node does spoils none of them more than the others.
 */
#ifndef USRCACHE_EVIDENCE_RACE_H
#define USRCACHE_EVIDENCE_RACE_H

#include <stddef.h>

/* The first is the operation without usrcache. */
#define RUNNERS 3

struct runner {
	/* Does the operation @count times. NULL if it cannot run here. */
	void (*run)(void *arg, size_t count);
	void *arg;
	double ns;	/* the result, for one operation */
};

/* For use inside a trial. It takes about a tenth of a second. */
void race(struct runner runners[RUNNERS]);

#endif
