/* SPDX-License-Identifier: MIT */
/* The linker sends the library's page allocations through here. */
#ifndef TEST_ALLOC_H
#define TEST_ALLOC_H

#include "core/pages.h"

void *__real_usrc_pages_alloc(size_t size, enum usrc_fork in_child);
void __real_usrc_pages_free(void *pages, size_t size);

/* Makes the nth allocation from now fail, counting from 1; 0 is none. */
void alloc_fail_nth(long nth);
/* Has that one come yet? */
int alloc_failed(void);
/* Bytes allocated and not freed. Per-thread records are never freed. */
long alloc_outstanding(void);

#endif
