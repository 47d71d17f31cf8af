// SPDX-License-Identifier: MIT
#include <float.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "measure.h"

struct race {
	struct contestant *contestants;
	size_t n, count;
	int threads, turns;
	unsigned long arrivals;
};

struct runner {
	struct race *race;
	int thread, cpu;
	unsigned long meetings;
	pthread_t id;
};

void fail(const char *what)
{
	fprintf(stderr, "benchmark failed: %s\n", what);
	exit(1);
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Spins: a thread that had to be woken would let the other run uncontended. */
static uint64_t meet(struct runner *runner)
{
	struct race *race = runner->race;
	unsigned long all = ++runner->meetings * race->threads;

	__atomic_fetch_add(&race->arrivals, 1, __ATOMIC_ACQ_REL);
	while (__atomic_load_n(&race->arrivals, __ATOMIC_ACQUIRE) < all)
		;
	return now_ns();
}

static void *take_turns(void *arg)
{
	struct runner *runner = arg;
	struct race *race = runner->race;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(runner->cpu, &cpus);
	require(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");

	for (size_t i = 0; i < race->turns * race->n; i++) {
		struct contestant *contestant = &race->contestants[i % race->n];
		uint64_t start = now_ns();
		double ns;

		meet(runner);
		contestant->run(contestant->arg, runner->thread, race->count);
		ns = (double)(meet(runner) - start) / (double)race->count;
		if (!runner->thread && ns < contestant->best_ns)
			contestant->best_ns = ns;
	}
	return NULL;
}

void measure(struct contestant *contestants, size_t n, int threads, size_t count, int turns)
{
	struct race race = { contestants, n, count, threads, turns, 0 };
	struct runner runners[MEASURE_MAX_THREADS];
	cpu_set_t allowed;
	int cpu = 0;

	require(!sched_getaffinity(0, sizeof(allowed), &allowed) &&
		CPU_COUNT(&allowed) >= threads, "too few processors");
	for (size_t i = 0; i < n; i++)
		contestants[i].best_ns = DBL_MAX;
	for (int i = 0; i < threads; i++) {
		while (!CPU_ISSET(cpu, &allowed))
			cpu++;
		runners[i] = (struct runner) { .race = &race, .thread = i, .cpu = cpu++ };
		require(!pthread_create(&runners[i].id, NULL, take_turns, &runners[i]),
			"pthread_create");
	}
	for (int i = 0; i < threads; i++)
		pthread_join(runners[i].id, NULL);
}
