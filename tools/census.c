// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "array.h"
#include "census.h"
#include "files.h"
#include "opens.h"
#include "regions.h"

/* The kernel's PROC_PID_INIT_INO. */
#define INITIAL_PID_NS 0xeffffffc

/* Names the process that has this thread. False if it has gone, or is hidden. */
static bool identify(pid_t tid, struct process *process)
{
	uint64_t pid, uid;
	char status[1024];

	read_text(status, sizeof(status), "/proc/%d/status", tid);
	if (!find_field(status, "", "Tgid", &pid) || !find_field(status, "", "Uid", &uid))
		return false;
	process->pid = pid;
	process->uid = uid;
	return read_text(process->name, sizeof(process->name), "/proc/%d/comm", process->pid) >= 0;
}

static struct process *find_process(const struct census *census, pid_t pid)
{
	/* From the end, because opens come sorted by owner. */
	for (size_t i = census->n_processes; i--;)
		if (census->processes[i].pid == pid)
			return &census->processes[i];
	return NULL;
}

static void attribute(struct census *census, pid_t tid, const struct usage *usage)
{
	struct process *process = find_process(census, tid), fresh = { .usage = *usage };

	if (!process && !identify(tid, &fresh)) {
		add_usage(&census->unattributed, usage);
		return;
	}
	process = process ?: find_process(census, fresh.pid);
	if (process)
		add_usage(&process->usage, usage);
	else
		APPEND(census->processes, census->n_processes, fresh);
}

static void count_regions(struct census *census)
{
	const size_t size = sizeof(census->regions_error);
	struct regions regions = {};
	int err;

	if (!regions_find) {
		snprintf(census->regions_error, size, "this command was built without libmnl");
		return;
	}
	err = regions_find(&regions);
	if (err == -ENODEV)
		snprintf(census->regions_error, size, "there is no RDMA device");
	else if (err)
		snprintf(census->regions_error, size, "RDMA netlink failed: %s", strerror(-err));

	census->totals.regions_known = !err;
	for (size_t i = 0; i < regions.n_threads && !err; i++) {
		attribute(census, regions.threads[i].tid, &regions.threads[i].usage);
		add_usage(&census->totals, &regions.threads[i].usage);
	}
	free(regions.threads);
}

static bool read_module_totals(struct usage *totals)
{
	char text[32];

	for (int i = 0; i < N_MODULE_QUANTITIES; i++) {
		read_text(text, sizeof(text), "/sys/class/misc/usrcache/%s", quantities[i].name);
		if (!scan_number(text, 0, UINT64_MAX, &totals->of[i]))
			return false;
	}
	return true;
}

/* With hidepid, or in a container, /proc leaves processes out without a word. */
static bool proc_lists_everyone(void)
{
	struct stat ns;

	return !access("/proc/1", F_OK) &&
	       (stat("/proc/self/ns/pid", &ns) || ns.st_ino == INITIAL_PID_NS);
}

static void mark_what_is_known(struct census *census, const struct opens *opens)
{
	for (size_t i = 0; i < census->n_processes; i++) {
		census->processes[i].usage.module_known = true;
		census->processes[i].usage.regions_known = census->totals.regions_known;
	}
	for (size_t i = 0; i < opens->n_denied; i++) {
		struct process *process = find_process(census, opens->denied[i]);

		if (process)
			process->usage.module_known = false;
	}
	census->unattributed.module_known = true;
	census->unattributed.regions_known = census->totals.regions_known;
	census->partial = opens->n_denied || !proc_lists_everyone();
}

static int compare_processes(const void *a, const void *b)
{
	return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

bool census_take(struct census *census)
{
	struct opens opens;
	int err = opens_find(&opens);

	if (err) {
		complain("cannot read /proc: %s", strerror(-err));
		opens_release(&opens);
		return false;
	}
	memset(census, 0, sizeof(*census));
	census->totals.module_known = read_module_totals(&census->totals);
	census->module_loaded = census->totals.module_known || opens.n_found;
	for (size_t i = 0; i < opens.n_found; i++)
		attribute(census, opens.found[i].owner, &opens.found[i].usage);
	count_regions(census);
	mark_what_is_known(census, &opens);
	opens_release(&opens);

	if (census->n_processes)
		qsort(census->processes, census->n_processes, sizeof(*census->processes),
		      compare_processes);
	return true;
}

void census_release(struct census *census)
{
	free(census->processes);
}
