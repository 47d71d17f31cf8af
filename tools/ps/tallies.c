// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>

#include "report/tallies.h"
#include "tallies.h"
#include "watch/device.h"

#define STALE_HITS "usrcache_stale_hits_prevented_total"
#define GUARDED "usrcache_guarded_processes_total"
#define UNGUARDED "usrcache_unguarded_processes_total"

/* The values of the label "reason". They never change. */
static const char *const reasons[USRC_NR_OBSTACLE_KINDS] = {
	[USRC_OBSTACLE_MODULE] = "module",
	[USRC_OBSTACLE_LIMIT] = "limit",
	[USRC_OBSTACLE_MEMORY] = "memory",
	[USRC_OBSTACLE_CLOSED_DEVICE] = "closed_device",
	[USRC_OBSTACLE_TWO_COPIES] = "two_copies",
	[USRC_OBSTACLE_VERSION] = "version",
	[USRC_OBSTACLE_LINKING] = "linking",
	[USRC_OBSTACLE_TRANSPORT] = "transport",
};

static bool read_tallies(uint64_t counts[USRCACHE_TALLIES])
{
	struct usrc_device device;
	int err = usrc_device_open(&device);

	if (err)
		return false;
	for (unsigned int i = 0; i < USRC_NR_RUNTIMES * USRC_TALLIES_PER_RUNTIME && !err; i++) {
		struct usrcache_ioc_tally tally = { .size = sizeof(tally), .number = i };

		err = usrc_device_call(&device, USRCACHE_IOC_TALLY, &tally);
		counts[i] = tally.out_count;
	}
	usrc_device_close(&device);
	return !err;
}

static void print_header(const char *name, const char *help)
{
	printf("# HELP %s %s, on the node.\n# TYPE %s counter\n", name, help, name);
}

static void print_by_runtime(const char *name, const uint64_t *counts, enum usrc_tally tally)
{
	for (int runtime = 0; runtime < USRC_NR_RUNTIMES; runtime++)
		printf("%s{runtime=\"%s\"} %" PRIu64 "\n", name, usrc_runtime_names[runtime],
		       counts[usrc_tally_number(runtime, tally)]);
}

/* Zeroes are printed too: Prometheus would see no increase in a series that began at one. */
void print_tallies(void)
{
	uint64_t counts[USRCACHE_TALLIES];

	if (!read_tallies(counts))
		return;
	print_header(STALE_HITS, "Stale registrations that a runtime would have used");
	print_by_runtime(STALE_HITS, counts, USRC_TALLY_STALE_HITS);
	print_header(GUARDED, "Processes in which the guard has followed a runtime's registration");
	print_by_runtime(GUARDED, counts, USRC_TALLY_GUARDED);
	print_header(UNGUARDED, "Processes in which a runtime's cache could not be guarded");
	for (int runtime = 0; runtime < USRC_NR_RUNTIMES; runtime++)
		for (int kind = 0; kind < USRC_NR_OBSTACLE_KINDS; kind++)
			printf(UNGUARDED "{runtime=\"%s\",reason=\"%s\"} %" PRIu64 "\n",
			       usrc_runtime_names[runtime], reasons[kind],
			       counts[usrc_tally_number(runtime, USRC_TALLY_UNGUARDED + kind)]);
}
