/* SPDX-License-Identifier: MIT */
/* All that a run has found, and the two ways to print it. */
#ifndef USRCACHE_EVIDENCE_RESULTS_H
#define USRCACHE_EVIDENCE_RESULTS_H

#include "facts.h"
#include "judge.h"
#include "peers.h"
#include "times.h"

struct check {
	bool wanted;		/* unless --only leaves it out */
	struct verdict verdict;
	struct rounds rounds;	/* of a way */
};

/* Every text in here has been redacted. */
struct results {
	struct facts facts;
	struct check ways[NR_WAYS], peers[NR_PEER_CHECKS];
	bool times_wanted;
	struct time times[CONTESTS][NR_SIZES][RUNNERS];

	/* The whole run passes if nothing went wrong, and at least one way passed. */
	enum outcome outcome;
};

void print_page(const struct results *results);
void print_json(const struct results *results);

#endif
