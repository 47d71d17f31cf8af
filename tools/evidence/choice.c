// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "buffer.h"
#include "choice.h"
#include "common/tool.h"

/* A node can have a hundred virtual functions, and each that fails may take seconds to. */
#define MAX_FAILURES 6

static struct survey survey;

static __printf(1, 2) struct verdict not_tried(const char *format, ...)
{
	struct verdict verdict = {};
	va_list args;

	va_start(args, format);
	vsnprintf(verdict.why, sizeof(verdict.why), format, args);
	va_end(args);
	return verdict;
}

static struct verdict explain_no_adapter(void)
{
	glob_t found;

	if (glob(SYS_RDMA "*", 0, NULL, &found))
		return not_tried("This node has no RDMA adapter. On a cluster, run this on a compute node.");
	globfree(&found);
	return not_tried("The kernel has an RDMA adapter, but libibverbs finds none. Check that its provider is installed, that ib_uverbs is loaded, and that /dev/infiniband is visible here.");
}

static void move_bytes_with_no_cache(const void *target, void *unused)
{
	const unsigned int patterns[2] = { pattern_new() };
	size_t len = buffer_len(), counts[2];
	char *buffer = buffer_map(NULL, len);
	struct adapter adapter;
	struct ibv_mr *mr;

	(void)unused;
	adapter_connect(&adapter, target);
	mr = adapter_register(adapter.pd, buffer, len, RECEIVE_ACCESS);
	adapter_receive(&adapter, mr, buffer, len, patterns[0]);
	adapter_send(&adapter, mr, buffer, len, patterns, counts);
	if (counts[0] != len || pattern_count(buffer, 0, len, patterns[0]) != len)
		trial_end(WRONG_BYTES, "The adapter moved wrong bytes with bare verbs, before any page was replaced.");
}

/*
 * libibverbs loads all of its providers at the first listing, which is slow from a network file
 * system. Doing that here saves it in every trial. The survey has shown that it does not hang.
 */
static void load_providers(void)
{
	int saved = dup(STDERR_FILENO), null = open("/dev/null", O_WRONLY);

	/* Its warnings can hold paths and adapters' names. */
	if (saved >= 0 && null >= 0 && dup2(null, STDERR_FILENO) >= 0) {
		struct ibv_device **devices = ibv_get_device_list(NULL);

		if (devices)
			ibv_free_device_list(devices);
		dup2(saved, STDERR_FILENO);
	}
	close(saved);
	close(null);
}

/* Returns a verdict with no reason if the port is worth trying. */
static struct verdict rule_out(const struct port *port)
{
	if (port->open_error)
		return not_tried("Cannot open the adapter: %s. Check the permissions in /dev/infiniband.",
				 strerror(port->open_error));
	if (port->transport == IBV_TRANSPORT_IWARP)
		return not_tried("The adapter is iWARP, whose queue pairs connect only through rdma_cm. This command cannot move bytes on it.");
	if (port->attr.state != IBV_PORT_ACTIVE)
		return not_tried("The port is not active, but %s.", ibv_port_state_str(port->attr.state));
	if (!port->nr_routes)
		return not_tried("The port has no GID to use. Give its network interface an address.");
	return (struct verdict) {};
}

/* Lower is better. Evidence from hardware is the point, so a software adapter comes after it. */
static int rank(const struct port *port)
{
	return 4 * !!port->open_error + 2 * (port->attr.state != IBV_PORT_ACTIVE) + !!port->software;
}

static int compare_ports(const void *first, const void *second)
{
	const struct port *a = first, *b = second;

	return rank(a) - rank(b) ?: strverscmp(a->device, b->device) ?: a->number - b->number;
}

/* Returns true when the search is over. Until then, the choice holds the first failure. */
static bool consider(struct choice *choice, struct target target, struct verdict verdict)
{
	const struct port *first = choice->target.port;
	/* Wrong bytes are a finding, which another port must not cover up. */
	bool over = verdict.outcome == PASSED || verdict.outcome == WRONG_BYTES;

	if (first && !over)
		return false;
	if (first)
		snprintf(choice->passed_over, sizeof(choice->passed_over), "%s port %d%s: %s",
			 first->device, first->number, first == target.port ? " by its first route" : "",
			 choice->verdict.why);
	if (verdict.outcome != PASSED)
		target.route = NULL;
	choice->target = target;
	choice->verdict = verdict;
	return over;
}

static void try_ports(struct choice *choice)
{
	int failures = 0;

	load_providers();
	qsort(survey.ports, survey.nr_ports, sizeof(*survey.ports), compare_ports);
	for (int i = 0; i < survey.nr_ports; i++) {
		struct target target = { .port = &survey.ports[i] };
		struct verdict verdict = rule_out(target.port);

		if (verdict.why[0]) {
			consider(choice, target, verdict);
			continue;
		}
		for (int j = 0; j < target.port->nr_routes && failures < MAX_FAILURES; j++) {
			target.route = &target.port->routes[j];
			verdict = trial_run(move_bytes_with_no_cache, &target, NULL, 0);
			if (consider(choice, target, verdict))
				return;
			failures += verdict.outcome == FAILED;
		}
	}
}

static int check_wish(const struct wish *wish)
{
	bool has_gid = false;

	if (wish->device && !survey.device_exists)
		return usage_error("there is no adapter '%s': 'usrcache status' lists them", wish->device);
	if (survey.device_exists && wish->port && !survey.nr_ports)
		return usage_error("there is no port %d: 'usrcache status' lists them", wish->port);
	for (int i = 0; i < survey.nr_ports; i++)
		has_gid |= survey.ports[i].nr_routes || survey.ports[i].open_error;
	if (survey.nr_ports && wish->gid_index >= 0 && !has_gid)
		return usage_error("there is no GID at index %d: 'ibv_devinfo -v' lists them",
				   wish->gid_index);
	return 0;
}

int choose_port(const struct wish *wish, struct choice *choice)
{
	choice->verdict = trial_run(survey_ports, wish, &survey, sizeof(survey));
	choice->nr_ports = survey.nr_ports;
	if (choice->verdict.outcome != PASSED)
		return 0;
	if (check_wish(wish))
		return EXIT_USAGE;
	if (survey.nr_ports)
		try_ports(choice);
	else
		choice->verdict = explain_no_adapter();
	return 0;
}
