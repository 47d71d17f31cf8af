/* SPDX-License-Identifier: MIT */
/* The variables that "usrcache run" gives a program. */
#ifndef USRCACHE_TOOL_ENVIRONMENT_H
#define USRCACHE_TOOL_ENVIRONMENT_H

#include <limits.h>

#include "report/preload_list.h"

#define XPMEM_LIBRARY "usrcache/xpmem/libxpmem.so.0"

/* Only the launcher reads this one. report/summary.h has those that the libraries read. */
#define CACHE_VARIABLE "USRCACHE_RUN_CACHE"

/* The paths of what is preloaded. That of libxpmem may be empty. */
struct libraries {
	char preload[PATH_MAX], xpmem[PATH_MAX];
};

/* The options that are passed on. False or NULL leaves a variable as it is. */
struct preload_settings {
	bool stats, require, cache;
	const char *report, *remote, *gpu;
};

/* These return false if they run out of memory. */
bool set_environment(const struct libraries *libraries, const struct preload_settings *settings);
bool print_environment(const struct libraries *libraries, const struct preload_settings *settings);

#endif
