// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fake_gpu.h"

static int overlaps(const struct usrcache_allocation *allocation, const void *addr, size_t len)
{
	return (uintptr_t)addr < (uintptr_t)allocation->addr + allocation->len &&
	       (uintptr_t)allocation->addr < (uintptr_t)addr + len;
}

static int answer(struct fake_gpu *gpu, enum gpu_call call, const void *addr,
		  struct usrcache_allocation *allocation)
{
	int err = -ENOENT;

	pthread_mutex_lock(&gpu->lock);
	gpu->calls[call]++;
	for (size_t i = 0; i < gpu->count && err; i++) {
		if (overlaps(&gpu->allocations[i], addr, 1)) {
			*allocation = gpu->allocations[i];
			err = 0;
		}
	}
	pthread_mutex_unlock(&gpu->lock);
	if (gpu->on_call)
		gpu->on_call(gpu, call);
	return gpu->errors[call] ?: err;
}

static int gpu_query(void *gpu, const void *addr, struct usrcache_allocation *allocation)
{
	if (allocation->size != sizeof(*allocation) || allocation->flags)
		abort();
	__atomic_store_n(&((struct fake_gpu *)gpu)->on_free, allocation->on_free, __ATOMIC_RELAXED);
	return answer(gpu, GPU_QUERY, addr, allocation);
}

static int gpu_identify(void *gpu, const void *addr, uint64_t *id)
{
	struct usrcache_allocation allocation = {};
	int err = answer(gpu, GPU_IDENTIFY, addr, &allocation);

	*id = allocation.id;
	return err;
}

static int gpu_prepare(void *ctx, const struct usrcache_allocation *allocation)
{
	struct usrcache_allocation now;
	struct fake_gpu *gpu = ctx;

	answer(gpu, GPU_PREPARE, allocation->addr, &now);
	return gpu->errors[GPU_PREPARE];
}

void gpu_init(struct fake_gpu *gpu, struct usrcache_attr *attr)
{
	memset(gpu, 0, sizeof(*gpu));
	pthread_mutex_init(&gpu->lock, NULL);
	gpu->provider = (struct usrcache_provider) {
		.size = sizeof(gpu->provider),
		.name = "fake-gpu",
		.ctx = gpu,
		.query = gpu_query,
		.identify = gpu_identify,
		.prepare = gpu_prepare,
	};
	gpu->list[0] = &gpu->provider;
	attr->providers = gpu->list;
	attr->nr_providers = 1;
}

static void free_locked(struct fake_gpu *gpu, void *addr, size_t len)
{
	usrcache_on_free_t on_free = __atomic_load_n(&gpu->on_free, __ATOMIC_RELAXED);

	for (size_t i = gpu->count; i--;) {
		struct usrcache_allocation *allocation = &gpu->allocations[i];

		if (!overlaps(allocation, addr, len))
			continue;
		/* As in a real driver, a call of the provider from here would never return. */
		if (allocation->calls_on_free && on_free)
			on_free(allocation->addr, allocation->len);
		*allocation = gpu->allocations[--gpu->count];
	}
}

uint64_t gpu_alloc(struct fake_gpu *gpu, void *addr, size_t len, uint64_t flags)
{
	uint64_t id;

	pthread_mutex_lock(&gpu->lock);
	free_locked(gpu, addr, len);
	if (gpu->count == GPU_ALLOCATIONS)
		abort();
	/* From 0, which is as good an identity as any. */
	id = gpu->last_id++;
	gpu->allocations[gpu->count++] = (struct usrcache_allocation) {
		sizeof(struct usrcache_allocation), addr, len, id, flags,
		gpu->device, gpu->device_bytes, gpu->window_bytes, NULL, gpu->calls_on_free
	};
	pthread_mutex_unlock(&gpu->lock);
	return id;
}

void gpu_free(struct fake_gpu *gpu, void *addr, size_t len)
{
	pthread_mutex_lock(&gpu->lock);
	free_locked(gpu, addr, len);
	pthread_mutex_unlock(&gpu->lock);
}
