// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stand-in libze_loader.so.1. It has two drivers, and only the second has a device. As in
 * Intel's, small allocations all report their slab's id and export the whole slab, and an
 * exported descriptor stays the driver's.
 */
#include "core/util.h"
#include "gpu/api/level_zero.h"
#include "memory.h"

#define SLAB_ID 0xffffffff
#define PAGE (64 << 10)

/* A driver's handle, which serves for its contexts and its device too, points into this. */
static char drivers[2];

static int needs_driver(int injected)
{
	return injected ?: standin.initialized && !shut_down ? 0 : ZE_RESULT_ERROR_UNINITIALIZED;
}

int zeInit(uint32_t flags)
{
	LOCKED_CALL(injected);

	start();
	return injected;
}

int zeDriverGet(uint32_t *count, void **handles)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	for (size_t i = 0; i < min_size(*count, sizeof(drivers)); i++)
		handles[i] = &drivers[i];
	if (!*count || *count > sizeof(drivers))
		*count = sizeof(drivers);
	return 0;
}

int zeDeviceGet(void *driver, uint32_t *count, void **devices)
{
	if (*count && driver == &drivers[1])
		*devices = driver;
	*count = driver == &drivers[1];
	return 0;
}

int zeContextCreate(void *driver, const struct ze_context_desc *desc, void **context)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	if (desc->stype != ZE_STRUCTURE_TYPE_CONTEXT_DESC)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	*context = driver;
	standin.references++;
	return 0;
}

int zeContextDestroy(void *context)
{
	LOCKED_CALL(injected);

	standin.references--;
	return needs_driver(injected);
}

int zeMemAllocDevice(void *context, const struct ze_device_desc *desc, size_t len,
		     size_t alignment, void *device, void **addr)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	*addr = allocate(DEVICE, len, !desc->next)->base;
	return 0;
}

int zeMemAllocShared(void *context, const struct ze_device_desc *device_desc,
		     const struct ze_flags_desc *host_desc, size_t len, size_t alignment,
		     void *device, void **addr)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	*addr = allocate(MANAGED, len, false)->base;
	return 0;
}

int zeMemAllocHost(void *context, const struct ze_flags_desc *desc, size_t len, size_t alignment,
		   void **addr)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	*addr = allocate(PINNED, len, false)->base;
	return 0;
}

int zeMemFree(void *context, void *addr)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	release(find(addr));
	return 0;
}

int zeCommandListCreateImmediate(void *context, void *device, const struct ze_queue_desc *desc,
				 void **list)
{
	*list = device;
	return 0;
}

int zeCommandListAppendMemoryCopy(void *list, void *to, const void *from, size_t len,
				  void *signal, uint32_t count, void **events)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	copy(to, from, len);
	return 0;
}

int zeMemGetAllocProperties(void *context, const void *addr, struct ze_properties *properties,
			    void **device)
{
	LOCKED_CALL(injected);
	bool in_slab = (uintptr_t)addr - (uintptr_t)slab < GRANULE;
	struct ze_export_fd *export = properties->next;
	struct region *region = find(addr);
	int error = needs_driver(injected);

	if (error)
		return error;
	if (!addr || properties->stype != ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	properties->type = ZE_MEMORY_TYPE_UNKNOWN;
	if (context != &drivers[1] || (!region && !in_slab))
		return 0;

	if (in_slab || region->kind == DEVICE)
		properties->type = ZE_MEMORY_TYPE_DEVICE;
	else
		properties->type = region->kind == PINNED ? ZE_MEMORY_TYPE_HOST :
							    ZE_MEMORY_TYPE_SHARED;
	properties->id = in_slab ? SLAB_ID : region->id;
	/* The slab is one large page, so its length alone does not show that it is shared. */
	properties->page_size = in_slab ? GRANULE : PAGE;
	if (!export)
		return 0;
	if (export->stype != ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD ||
	    export->flags != ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF || !region || region->fd < 0)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	export->fd = region->fd;
	return 0;
}

int zeMemGetAddressRange(void *context, const void *addr, void **base, size_t *len)
{
	LOCKED_CALL(injected);
	struct region *region = find(addr);
	int error = needs_driver(injected);

	if (error)
		return error;
	if (context != &drivers[1] || !region)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	*base = region->base;
	*len = region->len;
	return 0;
}
