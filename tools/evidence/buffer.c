// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "buffer.h"
#include "trial.h"

#define USUAL_LEN (64UL << 10)
#define LOW_MEMLOCK_KIB 1024

char *buffer_map(char *addr, size_t len)
{
	addr = mmap(addr, len, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | (addr ? MAP_FIXED : 0), -1, 0);
	trial_need(addr != MAP_FAILED, "mmap()");
	madvise(addr, len, MADV_NOHUGEPAGE);
	return addr;
}

long memlock_kib(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return -1;
	return limit.rlim_cur >> 10;
}

size_t buffer_len(void)
{
	size_t least = 3UL * getpagesize();
	long limit = memlock_kib();

	return limit >= 0 && limit < LOW_MEMLOCK_KIB ? least : max_size(least, USUAL_LEN);
}

const char *memlock_hint(void)
{
	static char hint[64];

	if (memlock_kib() >= 0)
		snprintf(hint, sizeof(hint), " Memlock (ulimit -l) is %ld KiB.", memlock_kib());
	return hint;
}

unsigned int pattern_new(void)
{
	static unsigned int last;

	return ++last;
}

/* The multiplier is odd, so different inputs give different words. */
static uint64_t word_at(size_t offset, unsigned int pattern)
{
	return ((uint64_t)pattern << 32 | offset) * GOLDEN_RATIO;
}

void pattern_fill(void *bytes, size_t offset, size_t len, unsigned int pattern)
{
	uint64_t *word = bytes;

	for (size_t i = 0; i < len; i += sizeof(*word))
		*word++ = word_at(offset + i, pattern);
}

size_t pattern_count(const void *bytes, size_t offset, size_t len, unsigned int pattern)
{
	const uint64_t *word = bytes;
	size_t matching = 0;

	for (size_t i = 0; i < len; i += sizeof(*word))
		matching += *word++ == word_at(offset + i, pattern);
	return matching * sizeof(*word);
}
