// SPDX-License-Identifier: MIT
/* usrcache path: prints path records. */
#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <usrcache/path.h>

#include "common/tool.h"

#define LAST_LID 0xbfff

static const char help[] =
	"Usage: usrcache path [OPTION...] DLID...\n"
	"Prints the path to each destination LID, or range of them such as 100-131.\n"
	"Numbers are decimal, or hexadecimal after 0x.\n"
	"\n"
	"  --device D      the adapter (default: the first with an active InfiniBand port,\n"
	"                  other than an NVSwitch bridge)\n"
	"  --port N        its port (default: the first that is active)\n"
	"  --pkey P        the partition (default: the SA chooses)\n"
	"  --slid LID      the source (default: the port's LID)\n"
	"  --service-id S  the service, for QoS policies that match on it\n"
	"  --transport T   auto, umad or ud (default: auto)\n"
	"  --timeout MS    the limit for all the lookups together (default: 10000)\n"
	"  --json          one JSON object a line, not a table\n"
	"\n"
	"Exit status: 0 if every path was found, 1 if not, 2 for a bad command line.\n";

struct job {
	struct usrcache_path_attr attr;
	struct usrcache_path_query model;	/* all but the destination */
	struct usrcache_path_query *queries;
	size_t count;
	bool json, help;
};

static int read_transport(enum usrcache_path_transport *transport)
{
	static const char *const names[] = {
		[USRCACHE_PATH_AUTO] = "auto",
		[USRCACHE_PATH_UMAD] = "umad",
		[USRCACHE_PATH_UD] = "ud",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(optarg, names[i])) {
			*transport = i;
			return 0;
		}
	}
	return usage_error("--transport takes auto, umad or ud, not '%s'", optarg);
}

static int read_option(struct job *job, int option)
{
	uint64_t value = 0;
	int status = 0;

	switch (option) {
	case 'd':
		job->attr.device = optarg;
		break;
	case 'p':
		status = option_number("--port", 1, UINT8_MAX, &value);
		job->attr.port = value;
		break;
	case 'k':
		status = option_number("--pkey", 1, UINT16_MAX, &value);
		if (!status && value == 0x8000)
			status = usage_error("--pkey %s names no partition", optarg);
		job->model.pkey = value;
		break;
	case 's':
		status = option_number("--slid", 1, LAST_LID, &value);
		job->model.slid = value;
		break;
	case 'i':
		return option_number("--service-id", 0, UINT64_MAX, &job->model.service_id);
	case 'T':
		return read_transport(&job->attr.transport);
	case 't':
		status = option_number("--timeout", 1, UINT_MAX, &value);
		job->attr.timeout_ms = value;
		break;
	case 'j':
		job->json = true;
		break;
	case 'h':
		job->help = true;
		break;
	default:
		return EXIT_USAGE;
	}
	return status;
}

static int out_of_memory(void)
{
	complain("out of memory: ask for fewer LIDs at a time");
	return EXIT_FAILURE;
}

static int read_destinations(struct job *job, const char *text)
{
	struct usrcache_path_query *more;
	uint64_t first = 0, last;
	const char *end = scan_number(text, 1, LAST_LID, &first);

	last = first;
	if (end && *end == '-')
		end = scan_number(end + 1, first, LAST_LID, &last);
	if (!end || *end)
		return usage_error("'%s' is not a LID from 1 to %u (%#x), or a rising range of them",
				   text, LAST_LID, LAST_LID);

	more = reallocarray(job->queries, job->count + (last - first + 1), sizeof(*more));
	if (!more)
		return out_of_memory();
	job->queries = more;
	for (uint64_t lid = first; lid <= last; lid++) {
		job->model.dlid = lid;
		job->queries[job->count++] = job->model;
	}
	return 0;
}

