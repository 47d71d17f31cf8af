// SPDX-License-Identifier: MIT
/* The program that "usrcache report" executes: prints what usrcache did for one job, or for many. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/tool.h"
#include "folder_kind.h"
#include "output.h"

/* How many of the files that were left out are named on standard error. */
#define NAMED_FOR_A_JOB		100
#define NAMED_FOR_A_SUMMARY	10

static const char help[] =
	"Usage: usrcache report [--json] [--summary] [--all] DIR...\n"
	"Says whether a job was protected, and how many stale hits were prevented. It sums the\n"
	"files that 'usrcache run --report DIR' left there, one for each process.\n"
	"\n"
	"Several folders, or one that holds jobs' folders, give a summary: which applications,\n"
	"users and runtimes had stale hits prevented, and which were not protected and why.\n"
	"\n"
	"  --json     one JSON object with exact numbers, not a table\n"
	"  --summary  give the summary even for one job's folder\n"
	"  --all      show every row, and name every file that is left out\n"
	"\n"
	"Exit status: 0 if every *.json file is in the sum, 1 if one was left out or there is\n"
	"none, 2 for a bad command line.\n";

/* Anyone may have chosen @path, and @reason may quote a file that anyone has made. */
static void complain_of(const char *before, const char *path, const char *after, const char *reason)
{
	fflush(stdout);
	fprintf(stderr, "%s: %s", tool_name, before);
	fprint_visible(stderr, path);
	fputs(after, stderr);
	fprint_visible(stderr, reason);
	fputc('\n', stderr);
}

static void complain_of_skipped(const struct reading *reading)
{
	const size_t limit = reading->is_summary ? NAMED_FOR_A_SUMMARY : NAMED_FOR_A_JOB;
	const size_t named = reading->shows_all ? reading->n_skipped : min_size(reading->n_skipped, limit);

	for (size_t i = 0; i < named; i++)
		complain_of("left out ", reading->skipped[i].path, ": ", reading->skipped[i].error);
	if (count_skipped(reading) > named)
		complain("left out %" PRIu64 " more%s", count_skipped(reading) - named,
			 reading->shows_all ? "" : ", which --all names");
}

static void complain_of_nothing(char *const *folders, size_t n_folders)
{
	static const char remedy[] = "each process under 'usrcache run --report' writes one as it starts";

	if (n_folders == 1)
		complain_of("there is no report in '", folders[0], "': ", remedy);
	else
		complain("there is no report in these %zu folders: %s", n_folders, remedy);
}

static void print_reading(const struct reading *reading, bool json)
{
	if (reading->is_summary)
		(json ? print_summary_json : print_summary_table)(reading);
	else
		(json ? print_job_json : print_job_table)(reading);
}

static int report_on(struct reading *reading, char *const *folders, size_t n_folders, bool json)
{
	const enum folder_kind kind = reading->is_summary || n_folders > 1 ? MANY_JOBS :
									      kind_of_folder(folders[0]);
	bool complete;
	int err;

	reading->is_summary = kind == MANY_JOBS;
	err = read_reports(reading, folders, n_folders);
	complete = !err && reading->sum.processes && !count_skipped(reading);

	if (reading->sum.processes)
		print_reading(reading, json);
	complain_of_skipped(reading);
	if (err)
		complain_of("cannot list the folder '", folders[0], "': ", strerror(-err));
	else if (!reading->sum.processes)
		complain_of_nothing(folders, n_folders);
	if (allowances_ran_out(&reading->allowances))
		complain("there are too many different names to keep: some are missing, or counted as " OTHER);
	if (kind == ONE_JOB_ABOVE_OTHERS)
		complain("the folders below this one have more reports, which --summary adds");
	reading_release(reading);
	return complete ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int report_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "summary", no_argument, NULL, 's' },
		{ "all", no_argument, NULL, 'a' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	struct reading reading = {};
	bool json = false;
	int option;

	while ((option = next_option(argc, argv, options)) != -1) {
		switch (option) {
		case 'j':
			json = true;
			break;
		case 's':
			reading.is_summary = true;
			break;
		case 'a':
			reading.shows_all = true;
			break;
		case 'h':
			fputs(help, stdout);
			return EXIT_SUCCESS;
		default:
			return EXIT_USAGE;
		}
	}
	if (optind == argc)
		return usage_error("name the folder that 'usrcache run --report' was given");
	return report_on(&reading, argv + optind, argc - optind, json);
}

int main(int argc, char **argv)
{
	tool_name = "usrcache report";
	/* Hostile text is printed a byte at a time, which would otherwise be a write for each. */
	setvbuf(stderr, NULL, _IOLBF, 0);
	return finish_output(report_main(argc, argv));
}
