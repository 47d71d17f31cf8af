// SPDX-License-Identifier: GPL-2.0-only
/* The stand-in libcuda.so.1: the ways to allocate, import and free. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda.h"

/* What is in a struct cuda_ipc_handle. */
struct exported {
	pid_t pid;
	int fd;
	size_t len;
};

/* A graph is its one allocation. It keeps its address and its ID, and each launch has new pages. */
static struct region *captured;
static bool capturing;

int cuMemcpy(unsigned long long to, unsigned long long from, size_t len)
{
	LOCKED_CALL(injected);
	int error = needs_context(injected);

	if (error)
		return error;
	copy(to_pointer(to), to_pointer(from), len);
	return 0;
}

int cuMemAlloc_v2(unsigned long long *addr, size_t len)
{
	LOCKED_CALL(injected);
	int error = needs_context(injected);

	if (error)
		return error;
	*addr = (uintptr_t)allocate(DEVICE, len, true)->base;
	return 0;
}

int cuMemAllocManaged(unsigned long long *addr, size_t len, unsigned int flags)
{
	LOCKED_CALL(injected);
	int error = needs_context(injected);

	if (error)
		return error;
	*addr = (uintptr_t)allocate(MANAGED, len, false)->base;
	return 0;
}

int cuMemAllocHost_v2(void **addr, size_t len)
{
	LOCKED_CALL(injected);
	int error = needs_context(injected);

	if (error)
		return error;
	*addr = allocate(PINNED, len, false)->base;
	return 0;
}

int cuMemHostRegister_v2(void *addr, size_t len, unsigned int flags)
{
	LOCKED_CALL(injected);
	int error = needs_context(injected);

	if (error)
		return error;
	add_region(REGISTERED, addr, len);
	return 0;
}

/* The slab goes back with its last allocation. UVM_FREE has no length, as from release 590 on. */
static void free_region(struct region *region)
{
	struct region *mapping;

	if (!region)
		abort();
	mapping = find_reservation(region->base) ?: region;
	release(region);
	mapping->kind = UNUSED;
	if (!region->in_slab)
		ask_uvm(UVM_FREE, mapping->base, 0);
	else if (is_free(slab, GRANULE))
		ask_uvm(UVM_FREE, slab, 0);
}

int cuMemFree_v2(unsigned long long addr)
{
	LOCKED_CALL(injected);
	int error = needs_context(injected);

	if (error)
		return error;
	free_region(find(to_pointer(addr)));
	return 0;
}

/* It lies some way into a larger mapping, for which a reservation stands. */
static struct region *allocate_from_pool(size_t len)
{
	struct region *mapping = allocate(RESERVATION, 2 * GRANULE + len, false);
	struct region *region = add_region(POOL, mapping->base + 2 * GRANULE, len);

	map_pages(region, new_pages(len));
	return region;
}

int cuMemAllocAsync(unsigned long long *addr, size_t len, void *stream)
{
	LOCKED_CALL(injected);
	struct region *region;
	int error = needs_context(injected);

	if (error)
		return error;
	region = capturing ? allocate(GRAPH, len, false) : allocate_from_pool(len);
	if (capturing)
		captured = region;
	*addr = (uintptr_t)region->base;
	return 0;
}

int cuMemFreeAsync(unsigned long long addr, void *stream)
{
	LOCKED_CALL(injected);
	struct region *region = find(to_pointer(addr));
	int error = needs_context(injected);

	if (error)
		return error;
	if (region && region->kind == GRAPH)
		unmap_pages(region);
	else
		free_region(region);
	return 0;
}

int cuStreamCreate(void **stream, unsigned int flags)
{
	*stream = &capturing;
	return 0;
}

int cuStreamBeginCapture_v2(void *stream, int mode)
{
	capturing = true;
	return 0;
}

int cuStreamEndCapture(void *stream, void **graph)
{
	capturing = false;
	*graph = captured;
	return 0;
}

int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags)
{
	*executable = graph;
	return 0;
}

