/* SPDX-License-Identifier: MIT */
/*
 * The cost of a get and a put that hit. Each contestant includes this after it has defined
 * "registrations" and the following, so that the loop calls its shared library directly,
 * or has its inline code. Prints "case<TAB>ns" lines.
 *
 *   CACHE, make_cache()	what the threads share
 *   HANDLE, make_handle()	what each of them has to itself; by default, the same
 *   touch()			a get and a put, through a handle
 *   ONE_THREAD			if it is not thread-safe
 *
 * The caches have limits set, and ours keeps its statistics. Each turn repeats the same addresses,
 * which a handle learns: among 100,000 regions, 1% of its gets then call the library, against 4%
 * with new addresses in each turn. UCX's instruction counts vary by about 30 with the alignment of
 * the regions. None of our instructions is atomic.
 *
 * What bounds our times:
 *
 *  - With few regions, the number of instructions, and the wait for each count's last store.
 *  - With 1,000, the entries no longer fit the first-level cache. One call in 20 also finds a
 *    neighbour in its slot, and searches the table.
 *  - With 100,000, memory. A call waits for a slot, in a table of 4 MiB, then for the entry,
 *    and then for the count. A handle waits for a slot, in 2 MiB, and for its record, and its put
 *    then reads the entry. What hits read of the entries lies together, in 6 MiB. The processor
 *    overlaps successive lookups, and overlaps more of them the shorter they are.
 *  - With two threads, nothing more than with one: they share no line that is written.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "measure.h"

#ifndef HANDLE
#define HANDLE CACHE
#define make_handle(cache) (cache)
#endif

#define REGION (64UL << 10)
#define MESSAGE 256

#define LOOKUPS (1UL << 17)
#define TURNS 12

struct workload {
	void *handles[MEASURE_MAX_THREADS];
	char *addresses[MEASURE_MAX_THREADS][LOOKUPS];
};

static void look_up(void *arg, int thread, size_t count)
{
	const struct workload *workload = arg;
	HANDLE *handle = workload->handles[thread];
	char *const *addresses = workload->addresses[thread];

	require(!!handle, "each thread needs a handle");
	for (size_t i = 0; i < count; i++)
		touch(handle, addresses[i], MESSAGE);
}

/* With @apart, each thread keeps to a region of its own. */
static void run_case(const char *name, size_t regions, int threads, int apart)
{
	static struct workload workload;
	struct contestant contestant = { name, look_up, &workload, 0 };
	/* A page between regions, so that none merge and few are aligned. */
	const size_t stride = REGION + 4096;
	char *base = mmap(NULL, regions * stride, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	unsigned short seed[3] = { 1, 2, 3 };
	CACHE *cache = make_cache();

	require(base != MAP_FAILED, "mmap");
	registrations = 0;
	for (int thread = 0; thread < threads; thread++)
		workload.handles[thread] = make_handle(cache);
	for (size_t i = 0; i < regions; i++)
		touch(workload.handles[0], base + i * stride, REGION);
	for (int thread = 0; thread < threads; thread++) {
		for (size_t i = 0; i < LOOKUPS; i++) {
			size_t region = apart ? (size_t)thread : nrand48(seed) % regions;

			workload.addresses[thread][i] =
				base + region * stride + nrand48(seed) % (REGION - MESSAGE);
		}
	}

	measure(&contestant, 1, threads, LOOKUPS, TURNS);
	require(registrations == regions, "every lookup must hit");
	printf("%s\t%.2f\n", name, contestant.best_ns);
}

/* With "count", it runs only what fits a guest that has one processor and counts instructions. */
int main(int argc, char **argv)
{
	run_case("1 region", 1, 1, 0);
	run_case("1,000 regions", 1000, 1, 0);
	if (argc > 1 && !strcmp(argv[1], "count"))
		return 0;
	run_case("100,000 regions", 100000, 1, 0);
#ifndef ONE_THREAD
	run_case("2 threads, one region", 1, 2, 0);
	run_case("2 threads, apart", 2, 2, 1);
#endif
	return 0;
}
