// SPDX-License-Identifier: MIT
#include <string.h>

#include "collect.h"
#include "redact.h"

/* After this many timeouts the adapter is left alone, or the run would take minutes. */
#define MAX_TIMEOUTS 2

struct run {
	struct results *results;
	const struct choice *choice;
	int timeouts;
};

static const struct verdict given_up = { .why = "Two checks had timed out, so the adapter was left alone." };

/* Counts a trial's verdict towards the run's outcome, and returns it fit to print. */
static struct verdict record(struct run *run, struct verdict verdict)
{
	if (verdict.outcome != PASSED && verdict.outcome > run->results->outcome)
		run->results->outcome = verdict.outcome;
	run->timeouts += verdict.timed_out;
	redact_all(verdict.why, sizeof(verdict.why));
	return verdict;
}

/* For what needs a port, when there is none that works. */
static struct verdict no_port(const struct run *run)
{
	struct verdict verdict = run->choice->verdict;

	verdict.outcome = NOT_TRIED;
	verdict.timed_out = false;
	return verdict;
}

static struct verdict try_way(struct run *run, const struct way *way, struct rounds *rounds)
{
	if (!run->choice->target.route)
		return no_port(run);
	if (run->timeouts >= MAX_TIMEOUTS)
		return given_up;
	return judge_way(way, &run->choice->target, rounds);
}

/* Registrations are timed even on an adapter that cannot be connected. */
static struct verdict try_contest(struct run *run, enum contest contest, size_t len, struct time *times)
{
	const struct port *port = run->choice->target.port;

	if (contest == COPIES)
		return time_copies(len, times);
	if (!port || port->open_error)
		return no_port(run);
	if (run->timeouts >= MAX_TIMEOUTS)
		return given_up;
	return time_registrations(port, len, times);
}

static void collect_times(struct run *run, enum contest contest, int size)
{
	struct time *times = run->results->times[contest][size];
	struct verdict verdict = record(run, try_contest(run, contest, timed_sizes[size], times));

	for (struct time *time = times; time < times + RUNNERS; time++) {
		redact_all(time->why_not, sizeof(time->why_not));
		if (!time->ns && !time->why_not[0])
			memcpy(time->why_not, verdict.why, sizeof(time->why_not));
	}
}

void collect(struct results *results, const struct choice *choice)
{
	struct run run = { .results = results, .choice = choice };
	bool one_passed = false;

	gather_facts(&results->facts, choice);
	/* A port that cannot reach itself gives no evidence, but wrong bytes always count. */
	if (choice->verdict.outcome == WRONG_BYTES)
		results->outcome = WRONG_BYTES;

	for (int i = 0; i < NR_WAYS; i++) {
		struct check *check = &results->ways[i];

		if (check->wanted)
			check->verdict = record(&run, try_way(&run, &ways[i], &check->rounds));
		one_passed |= check->verdict.outcome == PASSED;
	}
	for (int i = 0; i < NR_PEER_CHECKS; i++)
		if (results->peers[i].wanted)
			results->peers[i].verdict = record(&run, trial_run(peer_checks[i].trial, NULL, NULL, 0));
	for (int contest = 0; contest < CONTESTS && results->times_wanted; contest++)
		for (int size = 0; size < NR_SIZES; size++)
			collect_times(&run, contest, size);

	if (results->outcome == NOT_TRIED && one_passed)
		results->outcome = PASSED;
}
