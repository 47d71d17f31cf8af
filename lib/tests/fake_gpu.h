/* SPDX-License-Identifier: MIT */
/* A provider that keeps a table of allocations. It never touches the memory. */
#ifndef TEST_FAKE_GPU_H
#define TEST_FAKE_GPU_H

#include <pthread.h>
#include <usrcache/memory.h>

#define GPU_ALLOCATIONS 16400

enum gpu_call {
	GPU_QUERY,
	GPU_IDENTIFY,
	GPU_PREPARE,
	GPU_CALLS,
};

struct fake_gpu {
	struct usrcache_provider provider;
	const struct usrcache_provider *list[2];	/* for a cache's attributes */

	pthread_mutex_t lock;
	struct usrcache_allocation allocations[GPU_ALLOCATIONS];
	size_t count;
	uint64_t last_id;
	long calls[GPU_CALLS];
	usrcache_on_free_t on_free;	/* atomic; what the last query gave */

	/* The test sets these. The hook runs after the answer has been found, and with no lock. */
	int errors[GPU_CALLS];
	uint64_t device, device_bytes, window_bytes, calls_on_free;	/* for the allocations that follow */
	void (*on_call)(struct fake_gpu *gpu, enum gpu_call call);
	struct usrcache *cache;
	void *arg;
};

/* Resets @gpu, and adds it to @attr as its only provider. */
void gpu_init(struct fake_gpu *gpu, struct usrcache_attr *attr);

/* Frees whatever is in the way, and returns the new identity. */
uint64_t gpu_alloc(struct fake_gpu *gpu, void *addr, size_t len, uint64_t flags);
/* Frees every allocation that overlaps the range. */
void gpu_free(struct fake_gpu *gpu, void *addr, size_t len);

#endif
