// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "helpers/util.h"

void must_failed(const char *what, const char *file, int line)
{
	fprintf(stderr, "# %s:%d: must(%s): %m\n", file, line, what);
	abort();
}

int wait_for(pid_t pid)
{
	int status;

	must(pid > 0 && waitpid(pid, &status, __WALL) == pid);
	return status;
}

void keep_to_this_processor(pid_t pid)
{
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	must(!sched_setaffinity(pid, sizeof(here), &here));
}

char *map_anon(void *at, size_t len)
{
	char *map = mmap(at, len, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

	must(map != MAP_FAILED);
	return map;
}

void fill(void *buffer, size_t len, uint64_t seed)
{
	for (size_t i = 0; i < len; i += sizeof(seed)) {
		uint64_t word = (seed << 32) + i + 1;

		if (len - i >= sizeof(word))
			memcpy((char *)buffer + i, &word, sizeof(word));
		else
			memcpy((char *)buffer + i, &word, len - i);
	}
}

long read_field(const char *path, const char *key)
{
	FILE *file = fopen(path, "re");
	long value = -1;
	char line[256];

	if (!file)
		return -1;
	while (value == -1 && fgets(line, sizeof(line), file))
		if (!strncmp(line, key, strlen(key)))
			value = strtol(line + strlen(key), NULL, 10);
	fclose(file);
	return value;
}

long read_number(const char *path)
{
	return read_field(path, "");
}

bool write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool ok = fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text);

	if (fd >= 0)
		close(fd);
	return ok;
}

static bool has_ipc_lock(bool drop)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = {};

	must(!syscall(SYS_capget, &header, caps));
	/* Only if need be: verbs refuses descriptors opened under other credentials. */
	if (drop && caps[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) {
		caps[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
		must(!syscall(SYS_capset, &header, caps));
	}
	return caps[0].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

void limit_memlock(size_t bytes)
{
	struct rlimit limit;

	must(!getrlimit(RLIMIT_MEMLOCK, &limit));
	limit.rlim_cur = bytes;
	must(!setrlimit(RLIMIT_MEMLOCK, &limit) && !has_ipc_lock(true));
}

bool may_pin(size_t bytes)
{
	struct rlimit limit;

	must(!getrlimit(RLIMIT_MEMLOCK, &limit));
	limit.rlim_cur = limit.rlim_max;
	must(!setrlimit(RLIMIT_MEMLOCK, &limit));
	return limit.rlim_cur >= bytes || has_ipc_lock(false);
}

bool cow_can_take_pinned_pages(void)
{
	return cow_takes_pinned_pages() || !read_field(SYSFS "copy_on_write", "mapcount");
}

bool cow_takes_pinned_pages(void)
{
	return !read_field(SYSFS "copy_on_write", "refcount");
}

int dev_open(void)
{
	int fd = open(USRCACHE_DEVICE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	must(fd >= 0);
	return fd;
}

const volatile struct usrcache_page *dev_map(int fd)
{
	void *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);

	must(page != MAP_FAILED);
	return page;
}

int dev_call(int fd, unsigned long command, void *arg)
{
	return ioctl(fd, command, arg) ? -errno : 0;
}

/* The cookie is the address. */
int dev_watch(int fd, const void *addr, size_t len, uint32_t flags, uint64_t *id)
{
	struct usrcache_ioc_watch watch = {
		.size = sizeof(watch), .flags = flags, .addr = (uintptr_t)addr, .len = len,
		.cookie = (uintptr_t)addr,
	};
	int err = dev_call(fd, USRCACHE_IOC_WATCH, &watch);

	if (!err && id)
		*id = watch.out_id;
	return err;
}

int dev_unwatch(int fd, uint64_t id)
{
	struct usrcache_ioc_unwatch unwatch = { .size = sizeof(unwatch), .id = id };

	return dev_call(fd, USRCACHE_IOC_UNWATCH, &unwatch);
}

int dev_drain(int fd)
{
	struct usrcache_death deaths[64];
	ssize_t bytes;
	int total = 0;

	while ((bytes = read(fd, deaths, sizeof(deaths))) > 0)
		total += (int)(bytes / sizeof(*deaths));
	return errno == EAGAIN ? total : -errno;
}

long dev_info(int fd, const char *name)
{
	char path[64], key[64];

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	snprintf(key, sizeof(key), "usrcache-%s:", name);
	return read_field(path, key);
}
