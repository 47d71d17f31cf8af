// SPDX-License-Identifier: MIT
#include "alloc.h"

static long countdown, outstanding;

void alloc_fail_nth(long nth)
{
	WRITE_ONCE(countdown, nth);
}

int alloc_failed(void)
{
	return READ_ONCE(countdown) <= 0;
}

long alloc_outstanding(void)
{
	return READ_ONCE(outstanding);
}

void *__wrap_usrc_pages_alloc(size_t size, enum usrc_fork in_child)
{
	void *pages;

	if (!__atomic_sub_fetch(&countdown, 1, __ATOMIC_RELAXED))
		return NULL;
	pages = __real_usrc_pages_alloc(size, in_child);
	if (pages)
		__atomic_fetch_add(&outstanding, size, __ATOMIC_RELAXED);
	return pages;
}

void __wrap_usrc_pages_free(void *pages, size_t size)
{
	if (pages)
		__atomic_fetch_sub(&outstanding, size, __ATOMIC_RELAXED);
	__real_usrc_pages_free(pages, size);
}
