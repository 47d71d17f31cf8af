// SPDX-License-Identifier: GPL-2.0-only
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "job.h"

/* Before the harness forks, so that each test need not load every provider again. */
static __attribute__((constructor)) void load_providers(void)
{
	ibv_free_device_list(ibv_get_device_list(NULL));
}

struct ibv_pd *job_pd(void)
{
	static struct ibv_pd *pd;
	static pid_t owner;

	if (owner != getpid()) {
		owner = getpid();
		pd = loopback_open_pd(NULL);
	}
	must(pd);
	return pd;
}

void use(void *addr, size_t len, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(job_pd(), addr, len, access);

	must(mr && !ibv_dereg_mr(mr));
}

char *leave_idle(char *addr, size_t len, int access)
{
	size_t before = pinned();

	use(addr, len, access);
	must(pinned() == before + len);
	return addr;
}

size_t pinned(void)
{
	return read_field("/proc/thread-self/status", "VmPin:") << 10;
}

long threads(void)
{
	return read_field("/proc/thread-self/status", "Threads:");
}

pid_t releaser_tid(void)
{
	DIR *tasks = opendir("/proc/self/task");
	pid_t tid;

	must(tasks && threads() == 2);
	do {
		tid = (pid_t)strtol(readdir(tasks)->d_name, NULL, 10);
	} while (!tid || tid == getpid());
	closedir(tasks);
	return tid;
}

void enter_cgroup(const char *file, const char *limit)
{
	char path[128];

	must(write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids +rdma"));
	must(eventually(!rmdir(JOB_CGROUP) || errno == ENOENT) && !mkdir(JOB_CGROUP, 0755));
	snprintf(path, sizeof(path), JOB_CGROUP "/%s", file);
	must(write_text(JOB_CGROUP "/memory.swap.max", "0") && write_text(path, limit));
	must(write_text(JOB_CGROUP "/cgroup.procs", "0"));
}
