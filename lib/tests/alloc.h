/* SPDX-License-Identifier: MIT */
/* The linker sends the library's page allocations through here. */
#ifndef TEST_ALLOC_H
#define TEST_ALLOC_H

/* Makes the nth allocation from now fail, counting from 1; 0 is none. */
void alloc_fail_nth(long nth);
/* Has that one come yet? */
int alloc_failed(void);
/* Bytes allocated and not freed. Per-thread records are never freed. */
long alloc_outstanding(void);

#endif
