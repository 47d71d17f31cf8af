// SPDX-License-Identifier: GPL-2.0-only
/* The stand-in libcuda.so.1: what it says of an address, following cuda.h. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/util.h"
#include "cuda.h"

static bool has_context(const struct region *region)
{
	return region->kind != POOL && region->kind != GRAPH && region->kind != MAPPING;
}

static int get_attribute(const struct region *region, int attribute, void *value)
{
	const struct region *range = find_reservation(region->base) ?: region;
	const struct region *mapping = region->kind == POOL ? range : region;
	bool host = region->kind == PINNED || region->kind == REGISTERED;
	bool known = region->kind != UNUSED;

	switch (attribute) {
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		*(void **)value = known && has_context(region) ? &primary : NULL;
		return 0;
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		*(unsigned int *)value = host ? CU_MEMORYTYPE_HOST : known * CU_MEMORYTYPE_DEVICE;
		return 0;
	case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
		*(bool *)value = region->sync_memops;
		return 0;
	case CU_POINTER_ATTRIBUTE_BUFFER_ID:
		*(unsigned long long *)value = region->id;
		return 0;
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
		*(bool *)value = region->kind == MANAGED;
		return 0;
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*(int *)value = known ? 0 : -2;
		return 0;
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		*(unsigned long long *)value = (uintptr_t)range->base;
		return 0;
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		*(size_t *)value = range->len;
		return 0;
	case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
		*(void **)value = region->kind == POOL ? slab : NULL;
		return 0;
	case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
		*(unsigned long long *)value = (uintptr_t)(region->in_slab ? slab : mapping->base);
		return standin.no_mappings ? CUDA_ERROR_INVALID_VALUE : 0;
	case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
		*(size_t *)value = region->in_slab ? GRANULE : mapping->len;
		return standin.no_mappings ? CUDA_ERROR_INVALID_VALUE : 0;
	default:
		return CUDA_ERROR_INVALID_VALUE;
	}
}

int cuPointerGetAttribute(void *value, int attribute, unsigned long long addr)
{
	LOCKED_CALL(injected);
	struct region *region = find(to_pointer(addr));
	int error = needs_driver(injected);

	if (error)
		return error;
	return region ? get_attribute(region, attribute, value) : CUDA_ERROR_INVALID_VALUE;
}

int cuPointerGetAttributes(unsigned int count, int *attributes, void **values,
			   unsigned long long addr)
{
	LOCKED_CALL(injected);
	static const struct region nothing;
	int error = needs_driver(injected);

	for (unsigned int i = 0; i < count && !error; i++)
		error = get_attribute(find(to_pointer(addr)) ?: &nothing, attributes[i], values[i]);
	return error;
}

/* The real driver refuses it for a mapping (UCX's issue 9895). */
int cuPointerSetAttribute(const void *value, int attribute, unsigned long long addr)
{
	LOCKED_CALL(injected);
	struct region *region = find(to_pointer(addr));
	int error = needs_driver(injected);

	if (error)
		return error;
	if (!region || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		return CUDA_ERROR_INVALID_VALUE;
	if (region->kind == MAPPING)
		return CUDA_ERROR_NOT_SUPPORTED;
	region->sync_memops = *(const unsigned int *)value;
	return 0;
}

int cuMemGetAddressRange_v2(unsigned long long *base, size_t *len, unsigned long long addr)
{
	LOCKED_CALL(injected);
	struct region *region = find(to_pointer(addr));
	int error = needs_context(injected);

	if (error)
		return error;
	if (!region)
		return CUDA_ERROR_NOT_FOUND;
	if (standin.wide_bounds)
		region = find_reservation(region->base) ?: region;
	*base = (uintptr_t)region->base;
	*len = region->len;
	return 0;
}

/* The "dma-buf" is a copy of the pages, which is enough to judge its offset and length. */
int cuMemGetHandleForAddressRange(void *handle, unsigned long long addr, size_t len, int type,
				  unsigned long long flags)
{
	LOCKED_CALL(injected);
	size_t page = sysconf(_SC_PAGESIZE);
	char *bytes;
	int fd;
	int error = needs_context(injected);

	if (error)
		return error;
	if ((addr | len) % page || !len || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags)
		return CUDA_ERROR_INVALID_VALUE;

	fd = new_pages(len);
	bytes = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (bytes == MAP_FAILED)
		abort();
	for (size_t done = 0; done < len; done++) {
		struct region *region = find(to_pointer(addr + done));
		size_t piece;

		if (!region)
			continue;
		piece = min_size(len - done, region->base + region->len - to_pointer(addr + done));
		copy(bytes + done, to_pointer(addr + done), piece);
		done += piece - 1;
	}
	munmap(bytes, len);
	*(int *)handle = fd;
	return 0;
}
