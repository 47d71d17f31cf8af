// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/array.h"
#include "common/files.h"
#include "opens.h"
#include "regions.h"
#include "report.h"

/* The kernel's PROC_PID_INIT_INO. */
#define INITIAL_PID_NS 0xeffffffc

/* Fills in the pid, uid and name of @tid's process. Returns false if it is gone or hidden. */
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

static struct process *find_process(const struct report *report, pid_t pid)
{
	/* From the end, because opens come sorted by owner. */
	for (size_t i = report->n_processes; i--;)
		if (report->processes[i].pid == pid)
			return &report->processes[i];
	return NULL;
}

/* Adds @usage to the row of @tid's process, or else to the unattributed row. */
static void attribute(struct report *report, pid_t tid, const struct usage *usage)
{
	struct process *process = find_process(report, tid), fresh = { .usage = *usage };

	if (!process && !identify(tid, &fresh)) {
		add_usage(&report->unattributed, usage);
		return;
	}
	process = process ?: find_process(report, fresh.pid);
	if (process)
		add_usage(&process->usage, usage);
	else
		APPEND(report->processes, report->n_processes, fresh);
}

/*
 * A child inherits its parent's memfd, and in a new pid namespace it can even have the
 * same pid. Returns the process that has been given this memfd so far, if any.
 */
static struct process *find_publisher(const struct report *report, const struct published *published)
{
	for (size_t i = 0; i < report->n_processes; i++)
		if (report->processes[i].publishes &&
		    report->processes[i].published.inode == published->inode)
			return &report->processes[i];
	return NULL;
}

/* It makes a row for a process that has none, as when all its calls go uncached. */
static void attribute_published(struct report *report, const struct counters_descriptor *descriptor)
{
	struct process *process = find_process(report, descriptor->pid), *rival;
	struct published published;

	if ((process && process->publishes) || !published_read(descriptor, &published))
		return;
	rival = find_publisher(report, &published);
	if (rival && rival->published.depth <= published.depth)
		return;
	if (rival) {
		rival->published = (struct published){};
		rival->publishes = false;
	}
	attribute(report, descriptor->pid, &(struct usage){});
	process = find_process(report, descriptor->pid);
	if (process) {
		process->published = published;
		process->publishes = true;
	}
}

static void count_regions(struct report *report)
{
	const size_t size = sizeof(report->regions_error);
	struct regions regions = {};
	int err;

	if (!regions_find) {
		snprintf(report->regions_error, size, "this command was built without libmnl");
		return;
	}
	err = regions_find(&regions);
	if (err == -ENODEV)
		snprintf(report->regions_error, size, "there is no RDMA device");
	else if (err)
		snprintf(report->regions_error, size, "RDMA netlink failed: %s", strerror(-err));

	report->totals.regions_known = !err;
	for (size_t i = 0; i < regions.n_threads && !err; i++) {
		attribute(report, regions.threads[i].tid, &regions.threads[i].usage);
		add_usage(&report->totals, &regions.threads[i].usage);
	}
	free(regions.threads);
}

/* Reads VmPin and VmLck. It goes by lines, since a list of any length of groups precedes them. */
static bool read_thread_vm(pid_t pid, const char *tid, struct usage *usage)
{
	char path[PATH_MAX], line[256];
	FILE *status;
	int found = 0;

	snprintf(path, sizeof(path), "/proc/%d/task/%s/status", pid, tid);
	status = fopen(path, "re");
	if (!status)
		return false;
	while (fgets(line, sizeof(line), status)) {
		const bool pin = !strncmp(line, "VmPin:", 6);

		if (pin || !strncmp(line, "VmLck:", 6)) {
			usage->of[pin ? VM_PIN_BYTES : VM_LCK_BYTES] = strtoull(line + 6, NULL, 10) << 10;
			found++;
		}
	}
	fclose(status);
	return found == 2;
}

/* Tries each thread, because a main thread that has exited shows no memory. */
static void read_vm(struct process *process)
{
	struct usage *usage = &process->usage;
	const struct dirent *thread;
	char path[64];
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%d/task", process->pid);
	threads = opendir(path);
	if (!threads)
		return;
	while (!usage->vm_known && (thread = readdir(threads)))
		if (thread->d_name[0] != '.')
			usage->vm_known = read_thread_vm(process->pid, thread->d_name, usage);
	closedir(threads);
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

/* Returns false under hidepid or in a container, where /proc silently omits processes. */
static bool proc_lists_everyone(void)
{
	struct stat ns;

	return !access("/proc/1", F_OK) &&
	       (stat("/proc/self/ns/pid", &ns) || ns.st_ino == INITIAL_PID_NS);
}

static void mark_what_is_known(struct report *report, const struct opens *opens)
{
	for (size_t i = 0; i < report->n_processes; i++) {
		report->processes[i].usage.module_known = true;
		report->processes[i].usage.regions_known = report->totals.regions_known;
	}
	for (size_t i = 0; i < opens->n_denied; i++) {
		struct process *process = find_process(report, opens->denied[i]);

		if (process)
			process->usage.module_known = false;
	}
	report->unattributed.module_known = true;
	report->unattributed.regions_known = report->totals.regions_known;
	report->partial = opens->n_denied || !proc_lists_everyone();
}

static int compare_processes(const void *a, const void *b)
{
	return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

bool report_collect(struct report *report)
{
	struct opens opens;
	int err = opens_find(&opens);

	if (err) {
		complain("cannot read /proc: %s", strerror(-err));
		opens_release(&opens);
		return false;
	}
	memset(report, 0, sizeof(*report));
	report->totals.module_known = read_module_totals(&report->totals);
	report->module_loaded = report->totals.module_known || opens.n_found;
	for (size_t i = 0; i < opens.n_found; i++)
		attribute(report, opens.found[i].owner, &opens.found[i].usage);
	for (size_t i = 0; i < opens.n_counters; i++)
		attribute_published(report, &opens.counters[i]);
	count_regions(report);
	for (size_t i = 0; i < report->n_processes; i++)
		read_vm(&report->processes[i]);
	mark_what_is_known(report, &opens);
	opens_release(&opens);

	if (report->n_processes)
		qsort(report->processes, report->n_processes, sizeof(*report->processes),
		      compare_processes);
	return true;
}

void report_release(struct report *report)
{
	free(report->processes);
}
