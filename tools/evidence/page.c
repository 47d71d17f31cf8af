// SPDX-License-Identifier: MIT
/* Prints the results as one page of text. Reasons are long and often the same, so they are notes. */
#include <stdio.h>
#include <string.h>

#include "results.h"

#define COLUMNS 100
#define NAME_WIDTH 13
#define SUMMARY_WIDTH 44
#define BYTES_WIDTH 14
#define OPERATION_WIDTH 30
#define TIME_WIDTH 23

static const char *notes[NR_WAYS + NR_PEER_CHECKS + CONTESTS * NR_SIZES * RUNNERS];
static int nr_notes;

static int note_number(const char *text)
{
	for (int i = 0; i < nr_notes; i++)
		if (!strcmp(notes[i], text))
			return i + 1;
	notes[nr_notes] = text;
	return ++nr_notes;
}

/* Prints @label in a margin of @margin columns, and @text beside it on as many lines as it takes. */
static void print_wrapped(const char *label, int margin, const char *text)
{
	const size_t room = COLUMNS - margin;

	do {
		size_t len = strlen(text);

		if (len > room) {
			const char *space = memrchr(text, ' ', room + 1);

			len = space ? (size_t)(space - text) : room;
		}
		printf("%-*s%.*s\n", margin, label, (int)len, text);
		text += len + strspn(text + len, " ");
		label = "";
	} while (*text);
}

static void print_verdict(const struct verdict *verdict)
{
	static const char *const words[] = {
		[NOT_TRIED] = "not tried", [FAILED] = "FAILED", [WRONG_BYTES] = "WRONG"
	};

	if (verdict->outcome == PASSED)
		puts("passed");
	else
		printf("%s [%d]\n", words[verdict->outcome], note_number(verdict->why));
}

static void print_bytes(const enum bytes bytes[DIRECTIONS])
{
	char both[32];

	snprintf(both, sizeof(both), "%s/%s", bytes_name(bytes[SEND]) ?: "-", bytes_name(bytes[RECEIVE]) ?: "-");
	printf("%-*s ", BYTES_WIDTH - 1, both);
}

static int count(const struct check *checks, int total, enum outcome outcome)
{
	int found = 0;

	for (int i = 0; i < total; i++)
		found += checks[i].wanted && checks[i].verdict.outcome == outcome;
	return found;
}

static int count_wanted(const struct check *checks, int total)
{
	int found = 0;

	for (int i = 0; i < total; i++)
		found += checks[i].wanted;
	return found;
}

static void print_ways(const struct check *checks)
{
	if (!count_wanted(checks, NR_WAYS))
		return;
	puts("\nBytes that the adapter sent/received after a buffer's pages were replaced. The control keeps its\n"
	     "registration across the change, and must give old bytes: that shows that the check can fail.");
	printf("%-*s%-*s%-*s%-*sResult\n", NAME_WIDTH, "Way", SUMMARY_WIDTH, "", BYTES_WIDTH, "Control",
	       BYTES_WIDTH, "usrcache");
	for (int i = 0; i < NR_WAYS; i++) {
		if (!checks[i].wanted)
			continue;
		printf("%-*s%-*s", NAME_WIDTH, ways[i].name, SUMMARY_WIDTH, ways[i].summary);
		print_bytes(checks[i].rounds.control);
		print_bytes(checks[i].rounds.cached);
		print_verdict(&checks[i].verdict);
	}
}

static void print_peers(const struct check *checks)
{
	if (count_wanted(checks, NR_PEER_CHECKS))
		puts("\nBytes copied between two processes, with no adapter.");
	for (int i = 0; i < NR_PEER_CHECKS; i++) {
		if (!checks[i].wanted)
			continue;
		printf("%-*s%-*s", NAME_WIDTH, peer_checks[i].name, SUMMARY_WIDTH + 2 * BYTES_WIDTH,
		       peer_checks[i].summary);
		print_verdict(&checks[i].verdict);
	}
}

/* @baseline_ns is 0 if there is nothing to compare with. */
static void print_time(const struct time *time, double baseline_ns)
{
	char cell[64];

	if (!time->ns)
		snprintf(cell, sizeof(cell), "none [%d]", note_number(time->why_not));
	else if (!baseline_ns)
		snprintf(cell, sizeof(cell), "%.1f", time->ns);
	else if (time->ns * 10 < baseline_ns)
		snprintf(cell, sizeof(cell), "(1/%.0f) %.1f", baseline_ns / time->ns, time->ns);
	else
		snprintf(cell, sizeof(cell), "(%.2f) %.1f", time->ns / baseline_ns, time->ns);
	printf(" %*s", TIME_WIDTH - 1, cell);
}

static void print_times(const struct results *results)
{
	puts("\nEach time is the fastest of interleaved turns in this run, on small pages. In brackets is its ratio\n"
	     "to bare verbs or to CMA.");
	if (results->facts.software_adapter)
		puts("THE ADAPTER IS SOFTWARE: these times say nothing about hardware.");
	if (results->facts.virtual_machine)
		puts("THE MACHINE IS VIRTUAL: these times include the hypervisor's, and mean nothing if it emulates.");
	printf("%-*s", OPERATION_WIDTH, "Nanoseconds");
	for (int size = 0; size < NR_SIZES; size++)
		printf("%*zu KiB", TIME_WIDTH - 4, timed_sizes[size] >> 10);
	putchar('\n');

	for (int contest = 0; contest < CONTESTS; contest++) {
		for (int i = 0; i < RUNNERS; i++) {
			int indent = i ? 2 : 0;

			printf("%*s%-*s", indent, "", OPERATION_WIDTH - indent, operations[contest][i].summary);
			for (int size = 0; size < NR_SIZES; size++) {
				const struct time *times = results->times[contest][size];

				print_time(&times[i], i ? times[0].ns : 0);
			}
			putchar('\n');
		}
	}
}

static void print_conclusion(const struct results *results)
{
	static const char *const words[] = {
		[NOT_TRIED] = "NO EVIDENCE", [FAILED] = "FAILED", [WRONG_BYTES] = "WRONG BYTES",
		[PASSED] = "PASSED",
	};
	const struct check *checks = results->ways;
	int left_out = NR_WAYS - count_wanted(checks, NR_WAYS);

	printf("\n%s. Ways: %d passed, %d wrong, %d failed, %d not tried", words[results->outcome],
	       count(checks, NR_WAYS, PASSED), count(checks, NR_WAYS, WRONG_BYTES),
	       count(checks, NR_WAYS, FAILED), count(checks, NR_WAYS, NOT_TRIED));
	if (left_out)
		printf(", %d left out by --only", left_out);
	puts(".");
}

void print_page(const struct results *results)
{
	for (size_t i = 0; i < results->facts.count; i++)
		print_wrapped(results->facts.list[i].name, NAME_WIDTH, results->facts.list[i].text);
	print_ways(results->ways);
	print_peers(results->peers);
	if (results->times_wanted)
		print_times(results);
	if (nr_notes)
		putchar('\n');
	for (int i = 0; i < nr_notes; i++) {
		char label[16];

		snprintf(label, sizeof(label), "[%d]", i + 1);
		print_wrapped(label, 5, notes[i]);
	}
	print_conclusion(results);
}
