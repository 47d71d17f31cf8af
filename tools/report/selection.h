/* SPDX-License-Identifier: MIT */
/* Chooses the rows of a table that has too many to take in at a glance. */
#ifndef USRCACHE_TOOL_SELECTION_H
#define USRCACHE_TOOL_SELECTION_H

#include "groups.h"

struct selection {
	const struct group **groups;	/* in the tally's order; the caller frees the array */
	size_t n_groups;
	size_t n_omitted;		/* wanted, but over the limit */
};

/* Chooses up to @limit of the groups in a sorted tally that are @wanted. */
struct selection select_groups(const struct tally *tally, bool (*wanted)(const struct group *group),
			       size_t limit);

#endif
