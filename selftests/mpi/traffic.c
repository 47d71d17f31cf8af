// SPDX-License-Identifier: GPL-2.0-only
/*
 * traffic LONGEST PART...: an ordinary MPI program, which checks all that it receives.
 *
 * It ends by printing how many large messages there were and their bytes, for
 * comparison with the module's counters.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "traffic.h"

/* btl_sm_eager_limit. It includes a header, so no size here is just below it. */
#define LARGE (4 * KIB)

static const struct part {
	const char *name;
	void (*run)(void);
} parts[] = {
	{ "sizes", test_sizes },
	{ "buffers", test_buffers },
	{ "modes", test_modes },
	{ "threads", test_threads },
	{ "strided", test_strided },
	{ "files", test_files },
	{ "collective", test_collective },
	{ "one-sided", test_one_sided },
	{}
};

int rank, ranks;
size_t longest;
static atomic_ulong large_messages, large_bytes;

size_t next_size(size_t size)
{
	static const size_t sizes[] = {
		7, 64, 1000, LARGE, LARGE + 1, 32 * KIB - 1, 256 * KIB, MIB + 3, 5 * MIB, 8 * MIB,
		64 * MIB, SIZE_MAX
	};
	const size_t *next = sizes;

	while (*next <= size)
		next++;
	return *next <= longest ? *next : 0;
}

uint64_t new_seed(void)
{
	static uint64_t seed;

	return seed += 1001;
}

void received(size_t len)
{
	if (len >= LARGE) {
		large_messages++;
		large_bytes += len;
	}
}

static void run_part(const char *name)
{
	const struct part *part = parts;

	while (part->name && strcmp(part->name, name) != 0)
		part++;
	if (!part->name)
		fail("there is no part '%s'", name);
	part->run();
}

static void report(void)
{
	unsigned long ours[] = { large_messages, large_bytes }, all[2];

	MPI_Reduce(ours, all, 2, MPI_UNSIGNED_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
	if (!rank)
		printf("large %lu %lu\n", all[0], all[1]);
}

int main(int argc, char **argv)
{
	int level = MPI_THREAD_SINGLE, given;

	for (int i = 2; i < argc; i++)
		if (!strcmp(argv[i], "threads"))
			level = MPI_THREAD_MULTIPLE;
	MPI_Init_thread(&argc, &argv, level, &given);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	require(given >= level && ranks > 1 && argc > 2);
	longest = strtoul(argv[1], NULL, 0);

	for (int i = 2; i < argc; i++)
		run_part(argv[i]);
	report();
	return MPI_Finalize();
}
