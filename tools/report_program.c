// SPDX-License-Identifier: MIT
/* The program that "usrcache report" executes: prints what the cache did for a job. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"
#include "report/summary.h"
#include "text.h"
#include "tool.h"

#define LABEL_WIDTH	20
#define VALUE_WIDTH	14

static const char help[] =
	"Usage: usrcache report [--json] DIR\n"
	"Sums the files that 'usrcache run --report DIR' left there, one for each process.\n"
	"\n"
	"  --json  one JSON object with exact numbers, not a table\n"
	"\n"
	"Exit status: 0 if every *.json file is in the sum, 1 if one was left out or there is\n"
	"none, 2 for a bad command line.\n";

static const char *const labels[N_COUNTS] = {
	[HITS] = "hits",
	[MISSES] = "misses",
	[REGISTRATIONS] = "registrations",
	[REGISTRATIONS_SAVED] = "registrations saved",
	[INVALIDATIONS] = "invalidations",
	[EVICTIONS] = "evictions",
	[REGISTERING_NS] = "time registering",
	[PEAK_PINNED_BYTES] = "peak pinned bytes",
	[DEVICE_HITS] = "device hits",
	[DEVICE_MISSES] = "device misses",
	[DEVICE_REGISTRATIONS] = "device registrations",
	[DEVICE_INVALIDATIONS] = "device invalidations",
	[DEVICE_EVICTIONS] = "device evictions",
};

static void print_value(enum count count, uint64_t value)
{
	putchar(' ');
	if (count == REGISTERING_NS)
		printf("%*.3f ms", VALUE_WIDTH - (int)strlen(" ms"), value / 1e6);
	else if (count == PEAK_PINNED_BYTES)
		print_size(VALUE_WIDTH, value);
	else
		printf("%*" PRIu64, VALUE_WIDTH, value);
}

static void print_counts(const struct job *job)
{
	printf("%-*s %*s %*s\n", LABEL_WIDTH, "", VALUE_WIDTH, "JOB", VALUE_WIDTH, "MOST IN ONE");
	printf("%-*s %*" PRIu64 "\n", LABEL_WIDTH, "processes", VALUE_WIDTH, job->processes);
	printf("%-*s ", LABEL_WIDTH, "hit rate");
	print_hit_rate(VALUE_WIDTH, job->total[HITS], job->total[MISSES]);
	putchar('\n');
	for (int i = 0; i < job->n_counts; i++) {
		printf("%-*s", LABEL_WIDTH, labels[i]);
		print_value(i, job->total[i]);
		print_value(i, job->largest[i]);
		putchar('\n');
	}
}

static void print_reason(const struct reason *reason)
{
	fputs("\nUncached, ", stdout);
	print_visible(reason->key);
	printf(": %" PRIu64 " call%s in %" PRIu64 " process%s\n  why:    ", reason->calls,
	       reason->calls == 1 ? "" : "s", reason->processes, reason->processes == 1 ? "" : "es");
	print_visible(reason->why);
	fputs("\n  remedy: ", stdout);
	print_visible(reason->remedy);
	putchar('\n');
}

static void print_table(const struct job *job)
{
	const uint64_t idle = job->processes - job->served_processes;

	if (job->served_processes)
		print_counts(job);
	for (size_t i = 0; i < job->n_reasons; i++)
		print_reason(&job->reasons[i]);
	if (idle)
		printf("%s%" PRIu64 " of %" PRIu64 " process%s %s.\n", job->served_processes ? "\n" : "",
		       idle, job->processes, job->processes == 1 ? "" : "es", USRC_NO_CALLS);
}

static void print_json_counts(const struct job *job, const uint64_t counts[N_COUNTS])
{
	for (int i = 0; i < job->n_counts; i++)
		printf("%s\"%s\":%" PRIu64, i ? "," : "", count_keys[i], counts[i]);
}

static void print_json_reason(const struct reason *reason)
{
	print_json_string(reason->key);
	printf(":{\"count\":%" PRIu64 ",\"processes\":%" PRIu64 ",\"why\":", reason->calls,
	       reason->processes);
	print_json_string(reason->why);
	fputs(",\"remedy\":", stdout);
	print_json_string(reason->remedy);
	putchar('}');
}

static void print_json(const struct job *job)
{
	printf("{\"processes\":%" PRIu64 ",\"served_processes\":%" PRIu64 ",\"note\":",
	       job->processes, job->served_processes);
	print_json_string(job->served_processes ? NULL : USRC_NO_CALLS);
	fputs(",\"hit_rate\":", stdout);
	print_json_hit_rate(job->total[HITS], job->total[MISSES]);
	putchar(',');
	print_json_counts(job, job->total);
	fputs(",\"largest\":{", stdout);
	print_json_counts(job, job->largest);
	fputs("},\"uncached\":{", stdout);
	for (size_t i = 0; i < job->n_reasons; i++) {
		fputs(i ? "," : "", stdout);
		print_json_reason(&job->reasons[i]);
	}
	fputs("},\"skipped\":[", stdout);
	for (size_t i = 0; i < job->n_skipped; i++) {
		printf("%s{\"file\":", i ? "," : "");
		print_json_string(job->skipped[i].name);
		fputs(",\"error\":", stdout);
		print_json_string(job->skipped[i].error);
		putchar('}');
	}
	puts("]}");
}

/* The error may quote the file, which anyone who can write in the folder has made. */
static void complain_of_file(const struct skipped_file *file)
{
	fflush(stdout);
	fprintf(stderr, "%s: left out ", tool_name);
	fprint_visible(stderr, file->name);
	fputs(": ", stderr);
	fprint_visible(stderr, file->error);
	fputc('\n', stderr);
}

static int sum_folder(const char *folder, bool json)
{
	struct job job;
	const int err = job_read(&job, folder);
	const bool complete = job.processes && !job.n_skipped;

	if (job.processes)
		(json ? print_json : print_table)(&job);
	for (size_t i = 0; i < job.n_skipped; i++)
		complain_of_file(&job.skipped[i]);
	if (err)
		complain("cannot list the folder '%s': %s", folder, strerror(-err));
	else if (!job.processes)
		complain("there is no report in '%s': a process writes one as it exits, unless it is killed or its node lacks the module",
			 folder);
	job_release(&job);
	return complete ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int report_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	bool json = false;
	int option;

	while ((option = next_option(argc, argv, options)) == 'j')
		json = true;
	if (option == 'h') {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	if (option != -1)
		return EXIT_USAGE;
	if (optind == argc)
		return usage_error("name the folder that 'usrcache run --report' was given");
	if (optind + 1 < argc)
		return usage_error("unexpected argument '%s': name one folder", argv[optind + 1]);
	return sum_folder(argv[optind], json);
}

int main(int argc, char **argv)
{
	tool_name = "usrcache report";
	return finish_output(report_main(argc, argv));
}
