// SPDX-License-Identifier: MIT
/* usrcache status: says whether this node is ready, and what to do if not. */
#include <stdio.h>
#include <stdlib.h>

#include "checks.h"
#include "common/text.h"
#include "common/tool.h"

#define ROW "%-8s %-13s "

static const char help[] =
	"Usage: usrcache status [--json]\n"
	"Checks that the caller can use the module on this node, and says what to do if not.\n"
	"\n"
	"  --json  one JSON object, not a table\n"
	"\n"
	"Exit status: 0 if ready, even with warnings, 1 if not, 2 for a bad command line.\n";

static const char *const result_names[] = {
	[RESULT_OK] = "ok",
	[RESULT_SKIPPED] = "skipped",
	[RESULT_WARNING] = "warning",
	[RESULT_FAILURE] = "failure",
};

static void print_table(const struct node *node, const struct verdict *verdicts, bool ready)
{
	for (size_t i = 0; i < N_CHECKS; i++)
		printf(ROW "%s\n", result_names[verdicts[i].result], verdicts[i].check,
		       verdicts[i].detail);
	for (size_t i = 0; i < node->n_ports; i++) {
		const struct rdma_port *port = &node->ports[i];

		printf(ROW, "", "");
		print_visible(port->device);
		printf(" port %u: %s, %s\n", port->number, port->state, port->link_layer);
	}
	for (size_t i = 0; i < N_CHECKS; i++)
		if (verdicts[i].remedy)
			printf("\n%s: %s\n", verdicts[i].check, verdicts[i].remedy);
	printf("\nThis node is %s.\n", ready ? "ready" : "not ready");
}

static void print_json_checks(const struct verdict *verdicts)
{
	for (size_t i = 0; i < N_CHECKS; i++) {
		printf("%s\"%s\":{\"result\":\"%s\",\"detail\":", i ? "," : "", verdicts[i].check,
		       result_names[verdicts[i].result]);
		print_json_string(verdicts[i].detail);
		fputs(",\"remedy\":", stdout);
		print_json_string(verdicts[i].remedy);
		putchar('}');
	}
}

static void print_json_ports(const struct node *node)
{
	for (size_t i = 0; i < node->n_ports; i++) {
		printf("%s{\"device\":", i ? "," : "");
		print_json_string(node->ports[i].device);
		printf(",\"port\":%u,\"state\":", node->ports[i].number);
		print_json_string(node->ports[i].state);
		fputs(",\"link_layer\":", stdout);
		print_json_string(node->ports[i].link_layer);
		putchar('}');
	}
}

static const char *json_lacks(const struct node *node)
{
	if (!node->parts_known)
		return "null";
	if (node->lacks_grants)
		return "[\"grants\",\"shares\"]";
	return node->lacks_shares ? "[\"shares\"]" : "[]";
}

static void print_json(const struct node *node, const struct verdict *verdicts, bool ready)
{
	printf("{\"ready\":%s,\"checks\":{", json_bool(ready));
	print_json_checks(verdicts);
	printf("},\"module_loaded\":%s,\"module_version\":", json_bool(node->module_loaded));
	print_json_string(node->module_version[0] ? node->module_version : NULL);
	printf(",\"module_lacks\":%s,\"interface_version\":", json_lacks(node));
	print_json_number(node->interface_version, node->interface_version);
	fputs(",\"memlock_bytes\":", stdout);
	print_json_number(node->memlock != RLIM_INFINITY, node->memlock);
	printf(",\"secure_boot\":%s,\"ptrace_scope\":%u,\"rdma_ports\":[",
	       json_bool(node->secure_boot), node->ptrace_scope);
	print_json_ports(node);
	puts("]}");
}

static int report_status(bool json)
{
	struct verdict verdicts[N_CHECKS];
	struct node node;
	bool ready;

	node_inspect(&node);
	ready = run_checks(&node, verdicts);
	if (json)
		print_json(&node, verdicts, ready);
	else
		print_table(&node, verdicts, ready);
	node_release(&node);
	return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}

int status_main(int argc, char **argv)
{
	bool json = false;
	int status;

	return read_report_options(argc, argv, help, &json, &status) ? report_status(json) : status;
}
