// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/thread.h"
#include "watch/runnable.h"

#define TASKS "/proc/self/task"

/* More than a thread is charged for being switched in and taking an interrupt. */
#define A_WHILE_NS 100000

/* In milliseconds, for all threads together. */
#define PATIENCE 200

/* The threads are listed in batches, and those of one batch are waited for together. */
#define BATCH_BYTES 2048
#define BATCH (BATCH_BYTES / offsetof(struct dirent64, d_name))

/* glibc has this from 2.32. Unlike /proc, it does not count io_uring's workers. */
static __attribute__((__weakref__("__libc_single_threaded"))) char never_had_threads;

bool usrc_has_other_threads(void)
{
	struct stat tasks;

	if (&never_had_threads && never_had_threads)
		return false;
	/* The folder has a link for each thread, besides the usual two. */
	return stat(TASKS, &tasks) || tasks.st_nlink != 3;
}

static bool is_runnable(int tasks, pid_t tid)
{
	char path[32], line[64] = "", *name_end;
	long fd;

	snprintf(path, sizeof(path), "%d/stat", tid);
	fd = syscall(SYS_openat, tasks, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	syscall(SYS_read, fd, line, sizeof(line) - 1);
	syscall(SYS_close, fd);
	name_end = strrchr(line, ')');
	return name_end && !strncmp(name_end, ") R", 3);
}

/* Returns UINT64_MAX if the thread has ended. */
static uint64_t time_run_ns(pid_t tid)
{
	/* The kernel's name for a thread's clock, which libc gives only for a pthread_t. */
	clockid_t clock = (clockid_t)(~(unsigned int)tid << 3 | 6);
	struct timespec time;

	return clock_gettime(clock, &time) ? UINT64_MAX : time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void let_batch_run(int tasks, const char *batch, size_t len, unsigned int *patience)
{
	struct {
		pid_t tid;
		uint64_t since_ns;
	} threads[BATCH];
	pid_t self = (pid_t)syscall(SYS_gettid);
	const struct dirent64 *entry;
	size_t count = 0;

	for (size_t at = 0; at < len; at += entry->d_reclen) {
		entry = (const struct dirent64 *)(batch + at);
		threads[count].tid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (!threads[count].tid || threads[count].tid == self)
			continue;
		threads[count].since_ns = time_run_ns(threads[count].tid);
		count++;
	}
	for (size_t i = 0; i < count; i++)
		for (; *patience && is_runnable(tasks, threads[i].tid) &&
		     time_run_ns(threads[i].tid) - threads[i].since_ns < A_WHILE_NS; --*patience)
			usrc_pause();
}

void usrc_let_other_threads_run(void)
{
	int tasks = (int)syscall(SYS_openat, AT_FDCWD, TASKS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* The spare part makes room for a whole struct at the last entry. */
	char batch[BATCH_BYTES + sizeof(struct dirent64)] __aligned(8);
	unsigned int patience = PATIENCE;
	long len;

	if (tasks < 0) {
		usrc_pause();
		return;
	}
	while ((len = syscall(SYS_getdents64, tasks, batch, BATCH_BYTES)) > 0)
		let_batch_run(tasks, batch, len, &patience);
	syscall(SYS_close, tasks);
}
