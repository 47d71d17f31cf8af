/* SPDX-License-Identifier: MIT */
/* Counts the library's barriers. Link the test with --wrap=usrc_fence_threads. */
#ifndef TEST_BARRIER_CALLS_H
#define TEST_BARRIER_CALLS_H

#include <stdbool.h>

static __thread long barriers;

bool __real_usrc_fence_threads(void);

bool __wrap_usrc_fence_threads(void)
{
	barriers++;
	return __real_usrc_fence_threads();
}

#endif
