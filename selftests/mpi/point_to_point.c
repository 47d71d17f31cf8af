// SPDX-License-Identifier: GPL-2.0-only
/* Messages round a ring of all ranks, from and to every kind of buffer. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "traffic.h"

#define NEXT ((rank + 1) % ranks)
#define PREVIOUS ((rank + ranks - 1) % ranks)

/* Often enough to meet what an earlier round left in a cache. */
#define ROUNDS 4
#define MEDIUM (192 * KIB)
#define GUARD 0x5a

static void pass_tagged(const void *out, void *in, size_t len, int tag)
{
	MPI_Sendrecv(out, len, MPI_BYTE, NEXT, tag, in, len, MPI_BYTE, PREVIOUS, tag,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	received(len);
}

static void pass(const void *out, void *in, size_t len)
{
	pass_tagged(out, in, len, 0);
}

static void pass_new_bytes(void *out, void *in, size_t len)
{
	uint64_t seed = new_seed();

	fill(out, len, seed + rank);
	pass(out, in, len);
	verify(in, len, seed + PREVIOUS);
}

/* At odd addresses, and with a byte on either side that must not change. */
void test_sizes(void)
{
	for_each_size(size) {
		char *out = allocate(size + 3), *in = allocate(size + 2);

		in[0] = GUARD;
		in[size + 1] = GUARD;
		pass_new_bytes(out + 3, in + 1, size);
		require(in[0] == GUARD && in[size + 1] == GUARD);
		free(out);
		free(in);
	}
}

static void reused(void)
{
	static char out[MEDIUM], in[MEDIUM];

	for (int i = 0; i < ROUNDS; i++)
		pass_new_bytes(out, in, MEDIUM);
}

static void freed(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		void *out = allocate(MEDIUM), *in = allocate(MEDIUM);

		pass_new_bytes(out, in, MEDIUM);
		free(out);
		free(in);
	}
}

static void reallocated(void)
{
	static const size_t sizes[] = { 8 * KIB, MEDIUM, MIB, 16 * KIB, MIB, MEDIUM, 0 };
	void *buf = NULL;

	for (const size_t *size = sizes; *size; size++) {
		buf = reallocarray(buf, 2, *size);
		require(buf);
		pass_new_bytes(buf, buf + *size, *size);
	}
	free(buf);
}

/* Whatever the allocator does, these are other pages at the same address. */
static void replaced(void)
{
	void *buf = map_pages(NULL, 2 * MEDIUM);

	for (int i = 0; i < ROUNDS; i++) {
		pass_new_bytes(buf, buf + MEDIUM, MEDIUM);
		if (i % 2)
			require(!madvise(buf, 2 * MEDIUM, MADV_DONTNEED));
		else
			map_pages(buf, 2 * MEDIUM);
	}
	munmap(buf, 2 * MEDIUM);
}

static void constant(void)
{
	static const unsigned char table[MEDIUM] = "in the program's own file";
	unsigned char *in = allocate(MEDIUM), *sealed = map_pages(NULL, MEDIUM);
	uint64_t seed = new_seed();

	for (int i = 0; i < ROUNDS; i++) {
		memset(in, GUARD, MEDIUM);
		pass(table, in, MEDIUM);
		require(!memcmp(in, table, MEDIUM));
	}

	/* Never written, and then written after it was sent. */
	require(!mprotect(sealed, MEDIUM, PROT_READ));
	pass(sealed, in, MEDIUM);
	require(!in[0] && !memcmp(in, in + 1, MEDIUM - 1));
	require(!mprotect(sealed, MEDIUM, PROT_READ | PROT_WRITE));
	fill(sealed, MEDIUM, seed + rank);
	require(!mprotect(sealed, MEDIUM, PROT_READ));
	pass(sealed, in, MEDIUM);
	verify(in, MEDIUM, seed + PREVIOUS);

	munmap(sealed, MEDIUM);
	free(in);
}

static void on_the_stack(void)
{
	char out[MEDIUM], in[MEDIUM];

	for_each_size(size)
		if (size <= MEDIUM)
			pass_new_bytes(out, in, size);
	pass_new_bytes(out, in, MEDIUM);
}

/* A fork makes pages copy-on-write, and the next message must not be the child's copy. */
static void forked(void)
{
	void *buf = allocate(2 * MEDIUM);
	int gate[2];
	pid_t child;

	pass_new_bytes(buf, buf + MEDIUM, MEDIUM);
	require(!pipe(gate));
	child = fork();
	require(child >= 0);
	close(gate[!child]);
	if (!child)
		_exit(read(gate[0], buf, 1));
	pass_new_bytes(buf, buf + MEDIUM, MEDIUM);
	close(gate[1]);
	require(waitpid(child, NULL, 0) == child);
	free(buf);
}

