/* SPDX-License-Identifier: MIT */
/*
 * Wall times on a shared machine vary twofold, so contestants take turns, many
 * times over, and each is judged by its fastest turn.
 */
#ifndef MEASURE_H
#define MEASURE_H

#include <stddef.h>
#include <stdint.h>

#define MEASURE_MAX_THREADS 2

struct contestant {
	const char *name;
	/* Does @count operations as thread number @thread. */
	void (*run)(void *arg, int thread, size_t count);
	void *arg;
	double best_ns;		/* for one operation of one thread */
};

/* In a counting guest, instructions. */
uint64_t now_ns(void);

/* Each thread has a processor of its own, and all start a turn together. */
void measure(struct contestant *contestants, size_t n, int threads, size_t count, int turns);

/* These say what failed, and exit. */
__attribute__((__noreturn__)) void fail(const char *what);

static inline void require(int ok, const char *what)
{
	if (!ok)
		fail(what);
}

#endif
