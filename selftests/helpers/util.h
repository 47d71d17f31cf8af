/* SPDX-License-Identifier: GPL-2.0-only */
/* What all the selftests need. Nothing here depends on the harness or on RDMA. */
#ifndef SELFTEST_UTIL_H
#define SELFTEST_UTIL_H

#include <linux/usrcache.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#include "helpers/old_systems.h"

#define PAGE ((size_t)getpagesize())
/* What one page table maps: 2 MiB with 4 KiB pages, 32 MiB with 16 KiB. */
#define HUGE_PAGE (PAGE / sizeof(uint64_t) * PAGE)

#define SYSFS "/sys/class/misc/usrcache/"
#define PARAMETERS "/sys/module/usrcache/parameters/"

/* For steps that are not under test: aborts, which fails the test, unless @ok. */
#define must(ok) ((ok) ? (void)0 : must_failed(#ok, __FILE__, __LINE__))
__attribute__((noreturn)) void must_failed(const char *what, const char *file, int line);

/* True once @condition is, waiting up to a minute. */
#define eventually(condition) ({					\
	bool true_;							\
	for (int i_ = 0; !(true_ = (condition)) && i_ < 6000; i_++)	\
		usleep(10000);						\
	true_;								\
})

/* Runs the statement in a child process, and gives its wait status. */
#define in_child(statement) ({			\
	pid_t pid_ = fork();			\
	if (!pid_) {				\
		statement;			\
		_exit(0);			\
	}					\
	wait_for(pid_);				\
})
int wait_for(pid_t pid);
/* Confines a process, or with 0 the calling thread, to the processor that the caller is on. */
void keep_to_this_processor(pid_t pid);

/* Private anonymous memory, at exactly @at unless that is NULL. */
char *map_anon(void *at, size_t len);
/* A pattern that differs from seed to seed in every word. */
void fill(void *buffer, size_t len, uint64_t seed);

long read_number(const char *path);
/* The number after @key, where that starts a line; -1 if none does. */
long read_field(const char *path, const char *key);
bool write_text(const char *path, const char *text);

/* Sets the soft RLIMIT_MEMLOCK, and drops CAP_IPC_LOCK so that it binds. */
void limit_memlock(size_t bytes);
/* May this process pin so much? Raises the soft limit as far as it can. */
bool may_pin(size_t bytes);

/*
 * Before Linux 5.19 a write may replace a pinned private page that is write-protected, and
 * in mainline kernels it always does. These say which kind the module found.
 */
bool cow_can_take_pinned_pages(void);
bool cow_takes_pinned_pages(void);

/* The device itself. Those that return int give 0, a count or a negative errno. */
int dev_open(void);
const volatile struct usrcache_page *dev_map(int fd);
int dev_call(int fd, unsigned long command, void *arg);
int dev_watch(int fd, const void *addr, size_t len, uint32_t flags, uint64_t *id);
int dev_unwatch(int fd, uint64_t id);
/* Reads until there are no more deaths, and counts them. */
int dev_drain(int fd);
/* A line of fdinfo, such as "pinned_bytes". */
long dev_info(int fd, const char *name);

#endif
