// SPDX-License-Identifier: GPL-2.0-only
/* The first Level Zero GPU. */
#include <pthread.h>

#include "api/level_zero.h"
#include "core/util.h"
#include "gpu.h"

static const struct ze_flags_desc host_desc = { .stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC };
static const struct ze_device_desc plain = { .stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC };

/* A command list is for one thread at a time. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static void *context, *device, *list;

static const char *start(void)
{
	const struct ze_context_desc context_desc = { .stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC };
	const struct ze_queue_desc queue_desc = {
		.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
		.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS,
	};
	void *drivers[8];
	uint32_t count = 0;

	if (call(zeInit, ZE_INIT_FLAG_GPU_ONLY) || call(zeDriverGet, &count, NULL))
		return "the driver finds no GPU";
	count = min_size(count, ARRAY_SIZE(drivers));
	must_call(zeDriverGet, &count, drivers);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t one = 1;

		if (call(zeDeviceGet, drivers[i], &one, &device) || !one)
			continue;
		must_call(zeContextCreate, drivers[i], &context_desc, &context);
		must_call(zeCommandListCreateImmediate, context, device, &queue_desc, &list);
		return NULL;
	}
	return "the driver finds no GPU";
}

/* Small allocations are not marked for export, so that the driver may cut them from a pool. */
static char *alloc(size_t len)
{
	const struct ze_flags_desc export = {
		.stype = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC,
		.flags = ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF,
	};
	struct ze_device_desc desc = plain;
	void *addr;

	if (len >= MIB)
		desc.next = &export;
	must_call(zeMemAllocDevice, context, &desc, len, 0, device, &addr);
	return addr;
}

static void release(char *addr)
{
	must_call(zeMemFree, context, addr);
}

static void copy(void *to, const void *from, size_t len)
{
	pthread_mutex_lock(&list_lock);
	must_call(zeCommandListAppendMemoryCopy, list, to, from, len, NULL, 0, NULL);
	pthread_mutex_unlock(&list_lock);
}

static char *alloc_pinned(size_t len)
{
	void *addr;

	must_call(zeMemAllocHost, context, &host_desc, len, 0, &addr);
	return addr;
}

static char *alloc_managed(size_t len)
{
	void *addr;

	must_call(zeMemAllocShared, context, &plain, &host_desc, len, 0, device, &addr);
	return addr;
}

const struct gpu ze_gpu = {
	.name = "ze",
	.soname = "libze_loader.so.1",
	.query_call = "zeMemGetAllocProperties",
	.export_call = "zeMemGetAllocProperties",
	.unknown_error = ZE_RESULT_ERROR_DEVICE_LOST,
	.start = start,
	.alloc = alloc,
	.free = release,
	.copy = copy,
	.alloc_pinned = alloc_pinned,
	.alloc_managed = alloc_managed,
};
