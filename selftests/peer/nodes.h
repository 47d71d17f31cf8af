/* SPDX-License-Identifier: GPL-2.0-only */
/* For tests on a machine with several memory nodes. */
#ifndef SELFTEST_NODES_H
#define SELFTEST_NODES_H

#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "helpers/util.h"

/* Finds a processor of that node, and binds the process to it. */
static inline bool run_on_node(pid_t pid, unsigned int node)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		char path[64];
		cpu_set_t cpus;

		snprintf(path, sizeof(path), "/sys/devices/system/node/node%u/cpu%d", node, cpu);
		CPU_ZERO(&cpus);
		CPU_SET(cpu, &cpus);
		if (!access(path, F_OK) && !sched_setaffinity(pid, sizeof(cpus), &cpus))
			return true;
	}
	return false;
}

static inline int node_of(void *addr)
{
	int node;

	must(!syscall(SYS_move_pages, 0, 1, &addr, NULL, &node, 0));
	return node;
}

/* The NUMA scanner runs on a task's own processor time. */
static inline void compute_for_a_while(void)
{
	clock_t end = clock() + CLOCKS_PER_SEC / 10;

	while (clock() < end)
		;
}

#endif
