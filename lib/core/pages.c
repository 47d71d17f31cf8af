// SPDX-License-Identifier: MIT
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/pages.h"

/* The sanitizers must see addresses being reused, and 32-bit mmap is another call. */
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__) || !defined(__LP64__)
#define unhooked(call, ...) ((long)call(__VA_ARGS__))
#else
#define unhooked(call, ...) syscall(SYS_##call, __VA_ARGS__)
#endif

size_t usrc_page_size(void)
{
	return getpagesize();
}

bool usrc_pages_zero_in_child(void *pages, size_t size)
{
	return !unhooked(madvise, pages, size, MADV_WIPEONFORK);
}

void *usrc_pages_alloc(size_t size, enum usrc_fork in_child)
{
	void *pages = (void *)unhooked(mmap, NULL, size, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

	if (pages == MAP_FAILED)
		return NULL;
	if ((in_child == USRC_FORK_ZERO && !usrc_pages_zero_in_child(pages, size)) ||
	    (in_child == USRC_FORK_UNMAPPED && unhooked(madvise, pages, size, MADV_DONTFORK))) {
		usrc_pages_free(pages, size);
		return NULL;
	}
	return pages;
}

void usrc_pages_free(void *pages, size_t size)
{
	if (pages)
		(void)unhooked(munmap, pages, size);
}

void usrc_pages_discard(void *pages, size_t size)
{
	(void)unhooked(madvise, pages, size, MADV_DONTNEED);
}