static int read_command_line(struct job *job, int argc, char **argv)
{
	static const struct option options[] = {
		{ "device", required_argument, NULL, 'd' },
		{ "port", required_argument, NULL, 'p' },
		{ "pkey", required_argument, NULL, 'k' },
		{ "slid", required_argument, NULL, 's' },
		{ "service-id", required_argument, NULL, 'i' },
		{ "transport", required_argument, NULL, 'T' },
		{ "timeout", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option, status = 0;

	while (!status && (option = next_option(argc, argv, options)) != -1)
		status = read_option(job, option);
	if (status || job->help)
		return status;
	for (int i = optind; i < argc && !status; i++)
		status = read_destinations(job, argv[i]);
	return status;
}

/* Each code doubles the size, except Omni-Path's last. */
static unsigned int mtu_bytes(const struct usrcache_path *path)
{
	return path->mtu == USRCACHE_PATH_MTU_10240 ? 10240 : 128U << path->mtu;
}

/* The rate by its usual name, or @unknown if it is newer than this table. */
static const char *rate_gbps(const struct usrcache_path *path, const char *unknown)
{
	/* By enum ibv_rate. ibv_rate_to_mbps() gives signalling rates, such as 103,125. */
	static const char *const names[] = {
		[IBV_RATE_2_5_GBPS] = "2.5", "10", "30", "5", "20", "40", "60", "80", "120",
		[IBV_RATE_14_GBPS] = "14", "56", "112", "168", "25", "100", "200", "300",
		"28", "50", "400", "600", "800", "1200",
	};

	return path->rate < ARRAY_SIZE(names) ? names[path->rate] : unknown;
}

static void print_json(const struct usrcache_path *path)
{
	char dgid[INET6_ADDRSTRLEN], sgid[INET6_ADDRSTRLEN];

	printf("{\"dlid\":%u,\"slid\":%u,\"sl\":%u,\"pkey\":%u,", path->dlid, path->slid,
	       path->sl, path->pkey);
	printf("\"mtu\":%u,\"mtu_bytes\":%u,\"rate\":%u,\"rate_gbps\":%s,\"packet_lifetime\":%u,",
	       path->mtu, mtu_bytes(path), path->rate, rate_gbps(path, "null"),
	       path->packet_lifetime);
	printf("\"hop_limit\":%u,\"traffic_class\":%u,\"flow_label\":%u,\"qos_class\":%u,",
	       path->hop_limit, path->traffic_class, path->flow_label, path->qos_class);
	printf("\"dgid\":\"%s\",\"sgid\":\"%s\"}\n",
	       inet_ntop(AF_INET6, path->dgid, dgid, sizeof(dgid)),
	       inet_ntop(AF_INET6, path->sgid, sgid, sizeof(sgid)));
}

static void print_row(const struct usrcache_path *path, bool first)
{
	char dgid[INET6_ADDRSTRLEN];

	if (first)
		puts(" DLID  SLID SL   PKEY   MTU GBIT/S LIFE DGID");
	printf("%5u %5u %2u 0x%04x %5u %6s %4u %s\n", path->dlid, path->slid, path->sl, path->pkey,
	       mtu_bytes(path), rate_gbps(path, "?"), path->packet_lifetime,
	       inet_ntop(AF_INET6, path->dgid, dgid, sizeof(dgid)));
}

static const char *describe(int err)
{
	switch (err) {
	case -ENOENT:
		return "no such path";
	case -ETIMEDOUT:
		return "no answer from the SA";
	case -EREMOTEIO:
		return "the SA refused the query";
	case -ENETDOWN:
		return "the port is not active";
	default:
		return strerror(-err);
	}
}

static int print_paths(const struct job *job, struct usrcache_path_port *port,
		       struct usrcache_path *paths, int *errors)
{
	size_t printed = 0;

	for (size_t i = 0; i < job->count; i++)
		paths[i].size = sizeof(*paths);
	usrcache_path_resolve_batch(port, job->queries, job->count, 0, paths, errors);

	for (size_t i = 0; i < job->count; i++) {
		if (errors[i]) {
			complain("LID %u: %s", job->queries[i].dlid, describe(errors[i]));
			continue;
		}
		if (job->json)
			print_json(&paths[i]);
		else
			print_row(&paths[i], !printed);
		printed++;
	}
	if (printed == job->count)
		return EXIT_SUCCESS;
	complain("%s", usrcache_last_error());
	return EXIT_FAILURE;
}

static int run_job(const struct job *job)
{
	struct usrcache_path_port *port;
	struct usrcache_path *paths;
	int *errors, status;

	if (!job->count)
		return usage_error("give at least one destination LID");
	if (usrcache_path_open(&job->attr, &port)) {
		complain("%s", usrcache_last_error());
		return EXIT_FAILURE;
	}
	paths = calloc(job->count, sizeof(*paths));
	errors = calloc(job->count, sizeof(*errors));
	status = paths && errors ? print_paths(job, port, paths, errors) : out_of_memory();
	free(errors);
	free(paths);
	usrcache_path_close(port);
	return status;
}

int path_main(int argc, char **argv)
{
	struct job job = { .attr.size = sizeof(job.attr), .model.size = sizeof(job.model) };
	int status = read_command_line(&job, argc, argv);

	if (!status && job.help)
		fputs(help, stdout);
	else if (!status)
		status = run_job(&job);
	free(job.queries);
	return status;
}
