/* SPDX-License-Identifier: MIT */
/* Counts how many processes' reports have each text. */
#ifndef USRCACHE_TOOL_TALLY_H
#define USRCACHE_TOOL_TALLY_H

#include "core/util.h"

struct tally_entry {
	char *text;		/* from a file: print it through text.h */
	uint64_t processes;
};

struct tally {
	struct tally_entry *entries;	/* in the order in which they were first met */
	size_t n_entries;
};

void tally_add(struct tally *tally, const char *text);
void tally_release(struct tally *tally);

#endif
