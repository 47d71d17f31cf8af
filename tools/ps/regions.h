/* SPDX-License-Identifier: MIT */
/* Asks every RDMA device for its memory regions, through netlink. */
#ifndef USRCACHE_TOOL_REGIONS_H
#define USRCACHE_TOOL_REGIONS_H

#include <sys/types.h>

#include "common/tool.h"
#include "usage.h"

/* The kernel attributes a region to the thread that made its protection domain. */
struct thread_regions {
	pid_t tid;	/* 0 if it has gone, or is outside this pid namespace */
	struct usage usage;
};

struct regions {
	struct thread_regions *threads;
	size_t n_threads;
};

/*
 * Adds to @regions, whose array the caller frees. Returns 0, -ENODEV if there is
 * no RDMA device, or another negative errno. It is NULL in a build without libmnl.
 */
__optional int regions_find(struct regions *regions);

#endif
