/* SPDX-License-Identifier: GPL-2.0-only */
/* The fuzzer's moves. Any number of threads may make them on one scene. */
#ifndef SELFTEST_FUZZ_H
#define SELFTEST_FUZZ_H

#include "ops.h"

/* In memory that all of the fuzzer's processes share. */
struct tally {
	unsigned long granted[MAX_OPS], refused[MAX_OPS];
	unsigned long changes, forks, reopens;
};

#define count_one(counter) __atomic_fetch_add(&(counter), 1, __ATOMIC_RELAXED)

/* Makes one request, valid or mangled. Aborts on a result that the interface does not allow. */
void fuzz_request(struct scene *scene, struct dice *dice, struct tally *tally);
/* Does something to the scene's memory, or to the files behind it. */
void fuzz_memory(const struct scene *scene, struct dice *dice);
/* Aborts unless the scene's descriptor refuses this process, which is not its owner. */
void fuzz_as_stranger(struct scene *scene, struct dice *dice);

#endif
