/* SPDX-License-Identifier: MIT */
/* How much memory the process's cgroups allow it. */
#ifndef USRC_CGROUP_H
#define USRC_CGROUP_H

#include "core/util.h"

/*
 * Returns the lowest memory limit of the process's cgroup and its ancestors, in version 1 or 2,
 * or UINT64_MAX. The ranks of a job share one cgroup. So where that has a set of CPUs, its limit
 * counts in proportion to the process's @cpus.
 *
 * @self is "/proc/self", except in tests. It calls malloc(). It leaves errno alone, and is not a
 * cancellation point.
 */
__hidden uint64_t usrc_cgroup_memory(const char *self, unsigned int cpus);

#endif
