/* SPDX-License-Identifier: GPL-2.0-only */
/* A buffer in each kind of memory that a program can have. */
#ifndef SELFTEST_MEMORY_H
#define SELFTEST_MEMORY_H

#include <pthread.h>

#include "helpers/util.h"

struct memory {
	char *addr;		/* aligned to a page of its own kind */
	size_t len;
	size_t page;		/* the least that can be taken out of it */
	int fd, flags;		/* as given to mmap() */
	int shm;
	bool on_disk;		/* shared, so it cannot be kept registered for writing */
	bool held;		/* the trial holds its registration during the change */
	bool unpinned;		/* in this trial it is shared, and not registered */
	void *block;		/* from malloc() */

	pthread_t thread;
	pthread_barrier_t barrier;
	size_t stack_size;

	const char *missing;	/* what this machine lacks for the test */
};

/* The whole mapping, which for huge pages is more than the buffer. */
static inline size_t span(const struct memory *m)
{
	return m->len > m->page ? m->len : m->page;
}

static inline char *align_up(char *addr, size_t alignment)
{
	return addr + (-(uintptr_t)addr & (alignment - 1));
}

/* These have an unused page before them, and as much again as their span after. */
void anon_memory(struct memory *m);
void shared_anon_memory(struct memory *m);
void memfd_memory(struct memory *m);
void private_memfd_memory(struct memory *m);
void disk_memory(struct memory *m);
void private_disk_memory(struct memory *m);
void sysv_memory(struct memory *m);
void thp_memory(struct memory *m);
void collapsible_memory(struct memory *m);
void hugetlb_memory(struct memory *m);
void shared_hugetlb_memory(struct memory *m);

void brk_memory(struct memory *m);
void heap_memory(struct memory *m);
void big_malloc_memory(struct memory *m);
void small_stack_memory(struct memory *m);
void large_stack_memory(struct memory *m);

/* Maps more of the same kind over the range. */
void map_again(struct memory *m, char *at, size_t len);
void start_stack_thread(struct memory *m);
void end_stack_thread(struct memory *m);

/*
 * Whether a call worked. A kernel that is too old for it must fail with @unknown or ENOSYS,
 * and the test is then skipped for want of @what.
 */
bool kernel_has(struct memory *m, bool worked, int unknown, const char *what);
/* MADV_DONTNEED, which hugetlb has had only since Linux 5.18. */
void discard(struct memory *m, char *addr, size_t len);
/* A userfaultfd, or -1 on a kernel that gives an ordinary user none. */
int open_userfaultfd(struct memory *m);

#endif
