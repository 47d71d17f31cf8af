// SPDX-License-Identifier: MIT
#include "core/pages.h"

#define HUGE_PAGE_THRESHOLD (8 << 20)

size_t usrc_page_size(void)
{
	return getpagesize();
}

void *usrc_pages_alloc(size_t size, enum usrc_fork in_child)
{
	void *pages = (void *)unhooked(mmap, NULL, size, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

	if (pages == MAP_FAILED)
		return NULL;
	if (in_child == USRC_FORK_UNMAPPED && unhooked(madvise, pages, size, MADV_DONTFORK)) {
		usrc_pages_free(pages, size);
		return NULL;
	}
	/* Ask for huge pages: random lookups in a table this large would each miss the TLB. */
	if (size >= HUGE_PAGE_THRESHOLD)
		(void)unhooked(madvise, pages, size, MADV_HUGEPAGE);
	return pages;
}

void usrc_pages_free(void *pages, size_t size)
{
	if (pages)
		(void)unhooked(munmap, pages, size);
}

void usrc_pages_forbid_huge(void *pages, size_t size)
{
	(void)unhooked(madvise, pages, size, MADV_NOHUGEPAGE);
}

void usrc_pages_discard(void *pages, size_t size)
{
	(void)unhooked(madvise, pages, size, MADV_DONTNEED);
}
