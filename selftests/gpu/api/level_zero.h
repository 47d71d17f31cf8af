/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The Level Zero calls that the tests make and the stand-in has, beyond the provider's. From
 * ze_api.h.
 */
#ifndef TEST_API_LEVEL_ZERO_H
#define TEST_API_LEVEL_ZERO_H

#include "gpu/level_zero_api.h"

enum {
	ZE_RESULT_ERROR_DEVICE_LOST = 0x70000001,
	ZE_RESULT_ERROR_INVALID_ARGUMENT = 0x78000004,
	ZE_INIT_FLAG_GPU_ONLY = 1,
	ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC = 0xe,
	ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC = 0x15,
	ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC = 0x16,
	ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC = 0x18,
	ZE_MEMORY_TYPE_SHARED = 3,
	ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS = 1,
};

/* ze_host_mem_alloc_desc_t, and ze_external_memory_export_desc_t */
struct ze_flags_desc {
	int stype;
	const void *next;
	uint32_t flags;
};

/* ze_device_mem_alloc_desc_t */
struct ze_device_desc {
	int stype;
	const void *next;
	uint32_t flags, ordinal;
};

/* ze_command_queue_desc_t */
struct ze_queue_desc {
	int stype;
	const void *next;
	uint32_t ordinal, index, flags;
	int mode, priority;
};

/* The type that the provider gives a call. */
#define ZE_CALL(name) __typeof__(*((struct ze_calls *)0)->name)

ZE_CALL(zeDriverGet) zeDriverGet;
ZE_CALL(zeContextCreate) zeContextCreate;
ZE_CALL(zeContextDestroy) zeContextDestroy;
ZE_CALL(zeMemGetAllocProperties) zeMemGetAllocProperties;
ZE_CALL(zeMemGetAddressRange) zeMemGetAddressRange;

int zeInit(uint32_t flags);
int zeDeviceGet(void *driver, uint32_t *count, void **devices);
int zeMemAllocDevice(void *context, const struct ze_device_desc *desc, size_t len,
		     size_t alignment, void *device, void **addr);
int zeMemAllocShared(void *context, const struct ze_device_desc *device_desc,
		     const struct ze_flags_desc *host_desc, size_t len, size_t alignment,
		     void *device, void **addr);
int zeMemAllocHost(void *context, const struct ze_flags_desc *desc, size_t len, size_t alignment,
		   void **addr);
int zeMemFree(void *context, void *addr);
int zeCommandListCreateImmediate(void *context, void *device, const struct ze_queue_desc *desc,
				 void **list);
int zeCommandListAppendMemoryCopy(void *list, void *to, const void *from, size_t len,
				  void *signal, uint32_t count, void **events);

#endif
