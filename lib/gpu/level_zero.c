// SPDX-License-Identifier: MIT
/*
 * The Level Zero provider. It recognizes device and shared memory and exports the former, but
 * lets none be cached, because no identity is promised not to come back.
 *
 * ze_api.h calls an allocation's id just its "identifier". libfabric caches by it. In Intel's
 * compute-runtime it is a 32-bit counter (unified_memory_manager.h), and small allocations are
 * cut from a pool and all report the pool's id (getMemAllocProperties() in context.cpp).
 */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "gpu/driver.h"
#include "gpu/level_zero_api.h"
#include "gpu/vendors.h"

/* The loader has one driver for each family of devices in the machine. */
#define MAX_DRIVERS 16

static struct ze_calls ze;

static const struct driver_call table[] = {
	REQUIRED_CALL(struct ze_calls, zeDriverGet),
	REQUIRED_CALL(struct ze_calls, zeContextCreate),
	REQUIRED_CALL(struct ze_calls, zeContextDestroy),
	REQUIRED_CALL(struct ze_calls, zeMemGetAllocProperties),
	REQUIRED_CALL(struct ze_calls, zeMemGetAddressRange),
};

static struct driver loader = {
	.title = "Level Zero",
	.soname = "libze_loader.so.1",
	.table = table,
	.count = ARRAY_SIZE(table),
	.calls = &ze,
};

/* Our context in each driver that has been seen. Under the loader's process lock. */
static struct {
	void *driver, *context;
} contexts[MAX_DRIVERS];

/* Returns the driver's context. If it has none, @fresh becomes that, unless there is no room. */
static void *find_or_add_context(void *driver, void *fresh)
{
	struct driver_process *process = driver_process(&loader);
	void *context = NULL;

	pthread_mutex_lock(&process->lock);
	for (size_t i = 0; i < MAX_DRIVERS && !context; i++) {
		if (!contexts[i].context && fresh) {
			contexts[i].driver = driver;
			contexts[i].context = fresh;
		}
		if (contexts[i].driver == driver)
			context = contexts[i].context;
	}
	pthread_mutex_unlock(&process->lock);
	return context;
}

/*
 * Every query needs a context, and we cannot know the program's. ze_api.h lets a driver deny
 * all knowledge of another context's memory, but Intel's looks through all that it has, and
 * libfabric and UCX also ask in a context of their own.
 */
static void *context_of(void *driver)
{
	const struct ze_context_desc desc = { .stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC };
	void *fresh, *context = find_or_add_context(driver, NULL);

	if (context || ze.zeContextCreate(driver, &desc, &fresh))
		return context;
	context = find_or_add_context(driver, fresh);
	if (context != fresh)
		ze.zeContextDestroy(fresh);
	return context;
}

/* An allocation of device or shared memory, and the context that knows it. */
struct found {
	void *context, *base;
	size_t len;
	struct ze_properties properties;
};

static int get_properties(void *context, const void *addr, struct ze_properties *properties,
			  void *extension)
{
	*properties = (struct ze_properties) {
		.stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES,
		.next = extension,
	};
	return ze.zeMemGetAllocProperties(context, addr, properties, NULL) ? -EIO : 0;
}

static int ask_driver(void *driver, const void *addr, struct found *found)
{
	found->context = context_of(driver);
	if (!found->context || get_properties(found->context, addr, &found->properties, NULL))
		return -EIO;
	if (found->properties.type == ZE_MEMORY_TYPE_UNKNOWN ||
	    found->properties.type == ZE_MEMORY_TYPE_HOST)
		return -ENOENT;
	if (ze.zeMemGetAddressRange(found->context, addr, &found->base, &found->len) ||
	    (uintptr_t)addr - (uintptr_t)found->base >= found->len)
		return -EIO;
	return 0;
}

/* Gives -ENOENT only if every driver says that the address is neither device nor shared memory. */
static int find(const void *addr, struct found *found)
{
	void *drivers[MAX_DRIVERS];
	uint32_t count = 0;
	int result, err = -ENOENT;

	if (driver_is_inherited(&loader))
		return -ESHUTDOWN;
	if (!addr)
		return -ENOENT;
	/* Ask each time, because the program can initialize more drivers later. */
	result = ze.zeDriverGet(&count, NULL);
	/* The loader says this before zeInit(), and again while it is unloaded (ze_libapi.cpp). */
	if (result == ZE_RESULT_ERROR_UNINITIALIZED)
		return READ_ONCE(loader.was_running) ? -ESHUTDOWN : -ENOENT;
	if (result || count > MAX_DRIVERS || (count && ze.zeDriverGet(&count, drivers)))
		return -EIO;
	usrc_driver_seen_running(&loader);

	for (uint32_t i = 0; i < count && err; i++) {
		result = ask_driver(drivers[i], addr, found);
		if (result != -ENOENT)
			err = result;
	}
	return err;
}

static int ze_query(void *ctx, const void *addr, struct usrcache_allocation *allocation)
{
	struct found found;
	int err = find(addr, &found);

	(void)ctx;
	if (err)
		return err;
	allocation->addr = found.base;
	allocation->len = found.len;
	allocation->flags = USRCACHE_ALLOCATION_NO_CACHE;
	return 0;
}

/*
 * The driver gives a descriptor but no offset. For an allocation that was cut from a pool,
 * Intel's gives the whole pool's (handleAllocationExtensions() in context.cpp), and an offset
 * counted from the allocation would send a neighbour's bytes. So accept a dma-buf only if it
 * is the allocation and no more: less than a page longer, and with another id before it.
 */
static bool fills_dmabuf(const struct found *found, int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	struct ze_properties before;

	if (size < 0 || (size_t)size < found->len)
		return false;
	if ((size_t)size > found->len && size - found->len >= found->properties.page_size)
		return false;
	return !get_properties(found->context, (char *)found->base - 1, &before, NULL) &&
	       (before.type == ZE_MEMORY_TYPE_UNKNOWN || before.id != found->properties.id);
}

static int ze_export(void *ctx, const void *addr, size_t len, int *fd, uint64_t *offset)
{
	struct ze_export_fd export = {
		.stype = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD,
		.flags = ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF,
		.fd = -1,
	};
	struct ze_properties properties;
	struct found found;
	size_t start;
	int copy, err = find(addr, &found);

	(void)ctx;
	if (err)
		return err;
	start = (const char *)addr - (char *)found.base;
	if (found.properties.type != ZE_MEMORY_TYPE_DEVICE || len > found.len - start)
		return -EOPNOTSUPP;
	if (get_properties(found.context, addr, &properties, &export))
		return -EIO;
	if (!fills_dmabuf(&found, export.fd))
		return -EOPNOTSUPP;
	/*
	 * The driver keeps its descriptor, and gives the same one next time (compute-runtime,
	 * peekInternalHandle()). UCX's ze_copy_md.c also duplicates it and leaves it open.
	 */
	copy = fcntl(export.fd, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return -errno;
	*fd = copy;
	*offset = start;
	return 0;
}

const struct usrcache_provider usrc_ze_provider = {
	.size = sizeof(usrc_ze_provider),
	.name = "ze",
	.query = ze_query,
	.export_dmabuf = ze_export,
};

int usrc_ze_load(void)
{
	return usrc_driver_load(&loader);
}
