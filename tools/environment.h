/* SPDX-License-Identifier: MIT */
/* The variables that "usrcache run" gives a program. */
#ifndef USRCACHE_TOOL_ENVIRONMENT_H
#define USRCACHE_TOOL_ENVIRONMENT_H

#include <limits.h>

#include "core/util.h"

#define PRELOAD_LIBRARY "libusrcache-preload.so"
#define XPMEM_LIBRARY "usrcache/xpmem/libxpmem.so.0"

/* The paths of what is preloaded. That of libxpmem may be empty. */
struct libraries {
	char preload[PATH_MAX], xpmem[PATH_MAX];
};

/* The library's own settings. NULL leaves a variable as it is. */
struct preload_settings {
	const char *stats, *report, *remote, *gpu;
};

/* Whether LD_PRELOAD can hold this path, for which it has no way of quoting. */
bool can_preload(const char *library);

/* These return false if they run out of memory. */
bool set_environment(const struct libraries *libraries, const struct preload_settings *settings);
bool print_environment(const struct libraries *libraries, const struct preload_settings *settings);

#endif
