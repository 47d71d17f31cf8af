/* SPDX-License-Identifier: MIT */
/* Describes the node and the adapter, with nothing that identifies either. */
#ifndef USRCACHE_EVIDENCE_FACTS_H
#define USRCACHE_EVIDENCE_FACTS_H

#include "choice.h"

#define MAX_FACTS 12

struct fact {
	const char *name;	/* also a JSON key, so it never changes */
	char text[512];
};

struct facts {
	struct fact list[MAX_FACTS];
	size_t count;
	bool virtual_machine, software_adapter;
};

void gather_facts(struct facts *facts, const struct choice *choice);

#endif