void test_buffers(void)
{
	/* First, since a fork ends the idle watches, and some must be left to count at the end. */
	forked();
	reused();
	freed();
	reallocated();
	replaced();
	constant();
	on_the_stack();
}

/* Many at once, from neighbouring bytes, and received in the opposite order. */
static void outstanding(void)
{
	enum { COUNT = 32, LEN = 10000 };
	char *out = allocate(COUNT * LEN), *in = allocate(COUNT * LEN);
	MPI_Request requests[2 * COUNT];
	uint64_t seed = new_seed();

	fill(out, COUNT * LEN, seed + rank);
	for (int i = 0; i < COUNT; i++)
		MPI_Issend(out + i * LEN, LEN, MPI_BYTE, NEXT, i, MPI_COMM_WORLD, &requests[i]);
	for (int i = COUNT - 1; i >= 0; i--) {
		MPI_Irecv(in + i * LEN, LEN, MPI_BYTE, PREVIOUS, i, MPI_COMM_WORLD,
			  &requests[COUNT + i]);
		received(LEN);
	}
	MPI_Waitall(2 * COUNT, requests, MPI_STATUSES_IGNORE);
	verify(in, COUNT * LEN, seed + PREVIOUS);
	free(out);
	free(in);
}

static void persistent(void)
{
	void *out = map_pages(NULL, 2 * MEDIUM), *in = out + MEDIUM;
	MPI_Request requests[2];

	MPI_Send_init(out, MEDIUM, MPI_BYTE, NEXT, 0, MPI_COMM_WORLD, &requests[0]);
	MPI_Recv_init(in, MEDIUM, MPI_BYTE, PREVIOUS, 0, MPI_COMM_WORLD, &requests[1]);
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t seed = new_seed();

		fill(map_pages(out, 2 * MEDIUM), MEDIUM, seed + rank);
		MPI_Startall(2, requests);
		/* NOLINTNEXTLINE(*MPI-Checker): it does not know persistent requests. */
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
		received(MEDIUM);
		verify(in, MEDIUM, seed + PREVIOUS);
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
	munmap(out, 2 * MEDIUM);
}

void test_modes(void)
{
	outstanding();
	persistent();
}

struct lane {
	pthread_t thread;
	uint64_t seed;
	int tag;
};

static void *run_lane(void *arg)
{
	const struct lane *lane = arg;

	for (int i = 0; i < 2 * ROUNDS; i++) {
		void *buf = map_pages(NULL, 2 * MEDIUM);
		uint64_t seed = lane->seed + i * ranks;

		fill(buf, MEDIUM, seed + rank);
		pass_tagged(buf, buf + MEDIUM, MEDIUM, lane->tag);
		verify(buf + MEDIUM, MEDIUM, seed + PREVIOUS);
		munmap(buf, 2 * MEDIUM);
	}
	return NULL;
}

void test_threads(void)
{
	enum { LANES = 3 };
	struct lane lanes[LANES];

	for (int i = 0; i < LANES; i++) {
		lanes[i] = (struct lane) { .seed = new_seed(), .tag = i };
		require(!pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]));
	}
	for (int i = 0; i < LANES; i++)
		pthread_join(lanes[i].thread, NULL);
}

/* The sender exports, and the receiver cannot use it. Then the other way round. */
void test_strided(void)
{
	void *packed = allocate(MEDIUM), *spread = allocate(2 * MEDIUM);
	uint64_t seed = new_seed();
	MPI_Datatype type;

	MPI_Type_vector(MEDIUM / KIB, KIB, 2 * KIB, MPI_BYTE, &type);
	MPI_Type_commit(&type);
	fill(packed, MEDIUM, seed + rank);
	MPI_Sendrecv(packed, MEDIUM, MPI_BYTE, NEXT, 0, spread, 1, type, PREVIOUS, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	memset(packed, 0, MEDIUM);
	MPI_Sendrecv(spread, 1, type, PREVIOUS, 0, packed, MEDIUM, MPI_BYTE, NEXT, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	verify(packed, MEDIUM, seed + rank);
	MPI_Type_free(&type);
	free(packed);
	free(spread);
}

/* A shared mapping of a file in the current folder. If on disk, it cannot be pinned to write. */
void test_files(void)
{
	char name[] = "traffic.XXXXXX";
	void *memory = allocate(longest), *file;
	int fd = mkstemp(name);

	require(fd >= 0 && !unlink(name) && !ftruncate(fd, longest));
	file = mmap(NULL, longest, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	require(file != MAP_FAILED);
	pass_new_bytes(memory, file, longest);
	pass_new_bytes(file, memory, longest);
	munmap(file, longest);
	close(fd);
	free(memory);
}
