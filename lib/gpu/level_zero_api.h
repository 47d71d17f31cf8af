/* SPDX-License-Identifier: MIT */
/*
 * What we use of Level Zero's binary interface, as in ze_api.h. Its enums are ints here, and
 * its handles are void pointers.
 */
#ifndef USRC_GPU_LEVEL_ZERO_API_H
#define USRC_GPU_LEVEL_ZERO_API_H

#include <stddef.h>
#include <stdint.h>

enum {
	ZE_RESULT_SUCCESS = 0,
	ZE_RESULT_ERROR_UNINITIALIZED = 0x78000001,
};

enum {
	ZE_STRUCTURE_TYPE_CONTEXT_DESC = 0xd,
	ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES = 0x17,
	ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD = 0x1a,
};

enum {
	ZE_MEMORY_TYPE_UNKNOWN = 0,
	ZE_MEMORY_TYPE_HOST = 1,
	ZE_MEMORY_TYPE_DEVICE = 2,
	ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF = 2,
};

/* ze_context_desc_t */
struct ze_context_desc {
	int stype;
	const void *next;
	uint32_t flags;
};

/* ze_memory_allocation_properties_t */
struct ze_properties {
	int stype;
	void *next;
	int type;
	uint64_t id, page_size;
};

/* ze_external_memory_export_fd_t */
struct ze_export_fd {
	int stype;
	const void *next;
	uint32_t flags;
	int fd;
};

struct ze_calls {
	int (*zeDriverGet)(uint32_t *count, void **drivers);
	int (*zeContextCreate)(void *driver, const struct ze_context_desc *desc, void **context);
	int (*zeContextDestroy)(void *context);
	int (*zeMemGetAllocProperties)(void *context, const void *addr,
				       struct ze_properties *properties, void **device);
	int (*zeMemGetAddressRange)(void *context, const void *addr, void **base, size_t *len);
};

#endif
