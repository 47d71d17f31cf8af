/* SPDX-License-Identifier: MIT */
/* What is timed: the cache beside bare verbs, and peer copies beside process_vm_readv(). */
#ifndef USRCACHE_EVIDENCE_TIMES_H
#define USRCACHE_EVIDENCE_TIMES_H

#include "race.h"
#include "survey.h"
#include "trial.h"

#define NR_SIZES 3

enum contest { REGISTRATIONS, COPIES, CONTESTS };

struct operation {
	const char *name;	/* for JSON, so it never changes */
	const char *summary;
};

struct time {
	double ns;			/* 0 if it was not measured */
	char why_not[REASON_SIZE];
};

extern const struct operation operations[CONTESTS][RUNNERS];
extern const size_t timed_sizes[NR_SIZES];

struct verdict time_registrations(const struct port *port, size_t len, struct time times[RUNNERS]);
struct verdict time_copies(size_t len, struct time times[RUNNERS]);

#endif
