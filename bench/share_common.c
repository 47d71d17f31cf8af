// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <regex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "share_common.h"

/* What one page table maps. */
#define ALIGNMENT (2 * MIB)

uint64_t clock_cost;

static char row[128];

static struct {
	typeof(xpmem_make) *make;
	typeof(xpmem_get) *get;
	typeof(xpmem_release) *release;
	typeof(xpmem_attach) *attach;
	typeof(xpmem_detach) *detach;
} xpmem;

void calibrate_clock(void)
{
	clock_cost = least(50, NOTHING, NOTHING, NOTHING);
}

void heading(const char *title)
{
	printf("table\t%s\n", title);
}

bool wanted(const char *format, ...)
{
	const char *pattern = getenv("SHARE_ROWS");
	va_list arguments;
	regex_t compiled;
	bool matches;

	va_start(arguments, format);
	vsnprintf(row, sizeof(row), format, arguments);
	va_end(arguments);
	if (!pattern)
		return true;
	require(!regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB), "SHARE_ROWS is no regular expression");
	matches = !regexec(&compiled, row, 0, NULL, 0);
	regfree(&compiled);
	return matches;
}

void show(uint64_t cost)
{
	printf("row\t%s\t%lu\n", row, (unsigned long)cost);
	fflush(stdout);
}

void load_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		fail(dlerror());
	xpmem.make = dlsym(library, "xpmem_make");
	xpmem.get = dlsym(library, "xpmem_get");
	xpmem.release = dlsym(library, "xpmem_release");
	xpmem.attach = dlsym(library, "xpmem_attach");
	xpmem.detach = dlsym(library, "xpmem_detach");
	require(xpmem.make && xpmem.get && xpmem.release && xpmem.attach && xpmem.detach,
		"the library's symbols");
}

xpmem_segid_t share_all(void)
{
	xpmem_segid_t segid = xpmem.make(NULL, XPMEM_MAXADDR_SIZE, XPMEM_PERMIT_MODE, (void *)0600);

	require(segid > 0, "xpmem_make");
	return segid;
}

xpmem_apid_t get(xpmem_segid_t segid)
{
	xpmem_apid_t apid = xpmem.get(segid, XPMEM_RDWR, XPMEM_PERMIT_MODE, NULL);

	require(apid > 0, "xpmem_get");
	return apid;
}

void release(xpmem_apid_t apid)
{
	require(!xpmem.release(apid), "xpmem_release");
}

char *attach_at(xpmem_apid_t apid, const char *source, size_t len, char *place)
{
	char *seen = xpmem.attach((struct xpmem_addr) { apid, (off_t)source }, len, place);

	require(seen != MAP_FAILED, "xpmem_attach");
	return seen;
}

void detach(char *seen)
{
	require(!xpmem.detach(seen), "xpmem_detach");
}

char *free_place(size_t len)
{
	char *area = mmap(NULL, len + 2 * ALIGNMENT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(area != MAP_FAILED, "mmap");
	return area + ALIGNMENT - (uintptr_t)area % ALIGNMENT;
}

void reserve(char *at, size_t len)
{
	require(mmap(at, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == at, "mmap");
}

char *small_pages(char *at, size_t len)
{
	require(mmap(at, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == at,
		"mmap");
	madvise(at, len, MADV_NOHUGEPAGE);
	return memset(at, 1, len);
}

pid_t start_other(int64_t (*job)(void *arg, int64_t id), void *arg, int64_t *id)
{
	int channel[2];
	pid_t pid;

	require(!pipe(channel) && !fflush(stdout), "pipe");
	pid = fork();
	require(pid >= 0, "fork");
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		*id = job(arg, *id);
		require(write(channel[1], id, sizeof(*id)) > 0, "write");
		pause();
	}
	close(channel[1]);
	require(read(channel[0], id, sizeof(*id)) > 0, "the other process");
	close(channel[0]);
	return pid;
}

void stop_other(pid_t pid)
{
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}
