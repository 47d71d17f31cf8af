// SPDX-License-Identifier: MIT
/* The usrcache command: finds the subcommand. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <usrcache/version.h>

#include "common/prefix.h"
#include "common/tool.h"

/*
 * A subcommand with no main() here is a program of its own in libexec. Its libraries
 * would otherwise be loaded by "usrcache run" too, and delay the start of every rank.
 */
static const struct subcommand {
	const char *name;
	int (*main)(int argc, char **argv);
	const char *summary;
	const char *needs;	/* for a build to include it */
} subcommands[] = {
	{ "run", run_main, "guard an unmodified program's registration caches", NULL },
	{ "report", NULL, "say whether one job or many were protected, and from what", "jansson" },
	{ "status", status_main, "say whether this node is ready, and what to do if not", NULL },
	{ "ps", ps_main, "show what each process pins and registers", NULL },
	{ "metrics", metrics_main, "print who pins what in Prometheus text format", NULL },
	{ "path", NULL, "ask the InfiniBand subnet administrator for paths",
	  "libibverbs and libibumad" },
	{ "evidence", NULL, "test and time usrcache on this node's adapter, for a report",
	  "libibverbs" },
};

static void print_help(FILE *to)
{
	char path[PATH_MAX];

	fputs("Usage: usrcache COMMAND [ARGUMENT...]\n"
	      "       usrcache --help | --version\n\nCommands:\n", to);
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		fprintf(to, "  %-9s %s%s\n", subcommands[i].name, subcommands[i].summary,
			subcommands[i].main || find_subcommand(subcommands[i].name, path) ?
			"" : " (not in this build)");
	fputs("\nEach command has a --help of its own.\n", to);
}

static int run_subcommand(const struct subcommand *subcommand, int argc, char **argv)
{
	static char name[32];
	char path[PATH_MAX];

	snprintf(name, sizeof(name), "usrcache %s", subcommand->name);
	tool_name = name;
	if (subcommand->main)
		return subcommand->main(argc, argv);
	if (find_subcommand(subcommand->name, path)) {
		execv(path, argv);
		complain("cannot run %s: %s", path, strerror(errno));
	} else {
		complain("not in this build, which has no %s: install the development files of %s, and build again",
			 path, subcommand->needs);
	}
	return EXIT_FAILURE;
}

static int run(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("usrcache " USRCACHE_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		if (!strcmp(argv[1], subcommands[i].name))
			return run_subcommand(&subcommands[i], argc - 1, argv + 1);
	return usage_error("unknown %s '%s'", argv[1][0] == '-' ? "option" : "command", argv[1]);
}

int main(int argc, char **argv)
{
	return finish_output(run(argc, argv));
}
