/* SPDX-License-Identifier: MIT */
/*
 * What guarded processes count in the module's tallies, for "usrcache metrics". Libraries of
 * several releases may share a node, so no number here ever changes its meaning.
 */
#ifndef USRC_REPORT_TALLIES_H
#define USRC_REPORT_TALLIES_H

#include <linux/usrcache.h>

#include "summary.h"

/* Each runtime has these. */
enum usrc_tally {
	USRC_TALLY_STALE_HITS,
	USRC_TALLY_GUARDED,	/* processes in which one of its registrations has been watched */
	USRC_TALLY_UNGUARDED,	/* processes; add an enum usrc_obstacle_kind to this */
	USRC_TALLIES_PER_RUNTIME = 32,
};

_Static_assert(USRC_TALLY_UNGUARDED + USRC_NR_OBSTACLE_KINDS <= USRC_TALLIES_PER_RUNTIME &&
	       USRC_NR_RUNTIMES * USRC_TALLIES_PER_RUNTIME <= USRCACHE_TALLIES, "each has a number");

static inline unsigned int usrc_tally_number(enum usrc_runtime runtime, unsigned int tally)
{
	return runtime * USRC_TALLIES_PER_RUNTIME + tally;
}

#endif
