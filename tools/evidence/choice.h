/* SPDX-License-Identifier: MIT */
/* Chooses the port and the route, by trying them. */
#ifndef USRCACHE_EVIDENCE_CHOICE_H
#define USRCACHE_EVIDENCE_CHOICE_H

#include "adapter.h"
#include "trial.h"

struct choice {
	/* If no port can move bytes, it has the likeliest port and no route, or no port at all. */
	struct target target;
	struct verdict verdict;
	int nr_ports;
	/* Why the likeliest port or route was not used, if another was. Otherwise empty. */
	char passed_over[REASON_SIZE + 128];
};

/* Returns 0, or a usage_error() if @wish names something that does not exist. */
int choose_port(const struct wish *wish, struct choice *choice);

#endif
