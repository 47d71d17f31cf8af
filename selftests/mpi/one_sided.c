// SPDX-License-Identifier: GPL-2.0-only
/* Put, get and accumulate on the next rank's own memory, with and without its help. */
#include "traffic.h"

/* Open MPI 5.0 may free a window before its last request is returned: see docs/openmpi.md. */
static void free_window(MPI_Win *window)
{
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_free(window);
}

static void put_and_get(size_t size)
{
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
	void *exposed = allocate(size), *local = allocate(size);
	uint64_t seed = new_seed();
	MPI_Win window;

	MPI_Win_create(exposed, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	fill(local, size, seed + rank);
	MPI_Win_fence(0, window);
	MPI_Put(local, size, MPI_BYTE, next, 0, size, MPI_BYTE, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	verify(exposed, size, seed + previous);

	seed = new_seed();
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
	fill(exposed, size, seed + rank);
	MPI_Win_unlock(rank, window);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
	MPI_Get(local, size, MPI_BYTE, next, 0, size, MPI_BYTE, window);
	MPI_Win_unlock(next, window);
	verify(local, size, seed + next);

	free_window(&window);
	free(exposed);
	free(local);
}

static void accumulate(void)
{
	enum { COUNT = 4096 };
	uint64_t sums[COUNT] = {}, terms[COUNT];
	MPI_Win window;

	for (size_t i = 0; i < COUNT; i++)
		terms[i] = i << rank;
	MPI_Win_create(sums, sizeof(sums), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	for (int to = 0; to < ranks; to++)
		MPI_Accumulate(terms, COUNT, MPI_UINT64_T, to, 0, COUNT, MPI_UINT64_T, MPI_SUM,
			       window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (size_t i = 0; i < COUNT; i++)
		require(sums[i] == i * ((1ULL << ranks) - 1));
	free_window(&window);
}

void test_one_sided(void)
{
	for_each_size(size)
		put_and_get(size);
	accumulate();
}
