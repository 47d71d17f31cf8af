// SPDX-License-Identifier: MIT
/*
 * We are often root, and the process chooses what its descriptor is. So we open nothing
 * until we know that it is a memfd, and we copy it, since a mapping could raise SIGBUS.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files.h"
#include "published.h"

/* Unlike fstat(), this asks nothing of the file system, which may never answer. */
static bool find_mount(int fd, uint64_t *mount)
{
	char text[256];

	read_text(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
	return find_field(text, "", "mnt_id", mount);
}

/* Every memfd of ordinary pages is on one mount, which is internal to the kernel. */
static bool is_memfd(int fd)
{
	const int ours = memfd_create("usrcache-ps", MFD_CLOEXEC);
	uint64_t our_mount, mount;
	bool same;

	if (ours < 0)
		return false;
	same = find_mount(ours, &our_mount) && find_mount(fd, &mount) && mount == our_mount;
	close(ours);
	return same;
}

static int open_memfd(const struct counters_descriptor *descriptor)
{
	int handle, fd = -1;
	char path[64];

	/* O_PATH holds on to the file without opening it, so it cannot change after the check. */
	handle = open(descriptor->path, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	/* Without O_NONBLOCK, we would wait for the holder of a lease. */
	if (is_memfd(handle))
		fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	close(handle);
	return fd;
}

/* Returns what getpid() gives that process, which is the last number of NSpid, or 0. */
static uint64_t innermost_pid(pid_t pid, unsigned int *depth)
{
	char path[64], *line = NULL;
	uint64_t innermost = 0;
	size_t size = 0;
	FILE *status;

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	status = fopen(path, "re");
	if (!status)
		return 0;
	*depth = 0;
	while (getline(&line, &size, status) > 0) {
		if (strncmp(line, "NSpid:", strlen("NSpid:")) != 0)
			continue;
		for (char *tab = line; (tab = strchr(tab + 1, '\t')); ++*depth)
			innermost = strtoull(tab, NULL, 10);
	}
	free(line);
	fclose(status);
	return innermost;
}

bool published_read(const struct counters_descriptor *descriptor, struct published *published)
{
	static struct usrc_counters counters;
	const int fd = open_memfd(descriptor);
	struct stat file;
	bool whole;

	if (fd < 0)
		return false;
	whole = !fstat(fd, &file) && pread(fd, &counters, sizeof(counters), 0) == sizeof(counters);
	close(fd);
	if (!whole || counters.magic != USRC_COUNTERS_MAGIC || !counters.pid ||
	    counters.pid != innermost_pid(descriptor->pid, &published->depth))
		return false;
	published->hits = usrc_counters_hits(&counters);
	published->misses = counters.misses;
	published->protection = counters.protection <= USRC_UNPROTECTED ? counters.protection :
									  USRC_NO_CACHE_FOUND;
	published->stale_hits_prevented = counters.stale_hits_prevented;
	memcpy(published->xpmem, counters.xpmem, sizeof(published->xpmem));
	snprintf(published->job, sizeof(published->job), "%.*s", USRC_JOB_SIZE - 1, counters.job);
	published->inode = file.st_ino;
	return true;
}
