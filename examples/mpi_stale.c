// SPDX-License-Identifier: MIT
/*
 * A correct MPI program that a stale registration cache gets wrong. It knows nothing of usrcache.
 *
 *	mpicc mpi_stale.c -o mpi_stale
 *	mpirun -n 2 --map-by node ./mpi_stale
 *	mpirun -n 2 --map-by node usrcache run --stats -- ./mpi_stale
 *
 * Put the two ranks on different nodes, so that the messages go through the adapters.
 *
 * Rank 0 sends a buffer, gives its pages back to the kernel, fills it again and sends it again.
 * An MPI library hooks libc to hear that pages have gone, but not every way leads through those
 * hooks. Then the adapter still has the old pages, and rank 1 gets the old bytes.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BYTES (1L << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static void check(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		MPI_Abort(MPI_COMM_WORLD, 2);
		exit(2);
	}
}

/* What free() does with a large block. Every MPI library notices this one. */
static void libc_munmap(char *buffer, int fd)
{
	(void)fd;
	check(!munmap(buffer, BYTES), "munmap");
	check(mmap(buffer, BYTES, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == buffer,
	      "mmap");
}

/* What an allocator or a language's runtime does if it makes its own system calls. */
static void raw_mmap(char *buffer, int fd)
{
	(void)fd;
	check(syscall(SYS_mmap, buffer, BYTES, (long)READ_WRITE,
		      (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED), -1L, 0L) == (long)buffer, "mmap");
}

/* What a pool of shared memory does with a part that is idle. */
static void punch_hole(char *buffer, int fd)
{
	(void)buffer;
	check(!fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, BYTES), "fallocate");
}

/* Sends a buffer that is full of @byte from rank 0 to rank 1. Tells both whether it arrived. */
static int arrives(int rank, char *buffer, char byte)
{
	int right = 1;

	if (rank == 0) {
		MPI_Send(memset(buffer, byte, BYTES), BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	} else if (rank == 1) {
		MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		right = buffer[0] == byte && !memcmp(buffer, buffer + 1, BYTES - 1);
	}
	MPI_Bcast(&right, 1, MPI_INT, 1, MPI_COMM_WORLD);
	return right;
}

static int survives(int rank, const char *name, void (*give_back)(char *buffer, int fd))
{
	int fd = memfd_create("buffer", 0), right;
	char *buffer;

	check(fd >= 0 && !ftruncate(fd, BYTES), "memfd_create");
	buffer = mmap(NULL, BYTES, READ_WRITE, MAP_SHARED, fd, 0);
	check(buffer && buffer != MAP_FAILED, "mmap");

	/* Twice, since the first message may be copied while the connection is being made. */
	right = arrives(rank, buffer, 1) && arrives(rank, buffer, 2);
	if (rank == 0)
		give_back(buffer, fd);
	right &= arrives(rank, buffer, 3);
	if (rank == 0)
		printf("after %-24s %s\n", name, right ? "the right bytes" : "OLD BYTES");
	munmap(buffer, BYTES);
	close(fd);
	return right;
}

int main(int argc, char **argv)
{
	int rank, ranks, right;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks < 2) {
		fputs("mpi_stale needs two ranks: start it with mpirun -n 2\n", stderr);
		MPI_Finalize();
		return 2;
	}
	right = survives(rank, "munmap() through libc:", libc_munmap);
	right &= survives(rank, "a raw system call:", raw_mmap);
	right &= survives(rank, "a hole punch:", punch_hole);
	fflush(stdout);
	MPI_Finalize();
	return !right;
}
