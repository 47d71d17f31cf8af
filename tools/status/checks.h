/* SPDX-License-Identifier: MIT */
/* Judges the facts about a node. */
#ifndef USRCACHE_TOOL_CHECKS_H
#define USRCACHE_TOOL_CHECKS_H

#include "node.h"

#define N_CHECKS 10

enum result {
	RESULT_OK,
	RESULT_SKIPPED,	/* what it checks is not there */
	RESULT_WARNING,	/* the module works, but a job may well miss something */
	RESULT_FAILURE,	/* the caller cannot use the module */
};

struct verdict {
	const char *check;
	enum result result;
	char detail[512];
	const char *remedy;	/* for a warning or a failure */
};

void check_kernel(const struct node *node, struct verdict *verdict);

/* Returns whether the node is ready: no check has failed. */
bool run_checks(const struct node *node, struct verdict verdicts[N_CHECKS]);

#endif
