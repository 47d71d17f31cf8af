/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the stand-in drivers share: an address space, and the start of every call.
 *
 * Each allocation goes at the lowest free address, so a free and an allocation give the same
 * address with other pages. Device memory is a memfd that is mapped with no access. Small
 * allocations are cut from one slab, and share its pages.
 */
#ifndef STANDIN_MEMORY_H
#define STANDIN_MEMORY_H

#include <stdint.h>
#include <sys/types.h>

#include "control.h"

#define GRANULE (2UL << 20)

enum kind {
	UNUSED,
	DEVICE,
	POOL,
	GRAPH,
	MAPPING,
	RESERVATION,
	MANAGED,
	PINNED,
	REGISTERED
};

struct region {
	enum kind kind;
	char *base;
	size_t len;
	uint64_t id;
	int fd;			/* -1 for host memory, and while there are no pages */
	off_t offset;		/* of base in fd */
	bool in_slab, sync_memops;
	unsigned long long handle;
};

extern struct standin standin;

#pragma GCC visibility push(hidden)

extern char *slab;
extern bool shut_down;

/* Makes the driver initialized, until the process begins to exit. */
void start(void);
/* Locks the driver and counts the call. It returns the error that the test wants, or 0. */
int begin_call(const char *name);
void end_call(int *unused);

/* These abort when they cannot do it. */
int new_pages(size_t len);
struct region *add_region(enum kind kind, char *base, size_t len);
struct region *allocate(enum kind kind, size_t len, bool may_use_slab);
void map_pages(struct region *region, int fd);
void unmap_pages(struct region *region);
void release(struct region *region);
void copy(char *to, const char *from, size_t len);

bool is_free(const char *base, size_t len);
struct region *find(const void *addr);
struct region *find_reservation(const void *addr);

#pragma GCC visibility pop

/* Holds the driver's lock until the function returns. A call begins with it. */
#define LOCKED_CALL(name) int name __attribute__((__cleanup__(end_call))) = begin_call(__func__)

#endif
