/* SPDX-License-Identifier: MIT */
/*
 * This process's verdict and counts, as "usrcache run" asks for them. Whatever changes the
 * verdict or the count of stale hits goes to the report file at once, so that it survives a
 * kill. A forked child starts with none of it. Every call is thread-safe.
 */
#ifndef USRC_REPORT_PROCESS_H
#define USRC_REPORT_PROCESS_H

#include "summary.h"

/* True in the library that has a cache of its own. */
extern bool usrc_report_has_cache;

/*
 * Whether this library is the process's first guard, and the user has not opted out. The first
 * answer stands, since a runtime cannot be hooked by halves. It is given before main().
 */
bool usrc_is_guarding(void);

/* Makes the counters at the first call. Returns NULL if there is no memory. */
struct usrc_counters *usrc_counters(void);

/*
 * Notes that a runtime has a cache. @why_not is NULL if that is guarded. The first
 * obstacle stands for good, and under --require ends the process.
 */
void usrc_report_cache(enum usrc_runtime runtime, const char *version,
		       const struct usrc_obstacle *why_not);

void usrc_report_stale_hit(const struct usrc_stale_hit *hit);

/* Our libxpmem calls this, if some library in the process has it. */
void usrcache_run_count_xpmem(enum usrc_xpmem_count what);

#endif
