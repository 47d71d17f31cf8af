// SPDX-License-Identifier: GPL-2.0-only
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "buffer.h"

/* Odd, so that its multiples do not repeat. */
#define STEP 0x9e3779b97f4a7c15ULL

void fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	MPI_Abort(MPI_COMM_WORLD, 1);
	abort();
}

static uint64_t first_word(uint64_t seed)
{
	return (seed + 1) * 0xd1342543de82ef95ULL;
}

void fill(void *buf, size_t len, uint64_t seed)
{
	uint64_t word = first_word(seed);
	size_t at;

	for (at = 0; len - at >= sizeof(word); at += sizeof(word), word += STEP)
		memcpy(buf + at, &word, sizeof(word));
	memcpy(buf + at, &word, len - at);
}

void verify(const void *buf, size_t len, uint64_t seed)
{
	uint64_t word = first_word(seed);
	size_t at = 0;

	for (; len - at >= sizeof(word) && !memcmp(buf + at, &word, sizeof(word)); word += STEP)
		at += sizeof(word);
	if (len - at >= sizeof(word) || memcmp(buf + at, &word, len - at) != 0)
		fail("wrong bytes at %zu of %zu, with seed %ju", at, len, (uintmax_t)seed);
}

void *allocate(size_t len)
{
	void *buf = malloc(len);

	require(buf);
	return buf;
}

void *map_pages(void *addr, size_t len)
{
	addr = mmap(addr, len, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | (addr ? MAP_FIXED : 0), -1, 0);
	require(addr != MAP_FAILED);
	return addr;
}
