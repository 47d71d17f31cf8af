/* SPDX-License-Identifier: GPL-2.0-only */
/* Buffers whose every byte can be checked. Any failure ends the job. */
#ifndef SELFTESTS_MPI_BUFFER_H
#define SELFTESTS_MPI_BUFFER_H

#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define require(condition) ((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))

void fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/* Each seed gives other bytes, and no stretch of them repeats. */
void fill(void *buf, size_t len, uint64_t seed);
void verify(const void *buf, size_t len, uint64_t seed);

void *allocate(size_t len);
/* New zeroed pages, in place of those at @addr unless that is NULL. */
void *map_pages(void *addr, size_t len);

#endif
