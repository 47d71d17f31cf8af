// SPDX-License-Identifier: GPL-2.0-only
/*
 * Collectives. Open MPI chooses how to cut them into messages, so only what
 * every algorithm must move in large ones is noted as received.
 */
#include "traffic.h"

static void broadcast(size_t size, int root)
{
	void *buf = allocate(size);
	uint64_t seed = new_seed();

	fill(buf, size, seed + rank);
	MPI_Bcast(buf, size, MPI_BYTE, root, MPI_COMM_WORLD);
	verify(buf, size, seed + root);
	if (rank != root && size >= MIB)
		received(size);
	free(buf);
}

static void all_gather(size_t share)
{
	void *all = allocate(share * ranks);
	uint64_t seed = new_seed();

	fill(all + rank * share, share, seed + rank);
	MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, all, share, MPI_BYTE, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++) {
		verify(all + from * share, share, seed + from);
		if (from != rank && share >= MIB)
			received(share);
	}
	free(all);
}

static void all_to_all(size_t share)
{
	void *out = allocate(share * ranks), *in = allocate(share * ranks);
	uint64_t seed = new_seed();
	MPI_Request request;

	for (int to = 0; to < ranks; to++)
		fill(out + to * share, share, seed + rank * ranks + to);
	MPI_Ialltoall(out, share, MPI_BYTE, in, share, MPI_BYTE, MPI_COMM_WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	for (int from = 0; from < ranks; from++) {
		verify(in + from * share, share, seed + from * ranks + rank);
		if (from != rank && share >= MIB)
			received(share);
	}
	free(out);
	free(in);
}

static void all_reduce(size_t count)
{
	uint64_t *values = allocate(count * sizeof(*values)), seed = new_seed();

	for (size_t i = 0; i < count; i++)
		values[i] = (seed + i) << rank;
	MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (size_t i = 0; i < count; i++)
		require(values[i] == (seed + i) * ((1ULL << ranks) - 1));
	if (count * sizeof(*values) >= MIB)
		received(count * sizeof(*values));
	free(values);
}

void test_collective(void)
{
	int root = 0;

	for_each_size(size) {
		broadcast(size, root++ % ranks);
		all_gather((size + ranks - 1) / ranks);
		all_to_all((size + ranks - 1) / ranks);
		all_reduce((size + 7) / 8);
	}
}
