// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/usrcache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/array.h"
#include "common/files.h"
#include "common/tool.h"
#include "opens.h"

/* Returns the next entry whose name is a number; -1 at the end, or if the task has exited. */
static int next_number(DIR *folder)
{
	const struct dirent *entry;
	uint64_t number;

	while ((entry = readdir(folder)))
		if (scan_number(entry->d_name, 0, INT_MAX, &number))
			return number;
	return -1;
}

static bool has_gone(int err)
{
	return err == -ENOENT || err == -ESRCH;
}

/* Returns false if this is another file's fdinfo, as when the descriptor has been reused. */
static bool parse_fdinfo(const char *text, struct device_open *open)
{
	uint64_t owner;

	if (!find_field(text, "usrcache-", "id", &open->id) ||
	    !find_field(text, "usrcache-", "owner", &owner))
		return false;
	open->owner = owner;
	open->usage.of[OPENS] = 1;
	for (int i = WATCHES; i < N_MODULE_QUANTITIES; i++)
		if (!find_field(text, "usrcache-", quantities[i].name, &open->usage.of[i]))
			return false;
	return true;
}

static void record_counters(struct opens *opens, pid_t pid, const char *task, int fd)
{
	struct counters_descriptor descriptor = { .pid = pid };

	if (snprintf(descriptor.path, sizeof(descriptor.path), "%s/fd/%d", task, fd) <
	    (int)sizeof(descriptor.path))
		APPEND(opens->counters, opens->n_counters, descriptor);
}

/* Records @fd if it is ours. It tests the name, as stat() can hang on a dead file server. */
static int scan_descriptor(struct opens *opens, pid_t pid, const char *task, DIR *descriptors, int fd)
{
	char name[sizeof("2147483647")], text[PATH_MAX];
	struct device_open open = {};
	ssize_t length;

	snprintf(name, sizeof(name), "%u", fd);
	length = readlinkat(dirfd(descriptors), name, text, sizeof(text));
	if (length < 0)
		return errno == EACCES ? -EACCES : 0;
	if (length == strlen(COUNTERS_LINK) && !memcmp(text, COUNTERS_LINK, length))
		record_counters(opens, pid, task, fd);
	/* Match a substring: a container's root may come before it, and " (deleted)" after. */
	if (!memmem(text, length, USRCACHE_DEVICE, strlen(USRCACHE_DEVICE)))
		return 0;

	length = read_text(text, sizeof(text), "%s/fdinfo/%d", task, fd);
	if (length < 0)
		return has_gone(length) ? 0 : length;
	if (parse_fdinfo(text, &open))
		APPEND(opens->found, opens->n_found, open);
	return 0;
}

/* Returns how many descriptors the thread has, or a negative errno. */
static int scan_thread(struct opens *opens, pid_t pid, pid_t tid)
{
	char task[64], path[sizeof(task) + sizeof("/fd")];
	int fd, count = 0, err = 0;
	DIR *descriptors;

	snprintf(task, sizeof(task), "/proc/%d/task/%d", pid, tid);
	snprintf(path, sizeof(path), "%s/fd", task);
	descriptors = opendir(path);
	if (descriptors) {
		for (; !err && (fd = next_number(descriptors)) >= 0; count++)
			err = scan_descriptor(opens, pid, task, descriptors, fd);
		closedir(descriptors);
	} else {
		err = -errno;
	}
	/* The links of a task that has just gone give EACCES, even to root. */
	if (has_gone(err) || (err && access(task, F_OK) && has_gone(-errno)))
		return 0;
	return err ?: count;
}

/* Scans the first thread that shows descriptors. An exited one shows none, or gives EACCES. */
static int scan_process(struct opens *opens, pid_t pid)
{
	int tid, result = 0;
	char path[64];
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	threads = opendir(path);
	if (!threads)
		return has_gone(-errno) ? 0 : -errno;
	while ((!result || result == -EACCES) && (tid = next_number(threads)) >= 0)
		result = scan_thread(opens, pid, tid) ?: result;
	closedir(threads);
	return result < 0 ? result : 0;
}

/* Orders by owner and id. The id alone may be reused by a new open during the scan. */
static int compare_opens(const void *left, const void *right)
{
	const struct device_open *a = left, *b = right;

	return a->owner != b->owner ? a->owner - b->owner : (a->id > b->id) - (a->id < b->id);
}

static void drop_duplicates(struct opens *opens)
{
	size_t kept = 1;

	if (!opens->n_found)
		return;
	qsort(opens->found, opens->n_found, sizeof(*opens->found), compare_opens);
	for (size_t i = 1; i < opens->n_found; i++)
		if (compare_opens(&opens->found[kept - 1], &opens->found[i]))
			opens->found[kept++] = opens->found[i];
	opens->n_found = kept;
}

int opens_find(struct opens *opens)
{
	int pid, err = 0;
	DIR *processes;

	memset(opens, 0, sizeof(*opens));
	/* Unmounted, it would pass for a node with no processes. */
	processes = access("/proc/self", F_OK) ? NULL : opendir("/proc");
	if (!processes)
		return -errno;
	while (!err && (pid = next_number(processes)) >= 0) {
		err = scan_process(opens, pid);
		if (err == -EACCES || err == -EPERM) {
			APPEND(opens->denied, opens->n_denied, pid);
			err = 0;
		}
	}
	closedir(processes);
	drop_duplicates(opens);
	return err;
}

void opens_release(struct opens *opens)
{
	free(opens->found);
	free(opens->denied);
	free(opens->counters);
}
