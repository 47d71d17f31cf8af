// SPDX-License-Identifier: MIT
/* The program that "usrcache evidence" executes: its command line, environment and exit status. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collect.h"
#include "common/tool.h"
#include "redact.h"

#define EXIT_NO_EVIDENCE 3

static const char help[] =
	"Usage: usrcache evidence [OPTION...]\n"
	"Replaces a buffer's pages in many ways, and checks the bytes that this node's adapter then\n"
	"moves through the cache. Times hits, misses and peer copies beside bare verbs and CMA.\n"
	"Prints one page to paste into a report, with no host name, user name or address in it.\n"
	"\n"
	"  --device NAME    the adapter; by default the first that works, hardware before software\n"
	"  --port NUMBER    its port; by default the first that works\n"
	"  --gid-index N    the GID to use; by default RoCE v2 over IPv4 is tried first\n"
	"  --only NAME,...  only these rows of the page; 'times' names all the timings\n"
	"  --timeout MS     the limit for any one step, such as a completion (10000)\n"
	"  --json           print one JSON object instead\n"
	"\n"
	"Exits with 0 if a way passed and nothing went wrong, 1 for wrong bytes or a failure,\n"
	"2 for a wrong command line, and 3 if no way could be tried.\n";

struct request {
	struct wish wish;
	uint64_t timeout_ms;
	bool json, selective, help;
};

static struct results results;

/* Marks the row with this name as wanted, or every row for NULL. Returns false if there is none. */
static bool want(const char *name)
{
	bool found = false;

	for (int i = 0; i < NR_WAYS; i++)
		if (!name || !strcmp(name, ways[i].name))
			found = results.ways[i].wanted = true;
	for (int i = 0; i < NR_PEER_CHECKS; i++)
		if (!name || !strcmp(name, peer_checks[i].name))
			found = results.peers[i].wanted = true;
	if (!name || !strcmp(name, "times"))
		found = results.times_wanted = true;
	return found;
}

static int want_list(char *list)
{
	while (list) {
		const char *name = strsep(&list, ",");

		if (!want(name))
			return usage_error("--only takes 'times' and the names in the page's first column, not '%s'",
					   name);
	}
	return 0;
}

static int take_option(int option, struct request *request)
{
	uint64_t number = 0;
	int err = 0;

	switch (option) {
	case 'd':
		request->wish.device = optarg;
		break;
	case 'p':
		err = option_number("--port", 1, UINT8_MAX, &number);
		request->wish.port = number;
		break;
	case 'g':
		err = option_number("--gid-index", 0, UINT8_MAX, &number);
		request->wish.gid_index = number;
		break;
	case 'o':
		request->selective = true;
		return want_list(optarg);
	case 't':
		return option_number("--timeout", 100, 3600000, &request->timeout_ms);
	case 'j':
		request->json = true;
		break;
	case 'h':
		request->help = true;
		break;
	default:
		return EXIT_USAGE;
	}
	return err;
}

static int read_request(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "device", required_argument, NULL, 'd' },
		{ "port", required_argument, NULL, 'p' },
		{ "gid-index", required_argument, NULL, 'g' },
		{ "only", required_argument, NULL, 'o' },
		{ "timeout", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = next_option(argc, argv, options)) != -1)
		if (take_option(option, request))
			return EXIT_USAGE;
	if (optind < argc)
		return usage_error("unexpected argument '%s'", argv[optind]);
	if (!request->selective)
		want(NULL);
	return 0;
}

/*
 * A site may put every job under "usrcache run --cache", and bare verbs would then not be bare.
 * So start again without the preloaded libraries. Returns false if that fails.
 */
static bool escape_launcher(char **argv)
{
	const char *preload = getenv("LD_PRELOAD");

	if (!preload || !strstr(preload, "libusrcache-"))
		return true;
	unsetenv("LD_PRELOAD");
	execv("/proc/self/exe", argv);
	complain("cannot start again without LD_PRELOAD: %s", strerror(errno));
	return false;
}

/* Pages from different sites should be comparable, so the libraries run with their defaults. */
static void forget_settings(void)
{
	static const char *const variables[] = {
		"USRCACHE_MAX_BYTES", "USRCACHE_MAX_DEVICE_BYTES", "USRCACHE_MAX_ENTRIES",
		"USRCACHE_MONITOR", "USRCACHE_STATS", "USRCACHE_LOG", "RDMAV_FORK_SAFE", "IBV_FORK_SAFE",
	};

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		unsetenv(variables[i]);
}

static int run(int argc, char **argv)
{
	struct request request = { .wish.gid_index = -1, .timeout_ms = 10000 };
	struct choice choice = {};

	if (read_request(argc, argv, &request))
		return EXIT_USAGE;
	if (request.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}

	forget_settings();
	trial_setup(request.timeout_ms);
	if (choose_port(&request.wish, &choice))
		return EXIT_USAGE;
	collect(&results, &choice);
	if (request.json)
		print_json(&results);
	else
		print_page(&results);

	if (results.outcome == NOT_TRIED)
		return EXIT_NO_EVIDENCE;
	return results.outcome == PASSED ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	tool_name = "usrcache evidence";
	if (!escape_launcher(argv))
		return EXIT_FAILURE;
	redact_setup();
	complaint_filter = redact_all;
	return finish_output(run(argc, argv));
}
