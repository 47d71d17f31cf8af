/* SPDX-License-Identifier: MIT */
/* Our entries in LD_PRELOAD, for the launcher, Slurm's task prolog and the guard. */
#ifndef USRC_REPORT_PRELOAD_LIST_H
#define USRC_REPORT_PRELOAD_LIST_H

#include <stdbool.h>

/* The second is all of the first, and the cache of --cache. */
#define USRC_GUARD_LIBRARY "libusrcache-guard.so"
#define USRC_CACHE_LIBRARY "libusrcache-preload.so"

/* Whether LD_PRELOAD can hold this path, for which it has no way of quoting. */
bool usrc_can_preload(const char *library);

/*
 * Removes each entry whose last components are @name, in place, and leaves colons between the
 * others. Returns whether there was one.
 */
bool usrc_preload_list_remove(char *list, const char *name);

/* Makes one list of two, either of which may be empty. The caller frees it. NULL without memory. */
char *usrc_preload_list_join(const char *first, const char *second);

#endif
