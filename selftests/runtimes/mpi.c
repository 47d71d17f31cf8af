// SPDX-License-Identifier: GPL-2.0-only
/* Two MPI ranks that send each other the same bytes. Only the first prints. */
#include <mpi.h>
#include <sched.h>
#include <string.h>

#include "runtime.h"

struct link {
	MPI_Comm ranks;
};

static int partner;

struct context *runtime_open(bool for_threads)
{
	int wanted = for_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, provided;
	char version[MPI_MAX_LIBRARY_VERSION_STRING];
	int rank, ranks, length;

	MPI_Init_thread(NULL, NULL, wanted, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	must(ranks == 2 && provided >= wanted);
	must(!rank || freopen("/dev/null", "w", stdout));
	partner = !rank;
	MPI_Get_library_version(version, &length);
	printf("%.*s\n", (int)strcspn(version, ",\n"), version);
	return NULL;
}

void runtime_close(struct context *context)
{
	(void)context;
	if (getenv("SKIP_MPI_FINALIZE"))
		MPI_Barrier(MPI_COMM_WORLD);
	else
		MPI_Finalize();
}

struct link *runtime_connect(struct context *context)
{
	struct link *link = calloc(1, sizeof(*link));

	(void)context;
	must(link);
	MPI_Comm_dup(MPI_COMM_WORLD, &link->ranks);
	return link;
}

void runtime_disconnect(struct link *link)
{
	MPI_Comm_free(&link->ranks);
	free(link);
}

void runtime_transfer(struct link *link, const void *from, void *to, size_t len)
{
	MPI_Request requests[2];
	MPI_Status statuses[2];
	int done;

	/* In this order, so that each rank registers the same things in the same order in every run. */
	MPI_Isend(from, len, MPI_BYTE, partner, 0, link->ranks, &requests[0]);
	MPI_Irecv(to, len, MPI_BYTE, partner, 0, link->ranks, &requests[1]);
	/* Soft-RoCE's work is done by kernel threads, which need the processor. */
	while (!MPI_Testall(2, requests, &done, statuses) && !done)
		sched_yield();
	MPI_Waitall(2, requests, statuses);
}
