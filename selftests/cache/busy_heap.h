/* SPDX-License-Identifier: GPL-2.0-only */
/* Forks while another thread frees small objects that lie inside a held registration. */
#ifndef SELFTEST_BUSY_HEAP_H
#define SELFTEST_BUSY_HEAP_H

#include <stddef.h>

struct registrar {
	void *(*get)(void *addr, size_t len);
	void (*put)(void *registration);
};

/*
 * Each round registers a large heap buffer, and frees all of it but one page. It holds that page,
 * which a cache serves with the large entry. Returns how many children found their heap corrupt.
 */
int count_torn_heaps(const struct registrar *registrar, int rounds);

#endif
