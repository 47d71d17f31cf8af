// SPDX-License-Identifier: MIT
/* usrcache metrics: prints the node's and each process's counts for Prometheus. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/text.h"
#include "common/tool.h"
#include "report.h"
#include "status/checks.h"
#include "tallies.h"

#define NAME_SIZE 64

static const char help[] =
	"Usage: usrcache metrics\n"
	"Prints the numbers of 'usrcache ps', whether the node is ready, and what the guard has\n"
	"counted there since the module was loaded, in Prometheus text format. Run it as root to\n"
	"see every process.\n"
	"\n"
	"Exit status: 0 if it printed them, even on a node that is not ready, 1 if not, 2 for a\n"
	"bad command line.\n";

/* What a process under "usrcache run" says of itself. */
enum figure { PROTECTED, STALE_HITS_PREVENTED, XPMEM_SEGMENTS, XPMEM_ATTACHMENTS, N_FIGURES };

static const struct quantity_info figures[N_FIGURES] = {
	[PROTECTED] = { "protected", .help = "Whether every runtime's cache that was found is guarded" },
	[STALE_HITS_PREVENTED] = { "stale_hits_prevented", .cumulative = true,
				   .help = "Stale registrations that a runtime would have used" },
	[XPMEM_SEGMENTS] = { "xpmem_segments", .cumulative = true,
			     .help = "Segments made with our libxpmem" },
	[XPMEM_ATTACHMENTS] = { "xpmem_attachments", .cumulative = true,
				.help = "Attachments made with our libxpmem" },
};

static void print_flag(const char *name, const char *meaning, bool value)
{
	printf("# HELP %s Whether %s.\n# TYPE %s gauge\n%s %d\n", name, meaning, name, name, value);
}

/* Prints the header of a family, and gives its name. */
static void begin_family(char name[NAME_SIZE], const char *prefix, const char *scope,
			 const struct quantity_info *quantity)
{
	snprintf(name, NAME_SIZE, "%s_%s%s", prefix, quantity->name,
		 quantity->cumulative ? "_total" : "");
	printf("# HELP %s %s, %s.\n", name, quantity->help, scope);
	printf("# TYPE %s %s\n", name, quantity->cumulative ? "counter" : "gauge");
}

static void print_total(const struct report *report, enum quantity quantity)
{
	char name[NAME_SIZE];

	if (!is_known(&report->totals, quantity))
		return;
	begin_family(name, "usrcache", "on the node", &quantities[quantity]);
	printf("%s %" PRIu64 "\n", name, report->totals.of[quantity]);
}

/* Leaves the set of labels open. */
static void begin_sample(const char *name, const struct process *process)
{
	printf("%s{pid=\"%d\",uid=\"%u\",name=", name, process->pid, process->uid);
	print_label_value(process->name);
}

static void print_processes(const struct report *report, enum quantity quantity)
{
	char name[NAME_SIZE] = "";

	for (size_t i = 0; i < report->n_processes; i++) {
		const struct process *process = &report->processes[i];

		if (!is_known(&process->usage, quantity))
			continue;
		if (!name[0])
			begin_family(name, "usrcache_process", "by process", &quantities[quantity]);
		begin_sample(name, process);
		printf("} %" PRIu64 "\n", process->usage.of[quantity]);
	}
}

/* Returns false if the process has no such figure. */
static bool find_figure(const struct process *process, enum figure figure, uint64_t *value)
{
	const struct published *published = &process->published;
	const uint64_t values[N_FIGURES] = {
		[PROTECTED] = published->protection == USRC_PROTECTED,
		[STALE_HITS_PREVENTED] = published->stale_hits_prevented,
		[XPMEM_SEGMENTS] = published->xpmem[USRC_XPMEM_SEGMENTS],
		[XPMEM_ATTACHMENTS] = published->xpmem[USRC_XPMEM_ATTACHMENTS],
	};

	*value = values[figure];
	return process->publishes && (figure != PROTECTED || published->protection);
}

static void print_figures(const struct report *report, enum figure figure)
{
	char name[NAME_SIZE] = "";
	uint64_t value;

	for (size_t i = 0; i < report->n_processes; i++) {
		const struct process *process = &report->processes[i];

		if (!find_figure(process, figure, &value))
			continue;
		if (!name[0])
			begin_family(name, "usrcache_process", "by process", &figures[figure]);
		begin_sample(name, process);
		/* Prometheus keeps the label "job" for itself. */
		fputs(",job_id=", stdout);
		print_label_value(process->published.job);
		printf("} %" PRIu64 "\n", value);
	}
}

static bool node_is_ready(void)
{
	struct verdict verdicts[N_CHECKS];
	struct node node;
	bool ready;

	node_inspect(&node);
	ready = run_checks(&node, verdicts);
	node_release(&node);
	return ready;
}

int metrics_main(int argc, char **argv)
{
	struct report report;
	int status;

	if (!read_report_options(argc, argv, help, NULL, &status))
		return status;
	if (!report_collect(&report))
		return EXIT_FAILURE;

	print_flag("usrcache_ready", "no check of 'usrcache status' fails", node_is_ready());
	print_flag("usrcache_module_loaded", "the module is loaded", report.module_loaded);
	print_flag("usrcache_partial", "some processes are hidden from the caller", report.partial);
	print_flag("usrcache_memory_regions_available", "RDMA devices reported their regions",
		   report.totals.regions_known);
	for (int i = 0; i < N_QUANTITIES; i++)
		print_total(&report, i);
	print_tallies();
	for (int i = 0; i < N_QUANTITIES; i++)
		print_processes(&report, i);
	for (int i = 0; i < N_FIGURES; i++)
		print_figures(&report, i);
	report_release(&report);
	return EXIT_SUCCESS;
}