int cuGraphLaunch(void *executable, void *stream)
{
	LOCKED_CALL(injected);
	struct region *region = executable;
	int error = needs_context(injected);

	if (error)
		return error;
	map_pages(region, new_pages(region->len));
	return 0;
}

int cuDeviceGraphMemTrim(int device)
{
	return 0;
}

int cuMemGetAllocationGranularity(size_t *size, const struct cuda_properties *properties,
				  int option)
{
	*size = GRANULE;
	return 0;
}

int cuMemAddressReserve(unsigned long long *addr, size_t len, size_t alignment,
			unsigned long long hint, unsigned long long flags)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	*addr = (uintptr_t)allocate(RESERVATION, len, false)->base;
	return 0;
}

/* A handle is a descriptor of its pages, which stays open. */
int cuMemCreate(unsigned long long *handle, size_t len, const struct cuda_properties *properties,
		unsigned long long flags)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	*handle = new_pages(len);
	standin.references++;
	return 0;
}

int cuMemRetainAllocationHandle(unsigned long long *handle, void *addr)
{
	LOCKED_CALL(injected);
	struct region *region = find(addr);
	int error = needs_driver(injected);

	if (error)
		return error;
	if (!region || region->kind != MAPPING)
		return CUDA_ERROR_INVALID_VALUE;
	*handle = region->handle;
	standin.references++;
	return 0;
}

int cuMemRelease(unsigned long long handle)
{
	LOCKED_CALL(injected);

	standin.references--;
	return needs_driver(injected);
}

int cuMemMap(unsigned long long addr, size_t len, size_t offset, unsigned long long handle,
	     unsigned long long flags)
{
	LOCKED_CALL(injected);
	struct region *region;
	int error = needs_driver(injected);

	if (error)
		return error;
	if (!find_reservation(to_pointer(addr)) || find(to_pointer(addr)) || offset)
		return CUDA_ERROR_INVALID_VALUE;
	region = add_region(MAPPING, to_pointer(addr), len);
	region->handle = handle;
	map_pages(region, dup(handle));
	return 0;
}

int cuMemSetAccess(unsigned long long addr, size_t len, const struct cuda_access *access,
		   size_t count)
{
	return 0;
}

int cuMemUnmap(unsigned long long addr, size_t len)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	for (char *at = to_pointer(addr); at < to_pointer(addr + len); at += GRANULE)
		if (find(at))
			release(find(at));
	ask_uvm(UVM_UNMAP_EXTERNAL, to_pointer(addr), len);
	return 0;
}

int cuMemExportToShareableHandle(void *shareable, unsigned long long handle, int type,
				 unsigned long long flags)
{
	*(int *)shareable = dup(handle);
	return 0;
}

int cuMemImportFromShareableHandle(unsigned long long *handle, void *shareable, int type)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	*handle = dup((intptr_t)shareable);
	standin.references++;
	return 0;
}

int cuIpcGetMemHandle(struct cuda_ipc_handle *handle, unsigned long long addr)
{
	LOCKED_CALL(injected);
	struct region *region = find(to_pointer(addr));
	int error = needs_context(injected);

	if (error)
		return error;
	if (!region || region->kind != DEVICE || region->in_slab)
		return CUDA_ERROR_INVALID_VALUE;
	memcpy(handle, &(struct exported) { getpid(), region->fd, region->len },
	       sizeof(struct exported));
	return 0;
}

int cuIpcOpenMemHandle_v2(unsigned long long *addr, struct cuda_ipc_handle handle,
			  unsigned int flags)
{
	LOCKED_CALL(injected);
	struct exported exported;
	struct region *region;
	char path[64];
	int error = needs_context(injected);

	if (error)
		return error;
	memcpy(&exported, &handle, sizeof(exported));
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", exported.pid, exported.fd);
	region = allocate(DEVICE, exported.len, false);
	unmap_pages(region);
	map_pages(region, open(path, O_RDWR));
	*addr = (uintptr_t)region->base;
	return 0;
}

int cuIpcCloseMemHandle(unsigned long long addr)
{
	return cuMemFree_v2(addr);
}
