// SPDX-License-Identifier: MIT
/* Prints the results as one JSON object. man/usrcache.1 has the keys. */
#include "common/text.h"
#include "results.h"

static const char *const outcomes[] = {
	[NOT_TRIED] = "not_tried", [FAILED] = "failed", [WRONG_BYTES] = "wrong_bytes", [PASSED] = "passed"
};

/* Prints null for an empty @text. */
static void print_member(const char *before, const char *key, const char *text)
{
	printf("%s\"%s\": ", before, key);
	print_json_string(text && *text ? text : NULL);
}

static void print_directions(const char *key, const enum bytes bytes[DIRECTIONS])
{
	printf(", \"%s\": ", key);
	print_member("{", "send", bytes_name(bytes[SEND]));
	print_member(", ", "receive", bytes_name(bytes[RECEIVE]));
	putchar('}');
}

static void print_checks(const struct check *checks, int total, bool are_ways)
{
	const char *comma = "";

	printf(",\n \"%s\": {", are_ways ? "ways" : "peers");
	for (int i = 0; i < total; i++) {
		if (!checks[i].wanted)
			continue;
		printf("%s\n  \"%s\": ", comma, are_ways ? ways[i].name : peer_checks[i].name);
		print_member("{", "result", outcomes[checks[i].verdict.outcome]);
		print_member(", ", "why", checks[i].verdict.why);
		if (are_ways) {
			print_directions("control", checks[i].rounds.control);
			print_directions("cached", checks[i].rounds.cached);
		}
		putchar('}');
		comma = ",";
	}
	putchar('}');
}

static void print_operation(const struct results *results, int contest, int runner)
{
	printf("%s\n  \"%s\": [", contest || runner ? "," : "", operations[contest][runner].name);
	for (int size = 0; size < NR_SIZES; size++) {
		const struct time *time = &results->times[contest][size][runner];

		printf("%s{\"bytes\": %zu, \"ns\": ", size ? ", " : "", timed_sizes[size]);
		if (time->ns)
			printf("%.1f", time->ns);
		else
			fputs("null", stdout);
		print_member(", ", "why", time->why_not);
		putchar('}');
	}
	putchar(']');
}

void print_json(const struct results *results)
{
	const struct facts *facts = &results->facts;

	print_member("{", "result", outcomes[results->outcome]);
	printf(", \"virtual_machine\": %s, \"software_adapter\": %s,\n \"facts\": {",
	       json_bool(facts->virtual_machine), json_bool(facts->software_adapter));
	for (size_t i = 0; i < facts->count; i++)
		print_member(i ? ",\n  " : "\n  ", facts->list[i].name, facts->list[i].text);
	putchar('}');
	print_checks(results->ways, NR_WAYS, true);
	print_checks(results->peers, NR_PEER_CHECKS, false);
	fputs(",\n \"times\": {", stdout);
	for (int i = 0; results->times_wanted && i < CONTESTS * RUNNERS; i++)
		print_operation(results, i / RUNNERS, i % RUNNERS);
	puts("}}");
}
