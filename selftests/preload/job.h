/* SPDX-License-Identifier: GPL-2.0-only */
/* What the tests of idle entries share: a program that has left one, and a job's limits. */
#ifndef SELFTEST_JOB_H
#define SELFTEST_JOB_H

#include "../../examples/loopback.h"
#include "helpers/util.h"

#define MIB (1UL << 20)
#define JOB_CGROUP "/sys/fs/cgroup/job"

/* True once @condition is, waiting up to five seconds. */
#define soon(condition) ({						\
	bool true_;							\
	for (int i_ = 0; !(true_ = (condition)) && i_ < 500; i_++)	\
		usleep(10000);						\
	true_;								\
})

/* The process's domain, which the first call opens. */
struct ibv_pd *job_pd(void);

/* Registers a range and deregisters it. */
void use(void *addr, size_t len, int access);

/* The same, and it aborts unless the range has stayed pinned. Returns @addr. */
char *leave_idle(char *addr, size_t len, int access);

size_t pinned(void);
long threads(void);

/* The preload library's thread. The main thread must be the only other one. */
pid_t releaser_tid(void);

/* Moves the process to a new cgroup, with one limit. The one before must be empty by now. */
void enter_cgroup(const char *file, const char *limit);

#endif
