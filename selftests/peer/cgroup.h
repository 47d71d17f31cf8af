/* SPDX-License-Identifier: GPL-2.0-only */
/* A cgroup for one rank, in which a test can make memory scarce. */
#ifndef SELFTEST_PEER_CGROUP_H
#define SELFTEST_PEER_CGROUP_H

#include <stdio.h>
#include <sys/stat.h>

#include "rank.h"

#define CGROUP "/sys/fs/cgroup/usrcache-owner"
#define NEEDS_CGROUP "needs root, version 2 of cgroups, and swap"

static inline void cgroup_set(const char *path, long value)
{
	char text[32];

	snprintf(text, sizeof(text), "%ld", value);
	must(write_text(path, text));
}

/* Only what the rank allocates from now on is charged to the cgroup. */
static inline bool cgroup_enter(struct rank *rank)
{
	if (geteuid() || read_field("/proc/meminfo", "SwapFree:") <= 0 ||
	    !write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory"))
		return false;
	/* A test that was killed leaves its cgroup behind. */
	rmdir(CGROUP);
	must(!mkdir(CGROUP, 0755));
	cgroup_set(CGROUP "/cgroup.procs", rank_tid(rank));
	return true;
}

/* After ranks_end(). */
static inline void cgroup_remove(void)
{
	rmdir(CGROUP);
}

#endif
