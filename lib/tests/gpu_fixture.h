/* SPDX-License-Identifier: MIT */
/* The cache of fixture.h, to which a test gives a stand-in provider with WITH_GPU(). */
#ifndef TEST_GPU_FIXTURE_H
#define TEST_GPU_FIXTURE_H

#include "fake_gpu.h"
#include "fixture.h"

/* Each test is a process of its own. */
static struct fake_gpu gpu;

#define REMAKE_GPU() do {		\
	REMAKE();			\
	gpu.cache = self->cache;	\
} while (0)

#define WITH_GPU() do {			\
	gpu_init(&gpu, &self->attr);	\
	REMAKE_GPU();			\
} while (0)

/* In pages. */
#define MIB ((1UL << 20) / PAGE)
#define GIB (1024 * MIB)

/* Its provider tells of frees, and its cache may deregister in them, unless the test undoes that. */
#define WITH_LARGE_GPU() do {				\
	self->attr.flags |= USRCACHE_DEREG_IN_FREE;	\
	WITH_GPU();					\
	gpu.calls_on_free = 1;				\
	gpu.device_bytes = 80 * GIB * PAGE;		\
	gpu.window_bytes = 128 * GIB * PAGE;		\
} while (0)

#define ALLOC(first, pages) gpu_alloc(&gpu, AT(first), (pages) * PAGE, 0)
#define FREE(first, pages) gpu_free(&gpu, AT(first), (pages) * PAGE)

/* Checks the range of the newest registration. */
#define EXPECT_NEWEST(first, pages) do {				\
	EXPECT_EQ(AT(first), self->fake.newest->what.addr);		\
	EXPECT_EQ((pages) * PAGE, self->fake.newest->what.len);		\
} while (0)

static inline struct usrcache_request request_for(long first, size_t pages, unsigned int flags)
{
	return (struct usrcache_request) {
		.size = sizeof(struct usrcache_request),
		.addr = AT(first),
		.len = pages * PAGE,
		.flags = flags,
	};
}

#endif
