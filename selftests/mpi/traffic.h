/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SELFTESTS_MPI_TRAFFIC_H
#define SELFTESTS_MPI_TRAFFIC_H

#include <mpi.h>
#include <stdlib.h>

#include "buffer.h"

extern int rank, ranks;
/* No message is longer than this. */
extern size_t longest;

/* From 1 byte to @longest, and then zero. */
size_t next_size(size_t size);

#define for_each_size(size) for (size_t size = 1; size; size = next_size(size))

/* Ranks call this in step. Add a rank's number to get a seed of its own. */
uint64_t new_seed(void);

/* Notes that this rank has got @len contiguous bytes from another, two-sided. */
void received(size_t len);

void test_sizes(void);
void test_buffers(void);
void test_modes(void);
void test_threads(void);
void test_strided(void);
void test_files(void);
void test_collective(void);
void test_one_sided(void);

#endif
