/* SPDX-License-Identifier: MIT */
/*
 * Allocates zeroed pages with direct system calls. These functions are safe under our
 * locks and after a raw fork. malloc() and libc's mmap() are not, since the program may
 * have hooked them with code that calls usrcache_invalidate().
 */
#ifndef USRC_PAGES_H
#define USRC_PAGES_H

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/util.h"

/*
 * Makes a system call without going through libc's wrapper. There are two exceptions:
 * the sanitizers must see addresses being reused, and 32-bit mmap is a different call.
 */
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__) || !defined(__LP64__)
#define unhooked(call, ...) ((long)call(__VA_ARGS__))
#else
#define unhooked(call, ...) syscall(SYS_##call, __VA_ARGS__)
#endif

/* What a forked child finds at the address. For zeroes, see watch/fork.h. */
enum usrc_fork {
	USRC_FORK_COPY,
	USRC_FORK_UNMAPPED,
};

__hidden size_t usrc_page_size(void);
__hidden void *usrc_pages_alloc(size_t size, enum usrc_fork in_child);
__hidden void usrc_pages_free(void *pages, size_t size);

/* For a large mapping of which little may be used. Call it before touching the pages. */
__hidden void usrc_pages_forbid_huge(void *pages, size_t size);

/* Gives the memory back but keeps it readable, as zeroes or as it was. */
__hidden void usrc_pages_discard(void *pages, size_t size);

#endif
