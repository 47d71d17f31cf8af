/* SPDX-License-Identifier: MIT */
/* Finds the opens of the device, and published counters, among the descriptors in /proc. */
#ifndef USRCACHE_TOOL_OPENS_H
#define USRCACHE_TOOL_OPENS_H

#include <sys/types.h>

#include "published.h"
#include "usage.h"

struct device_open {
	uint64_t id;
	pid_t owner;	/* 0 if it has gone, or is outside this pid namespace */
	struct usage usage;
};

struct opens {
	struct device_open *found;	/* each once, however many descriptors it has */
	size_t n_found;
	pid_t *denied;			/* processes whose descriptors we may not see */
	size_t n_denied;
	struct counters_descriptor *counters;
	size_t n_counters;
};

/* Returns 0 or a negative errno. Release @opens in either case. */
int opens_find(struct opens *opens);
void opens_release(struct opens *opens);

#endif
