/* SPDX-License-Identifier: GPL-2.0-only */
/* Allocating from CUDA's pools, and putting ranges together with its virtual memory calls. */
#ifndef GPU_CUDA_MAPPING_H
#define GPU_CUDA_MAPPING_H

#include <stdint.h>

#include "api/cuda.h"
#include "gpu.h"

static const struct cuda_properties shareable_pages = {
	.type = CU_MEM_ALLOCATION_TYPE_PINNED,
	.handle_types = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
	.location_type = CU_MEM_LOCATION_TYPE_DEVICE,
};

static inline void must_or_unsupported(int result, const char *what)
{
	if (result == CUDA_ERROR_NOT_SUPPORTED)
		skip("the GPU has no %s", what);
	must_equal(0, result);
}

static inline char *pool_alloc(size_t len, void *stream)
{
	unsigned long long addr;

	must_or_unsupported(call(cuMemAllocAsync, &addr, len, stream), "memory pools");
	return (char *)(uintptr_t)addr;
}

static inline size_t granule(void)
{
	size_t size;

	must_or_unsupported(call(cuMemGetAllocationGranularity, &size, &shareable_pages,
				 CU_MEM_ALLOC_GRANULARITY_MINIMUM), "virtual memory calls");
	return size;
}

static inline char *reserve(size_t len)
{
	unsigned long long addr;

	must_call(cuMemAddressReserve, &addr, len, 0, 0, 0);
	return (char *)(uintptr_t)addr;
}

/* Not every GPU can make its pages fit for an adapter. */
static inline unsigned long long create_pages(size_t len)
{
	struct cuda_properties for_rdma = shareable_pages;
	unsigned long long handle;

	for_rdma.rdma_capable = 1;
	if (call(cuMemCreate, &handle, len, &for_rdma, 0))
		must_or_unsupported(call(cuMemCreate, &handle, len, &shareable_pages, 0),
				    "shareable handles");
	return handle;
}

static inline void map(char *addr, size_t len, unsigned long long handle)
{
	const struct cuda_access access = {
		.location_type = CU_MEM_LOCATION_TYPE_DEVICE,
		.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
	};

	must_call(cuMemMap, (uintptr_t)addr, len, 0, handle, 0);
	must_call(cuMemSetAccess, (uintptr_t)addr, len, &access, 1);
}

static inline void map_new_pages(char *addr, size_t len)
{
	unsigned long long handle = create_pages(len);

	map(addr, len, handle);
	must_call(cuMemRelease, handle);
}

static inline void unmap(char *addr, size_t len)
{
	must_call(cuMemUnmap, (uintptr_t)addr, len);
}

#endif
