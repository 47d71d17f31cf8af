// SPDX-License-Identifier: MIT
/* The program that "usrcache report" executes: prints what usrcache did for a job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/tool.h"
#include "job_output.h"

static const char help[] =
	"Usage: usrcache report [--json] DIR\n"
	"Says whether a job was protected, and how many stale hits were prevented. It sums the\n"
	"files that 'usrcache run --report DIR' left there, one for each process.\n"
	"\n"
	"  --json  one JSON object with exact numbers, not a table\n"
	"\n"
	"Exit status: 0 if every *.json file is in the sum, 1 if one was left out or there is\n"
	"none, 2 for a bad command line.\n";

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
		(json ? print_job_json : print_job_table)(&job);
	for (size_t i = 0; i < job.n_skipped; i++)
		complain_of_file(&job.skipped[i]);
	if (err)
		complain("cannot list the folder '%s': %s", folder, strerror(-err));
	else if (!job.processes)
		complain("there is no report in '%s': each process under 'usrcache run --report' writes one as it starts",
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
