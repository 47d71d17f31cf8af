// SPDX-License-Identifier: MIT
/*
 * share_mpi TITLE xpmem|cma: a ping-pong and an all-reduce between two ranks on one processor.
 *
 * A figure is the least that a round costs both ranks together. With fresh buffers, that includes
 * mapping them, writing to each page of the one to send, and unmapping them.
 */
#include <mpi.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#include "share_common.h"
#include "share_mpi.h"

/* Small messages take many rounds to touch every slot of the queues in shared memory. */
#define TURNS(len) ((len) < MIB ? 32 : 2)

enum buffers { REUSED, FRESH, FRESH_ELSEWHERE };

static const char *const buffer_names[] = {
	"reused buffers", "fresh buffers", "fresh buffers at new addresses",
};

struct operation {
	const char *name;
	void (*run)(const int *out, int *in, int count);
	int expected;		/* in what is received, where each rank sent a one */
};

struct round {
	const struct operation *operation;
	enum buffers buffers;
	size_t len;
	char *out, *in;
};

static int rank;
static bool over_cma;

static void ping_pong(const int *out, int *in, int count)
{
	if (!rank)
		MPI_Send(out, count, MPI_INT, 1, 0, MPI_COMM_WORLD);
	MPI_Recv(in, count, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank)
		MPI_Send(out, count, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

static void all_reduce(const int *out, int *in, int count)
{
	MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void map(char *at, size_t len)
{
	require(mmap(at, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == at,
		"mmap");
}

static void map_buffers(const struct round *round)
{
	map(round->out, round->len);
	map(round->in, round->len);
	for (size_t i = 0, page = PAGE; i < round->len; i += page)
		*(int *)(round->out + i) = 1;
}

static void unmap_buffers(const struct round *round)
{
	reserve(round->out, round->len);
	reserve(round->in, round->len);
}

/* Rank @from tells the other to go on. */
static void hand_over(int from)
{
	if (rank == from)
		MPI_Send(NULL, 0, MPI_INT, !rank, 1, MPI_COMM_WORLD);
	else
		MPI_Recv(NULL, 0, MPI_INT, from, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* All that rank 1 does for a round, it does while rank 0 is in here. */
static void one_round(struct round *round)
{
	hand_over(0);
	if (round->buffers != REUSED)
		map_buffers(round);
	round->operation->run((int *)round->out, (int *)round->in, (int)(round->len / sizeof(int)));
	for (size_t i = 0; i < round->len; i += round->len / 4) {
		require(*(int *)(round->in + i) == round->operation->expected, "the bytes received");
		*(int *)(round->in + i) = 0;
	}
	if (round->buffers != REUSED)
		unmap_buffers(round);
	if (round->buffers == FRESH_ELSEWHERE) {
		round->out += round->len;
		round->in += round->len;
	}
	hand_over(1);
}

/* A round that is not counted. Each rank's message must go by the transport that was named. */
static void check_transport(struct round *round)
{
	unsigned long mine[2], both[2];

	copies = (struct copies) { .are_counted = true };
	one_round(round);
	copies.are_counted = false;
	mine[0] = copies.attached_bytes;
	mine[1] = copies.cma_bytes;
	MPI_Allreduce(mine, both, 2, MPI_UNSIGNED_LONG, MPI_SUM, MPI_COMM_WORLD);
	require(both[over_cma] >= 2 * round->len && !both[!over_cma], "the messages went by another transport");
}

static void count(const struct operation *operation, size_t len, enum buffers buffers)
{
	struct round round = { .operation = operation, .buffers = buffers, .len = len };
	uint64_t cost;

	if (!wanted("%s, %zu KiB, %s", operation->name, len / KIB, buffer_names[buffers]))
		return;
	round.out = free_place((TURNS(len) + 1) * len);
	round.in = free_place((TURNS(len) + 1) * len);
	if (buffers == REUSED)
		map_buffers(&round);
	check_transport(&round);
	cost = least(TURNS(len), NOTHING, one_round(&round), NOTHING);
	if (!rank)
		show(cost);
	if (buffers == REUSED)
		unmap_buffers(&round);
}

int main(int argc, char **argv)
{
	static const struct operation operations[] = { { "ping-pong", ping_pong, 1 }, { "all-reduce", all_reduce, 2 } };
	static const size_t lengths[] = { 64 * KIB, 4 * MIB };
	const struct sched_param priority = { .sched_priority = 1 };

	require(argc == 3, "usage: share_mpi TITLE xpmem|cma");
	over_cma = !strcmp(argv[2], "cma");
	calibrate_clock();
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (!rank)
		heading(argv[1]);
	/* The fair scheduler would ignore a yield until the waiting rank had spun as long as the other worked. */
	require(!sched_setscheduler(0, SCHED_FIFO, &priority), "sched_setscheduler");

	for (size_t i = 0; i < COUNT(operations); i++)
		for (size_t j = 0; j < COUNT(lengths); j++)
			for (enum buffers buffers = REUSED; buffers <= FRESH_ELSEWHERE; buffers++)
				count(&operations[i], lengths[j], buffers);

	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param) {});
	MPI_Finalize();
	return 0;
}
