// SPDX-License-Identifier: MIT
#include <time.h>

#include "race.h"
#include "trial.h"

/* Long enough to drown the cost of reading the clock, and short enough to fit between ticks. */
#define TURN_NS 200000
#define RACE_NS 100000000
#define LEAST_TURNS 10

static uint64_t clock_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static uint64_t take_turn(const struct runner *runner, size_t count)
{
	uint64_t start;

	trial_step("timing");
	start = clock_ns();
	runner->run(runner->arg, count);
	return clock_ns() - start;
}

/* One long turn may be a page fault or an interrupt, so it takes two to settle the count. */
static size_t count_for_a_turn(const struct runner *runner)
{
	size_t count = 1;

	for (int long_turns = 0; long_turns < 2;) {
		if (take_turn(runner, count) >= TURN_NS) {
			long_turns++;
		} else {
			long_turns = 0;
			count *= 2;
		}
	}
	return count;
}

void race(struct runner runners[RUNNERS])
{
	size_t counts[RUNNERS] = {};
	uint64_t start;

	for (int i = 0; i < RUNNERS; i++)
		if (runners[i].run)
			counts[i] = count_for_a_turn(&runners[i]);

	start = clock_ns();
	for (int turn = 0; turn < LEAST_TURNS || clock_ns() - start < RACE_NS; turn++) {
		for (int i = 0; i < RUNNERS; i++) {
			double ns;

			if (!counts[i])
				continue;
			ns = (double)take_turn(&runners[i], counts[i]) / (double)counts[i];
			if (!turn || ns < runners[i].ns)
				runners[i].ns = ns;
		}
	}
}
