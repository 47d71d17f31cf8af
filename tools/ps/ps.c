// SPDX-License-Identifier: MIT
/* usrcache ps: prints who pins what. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/tool.h"
#include "report.h"
#include "report/summary.h"

#define HIT_RATE_HEADING "HIT-RATE"

static const char help[] =
	"Usage: usrcache ps [--json]\n"
	"Prints what each process holds in the module, beside the memory regions (MRS) that\n"
	"RDMA devices report for it, and its VmPin and VmLck. A process under 'usrcache run'\n"
	"also shows whether it is protected, the stale hits prevented, its use of libxpmem, its\n"
	"job and, under --cache, its hit rate. Run it as root to see every process.\n"
	"\n"
	"  --json  one JSON object with exact numbers, not a table\n"
	"\n"
	"Exit status: 0 if it printed a report, even a partial one, 1 if not, 2 for a bad\n"
	"command line.\n";

static const char legend[] =
	"\n"
	"Where pins are counted. Each is held to the memlock limit separately:\n"
	"  PINNED  the module's watches, which are not in VmPin, VmLck or 'rdma resource'\n"
	"  VMPIN   the adapters' own pins of the MRS, in whole pages, and other drivers'\n"
	"  VMLCK   mlock()\n"
	"A cached buffer is in both PINNED and VMPIN, and so twice in nr_foll_pin_* of /proc/vmstat.\n";

static int column_width(enum quantity quantity)
{
	const size_t widest_value = quantities[quantity].bytes ? strlen("1023.9M") : strlen("99999");

	return max_size(strlen(quantities[quantity].heading), widest_value);
}

static void print_cell(const struct usage *usage, enum quantity quantity)
{
	const uint64_t value = usage->of[quantity];
	const int width = column_width(quantity);

	putchar(' ');
	if (!is_known(usage, quantity))
		printf("%*s", width, "-");
	else if (quantities[quantity].bytes)
		print_size(width, value);
	else
		printf("%*" PRIu64, width, value);
}

static void finish_row(const struct usage *usage, const struct published *published, const char *name)
{
	for (int i = 0; i < N_QUANTITIES; i++)
		print_cell(usage, i);
	putchar(' ');
	print_hit_rate(strlen(HIT_RATE_HEADING), published->hits, published->misses);
	putchar(' ');
	print_visible(name);
	putchar('\n');
}

static void print_row_without_process(const struct usage *usage, const char *name)
{
	printf("%7s %6s", "-", "-");
	finish_row(usage, &(struct published){}, name);
}

/* This is a table of its own because a job's id, like a name, is any text and must end its row. */
static void print_verdicts(const struct report *report)
{
	static const char *const verdicts[] = {
		[USRC_NO_CACHE_FOUND] = "-", [USRC_PROTECTED] = "yes", [USRC_UNPROTECTED] = "NO",
	};
	const char *heading = "\n    PID PROTECTED STALE-HITS-PREVENTED XPMEM-SEGMENTS XPMEM-ATTACHMENTS JOB\n";

	for (size_t i = 0; i < report->n_processes; i++) {
		const struct published *published = &report->processes[i].published;

		if (!report->processes[i].publishes)
			continue;
		printf("%s%7d %9s %20" PRIu64 " %14" PRIu64 " %17" PRIu64 " ", heading,
		       report->processes[i].pid, verdicts[published->protection],
		       published->stale_hits_prevented, published->xpmem[USRC_XPMEM_SEGMENTS],
		       published->xpmem[USRC_XPMEM_ATTACHMENTS]);
		print_visible(*published->job ? published->job : "-");
		putchar('\n');
		heading = "";
	}
}

static void print_table(const struct report *report)
{
	printf("%7s %6s", "PID", "UID");
	for (int i = 0; i < N_QUANTITIES; i++)
		printf(" %*s", column_width(i), quantities[i].heading);
	puts(" " HIT_RATE_HEADING " NAME");
	for (size_t i = 0; i < report->n_processes; i++) {
		const struct process *process = &report->processes[i];

		printf("%7d %6u", process->pid, process->uid);
		finish_row(&process->usage, &process->published, process->name);
	}
	if (report->unattributed.of[OPENS] || report->unattributed.of[MEMORY_REGIONS])
		print_row_without_process(&report->unattributed, "(unattributed)");
	print_row_without_process(&report->totals, "(node)");
	print_verdicts(report);
	if (report->n_processes)
		fputs(legend, stdout);

	if (!report->module_loaded)
		complain("the module is not loaded: as root, run 'modprobe usrcache'");
	if (report->partial)
		complain("the view is partial: run as root, outside any container, to see every process");
	if (report->regions_error[0])
		complain("memory regions are not shown: %s", report->regions_error);
}

/* Prints the first @count quantities, and ends the object that the caller began. */
static void finish_json_usage(const struct usage *usage, int count)
{
	for (int i = 0; i < count; i++) {
		printf("%s\"%s\":", i ? "," : "", quantities[i].name);
		print_json_number(is_known(usage, i), usage->of[i]);
	}
	putchar('}');
}

static void print_json_published(const struct process *process)
{
	const struct published *published = &process->published;
	const struct {
		const char *key;
		uint64_t value;
	} counts[] = {
		{ "stale_hits_prevented", published->stale_hits_prevented },
		{ "xpmem_segments", published->xpmem[USRC_XPMEM_SEGMENTS] },
		{ "xpmem_attachments", published->xpmem[USRC_XPMEM_ATTACHMENTS] },
		{ "hits", published->hits },
		{ "misses", published->misses },
	};

	printf(",\"protected\":%s,\"job\":", usrc_protection_json(published->protection));
	print_json_string(*published->job ? published->job : NULL);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		printf(",\"%s\":", counts[i].key);
		print_json_number(process->publishes, counts[i].value);
	}
	fputs(",\"hit_rate\":", stdout);
	print_json_hit_rate(published->hits, published->misses);
}

static void print_json(const struct report *report)
{
	printf("{\"module_loaded\":%s,\"partial\":%s,\"memory_regions_error\":",
	       json_bool(report->module_loaded), json_bool(report->partial));
	print_json_string(report->regions_error[0] ? report->regions_error : NULL);
	fputs(",\"processes\":[", stdout);
	for (size_t i = 0; i < report->n_processes; i++) {
		const struct process *process = &report->processes[i];

		printf("%s{\"pid\":%d,\"uid\":%u,\"name\":", i ? "," : "", process->pid,
		       process->uid);
		print_json_string(process->name);
		print_json_published(process);
		putchar(',');
		finish_json_usage(&process->usage, N_QUANTITIES);
	}
	fputs("],\"unattributed\":{", stdout);
	finish_json_usage(&report->unattributed, N_NODE_QUANTITIES);
	fputs(",\"totals\":{", stdout);
	finish_json_usage(&report->totals, N_NODE_QUANTITIES);
	puts("}");
}

int ps_main(int argc, char **argv)
{
	struct report report;
	bool json = false;
	int status;

	if (!read_report_options(argc, argv, help, &json, &status))
		return status;
	if (!report_collect(&report))
		return EXIT_FAILURE;
	if (json)
		print_json(&report);
	else
		print_table(&report);
	report_release(&report);
	return EXIT_SUCCESS;
}
