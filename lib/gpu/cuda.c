// SPDX-License-Identifier: MIT
/*
 * The CUDA provider. An allocation's identity is its buffer ID: cuda.h, at
 * cuPointerGetAttribute(), says that it is unique over the life of the process, for every
 * allocation call, and is not reused after a free.
 *
 * It does not say in so many words that each cuMemMap() gives a new one. libfabric takes it
 * that other pages behind an address mean another ID (prov/util/src/cuda_mem_monitor.c), and
 * UCX relies on it for such mappings (uct/cuda/cuda_ipc/cuda_ipc_md.c). "./run test-gpu"
 * checks that, and two more assumptions:
 *
 *  - A graph's allocation has no context, pool or handle, which tells it from other memory.
 *    cuda.h says that the graph owns it, and not the pool.
 *  - It is harmless to ask about a pool's address after cuMemFreeAsync(). cuda.h promises an
 *    error for an address that is not CUDA's, but the programming guide calls this undefined.
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "gpu/cuda_api.h"
#include "gpu/driver.h"
#include "gpu/uvm.h"
#include "gpu/vendors.h"

/* CUDA takes device memory from its kernel driver in aligned multiples of this. */
#define GRANULE (2ULL << 20)

static struct cuda_calls cuda;

static const struct driver_call table[] = {
	REQUIRED_CALL(struct cuda_calls, cuDriverGetVersion),
	REQUIRED_CALL(struct cuda_calls, cuPointerGetAttribute),
	REQUIRED_CALL(struct cuda_calls, cuPointerGetAttributes),
	REQUIRED_CALL(struct cuda_calls, cuPointerSetAttribute),
	REQUIRED_CALL(struct cuda_calls, cuMemGetAddressRange_v2),
	REQUIRED_CALL(struct cuda_calls, cuMemRetainAllocationHandle),
	REQUIRED_CALL(struct cuda_calls, cuMemRelease),
	OPTIONAL_CALL(struct cuda_calls, cuMemGetHandleForAddressRange),
	REQUIRED_CALL(struct cuda_calls, cuCtxPushCurrent_v2),
	REQUIRED_CALL(struct cuda_calls, cuCtxPopCurrent_v2),
	REQUIRED_CALL(struct cuda_calls, cuCtxGetFlags),
	OPTIONAL_CALL(struct cuda_calls, cuCtxSetFlags),
	REQUIRED_CALL(struct cuda_calls, cuDeviceGet),
	REQUIRED_CALL(struct cuda_calls, cuDeviceTotalMem_v2),
	REQUIRED_CALL(struct cuda_calls, cuDeviceGetPCIBusId),
	REQUIRED_CALL(struct cuda_calls, cuDevicePrimaryCtxGetState),
	REQUIRED_CALL(struct cuda_calls, cuDevicePrimaryCtxRetain),
	REQUIRED_CALL(struct cuda_calls, cuDevicePrimaryCtxRelease_v2),
};
_Static_assert(ARRAY_SIZE(table) <= DRIVER_MAX_CALLS, "raise DRIVER_MAX_CALLS");

static struct driver driver = {
	.title = "CUDA",
	.soname = "libcuda.so.1",
	.table = table,
	.count = ARRAY_SIZE(table),
	.calls = &cuda,
};

/* What the driver says of an address. */
struct pointer {
	unsigned long long id, range_start;
	size_t range_size;
	void *context;		/* NULL for memory of a pool, a graph or cuMemMap() */
	unsigned int type, managed;
	int ordinal;
};

/* A context that enter_context() has made current, if it found one. */
struct scope {
	bool pushed, retained;
	int device;
};

static int errno_of(int result)
{
	switch (result) {
	case CUDA_SUCCESS:
		return 0;
	case CUDA_ERROR_OUT_OF_MEMORY:
		return -ENOMEM;
	case CUDA_ERROR_DEINITIALIZED:
		return -ESHUTDOWN;
	case CUDA_ERROR_NOT_SUPPORTED:
		return -EOPNOTSUPP;
	default:
		return -EIO;
	}
}

/* Gives -ENOENT only if the address is known to be neither device nor managed memory. */
static int describe(const void *addr, struct pointer *pointer)
{
	int attributes[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
		CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_CONTEXT,
		CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
		CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	};
	void *values[] = {
		&pointer->type, &pointer->managed, &pointer->id, &pointer->context,
		&pointer->ordinal, &pointer->range_start, &pointer->range_size,
	};
	int result;

	/* CUDA cannot be initialized again in such a child (PyTorch's issue 17357). */
	if (driver_is_inherited(&driver))
		return -ENOENT;

	*pointer = (struct pointer) { 0 };
	result = cuda.cuPointerGetAttributes(ARRAY_SIZE(attributes), attributes, values,
					     (uintptr_t)addr);
	/* No device memory exists before cuInit(). libfabric's hmem_cuda.c reads it so too. */
	if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_NO_DEVICE)
		return -ENOENT;
	/*
	 * cuda.h says that this call succeeds, with zeroes, for an address that is not CUDA's.
	 * So no other error proves that it is host memory.
	 */
	if (result)
		return errno_of(result);
	usrc_driver_seen_running(&driver);

	/* Managed memory can have either type (Open MPI's accelerator_cuda.c). */
	if (pointer->managed)
		return 0;
	/* Pinned and registered host memory is ordinary pages, and is left to the module. */
	return !pointer->type || pointer->type == CU_MEMORYTYPE_HOST ? -ENOENT : 0;
}

/*
 * Finding bounds and exporting need a current context, and this thread may have none. Like
 * UCX's cuda_copy_md.c, use the allocation's own, or else its device's primary context. If
 * that is not active, retaining it would create it, so stay with whatever the thread has.
 */
static struct scope enter_context(const struct pointer *pointer)
{
	void *context = pointer->context;
	struct scope scope = { 0 };
	unsigned int flags;
	int active;

	if (!context)
		scope.retained = !cuda.cuDeviceGet(&scope.device, pointer->ordinal) &&
				 !cuda.cuDevicePrimaryCtxGetState(scope.device, &flags, &active) &&
				 active && !cuda.cuDevicePrimaryCtxRetain(&context, scope.device);
	if (pointer->context || scope.retained)
		scope.pushed = !cuda.cuCtxPushCurrent_v2(context);
	return scope;
}

static void leave_context(struct scope scope)
{
	void *context;

	if (scope.pushed)
		cuda.cuCtxPopCurrent_v2(&context);
	if (scope.retained)
		cuda.cuDevicePrimaryCtxRelease_v2(scope.device);
}

/*
 * Tells whether this is a kind of memory whose pages stay for as long as its ID. A graph's
 * allocation is not: it has one address for every launch, and the driver may give it other
 * pages at any of them (CUDA Programming Guide, "Physical Memory Management and Sharing").
 * No attribute marks it, so accept only the kinds that can be recognized.
 */
static bool keeps_its_pages(const void *addr, const struct pointer *pointer)
{
	unsigned long long handle;
	void *pool = NULL;

	if (pointer->managed || pointer->type != CU_MEMORYTYPE_DEVICE)
		return false;
	if (pointer->context)
		return true;
	/* A captured allocation is "owned by the graph instead of the memory pool" (cuda.h). */
	if (!cuda.cuPointerGetAttribute(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
					(uintptr_t)addr) && pool)
		return true;
	/* This is how UCX and Open MPI recognize a mapping of cuMemMap(). */
	if (cuda.cuMemRetainAllocationHandle(&handle, (void *)addr))
		return false;
	cuda.cuMemRelease(handle);
	return true;
}

static bool has_id(unsigned long long addr, unsigned long long id)
{
	unsigned long long found;

	return !cuda.cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_BUFFER_ID, addr) &&
	       found == id;
}

/*
 * The RANGE attributes would give a whole reservation, which can hold many mappings and
 * holes. cuda.h points to cuMemGetAddressRange() for the one mapping. Both ends must have the
 * address's ID, or the bounds are of something else: perhaps it was freed meanwhile.
 */
static bool find_bounds(const void *addr, unsigned long long id, unsigned long long *base,
			size_t *len)
{
	return !cuda.cuMemGetAddressRange_v2(base, len, (uintptr_t)addr) &&
	       (uintptr_t)addr - *base < *len && has_id(*base, id) && has_id(*base + *len - 1, id);
}

/*
 * Returns the size of the GPU's second BAR, through which adapters reach its memory, or 0. Where the
 * first has 64 bits, as on the H100, the kernel gives the second the number 2.
 */
static uint64_t window_of(int device)
{
	char bus_id[32] = "", path[80];
	struct stat bar;

	if (cuda.cuDeviceGetPCIBusId(bus_id, sizeof(bus_id) - 1, device))
		return 0;
	for (char *c = bus_id; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	for (int number = 1; number <= 2; number++) {
		snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/resource%d", bus_id, number);
		if (!stat(path, &bar))
			return bar.st_size;
	}
	return 0;
}

/* The sizes are asked for once. Threads that race store the same values. */
static void describe_gpu(unsigned int ordinal, struct usrcache_allocation *allocation)
{
	static struct {
		uint64_t bytes, window;
	} gpus[64];
	size_t bytes;
	int device;

	if (allocation->size < offsetofend(struct usrcache_allocation, window_bytes) ||
	    ordinal >= ARRAY_SIZE(gpus))
		return;
	if (!load_acquire(&gpus[ordinal].bytes) && !cuda.cuDeviceGet(&device, (int)ordinal) &&
	    !cuda.cuDeviceTotalMem_v2(&bytes, device)) {
		WRITE_ONCE(gpus[ordinal].window, window_of(device));
		store_release(&gpus[ordinal].bytes, bytes);
	}
	allocation->device = ordinal;
	allocation->device_bytes = load_acquire(&gpus[ordinal].bytes);
	allocation->window_bytes = READ_ONCE(gpus[ordinal].window);
}

/*
 * CUDA gives back a whole mapping at a time, and cuts small allocations and those of a pool from
 * larger mappings. An older driver does not name the mapping, which we can then work out only for
 * the memory of cuMemAlloc().
 */
static void listen_for_free(const void *addr, const struct pointer *pointer,
			    struct usrcache_allocation *allocation)
{
	unsigned long long start = 0;
	size_t len = 0;

	if (allocation->size < offsetofend(struct usrcache_allocation, calls_on_free) || !allocation->on_free)
		return;
	if (cuda.cuPointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, (uintptr_t)addr) ||
	    cuda.cuPointerGetAttribute(&len, CU_POINTER_ATTRIBUTE_MAPPING_SIZE, (uintptr_t)addr) ||
	    (uintptr_t)addr - start >= len) {
		if (!pointer->context)
			return;
		start = (uintptr_t)allocation->addr & -GRANULE;
		len = (uintptr_t)allocation->addr + allocation->len - start;
	}
	allocation->calls_on_free = usrc_uvm_listen(start, start + len, allocation->on_free);
}

static int cuda_query(void *ctx, const void *addr, struct usrcache_allocation *allocation)
{
	unsigned long long base;
	struct pointer pointer;
	struct scope scope;
	bool cacheable;
	size_t len;
	int err = describe(addr, &pointer);

	(void)ctx;
	if (err)
		return err;
	scope = enter_context(&pointer);
	/* Zero is what the driver gives for an attribute that it does not have. */
	cacheable = pointer.id && keeps_its_pages(addr, &pointer) &&
		    find_bounds(addr, pointer.id, &base, &len);
	leave_context(scope);

	if (!cacheable) {
		base = pointer.range_start;
		len = pointer.range_size;
		if ((uintptr_t)addr - base >= len)
			return -EIO;
		/* A reservation may begin with a hole, about which cuda_prepare() could do nothing. */
		if (!has_id(base, pointer.id)) {
			len -= (uintptr_t)addr - base;
			base = (uintptr_t)addr;
		}
	}
	allocation->addr = (void *)(uintptr_t)base;
	allocation->len = len;
	allocation->id = pointer.id;
	allocation->flags = cacheable ? 0 : USRCACHE_ALLOCATION_NO_CACHE;
	if (cacheable) {
		describe_gpu(pointer.ordinal, allocation);
		listen_for_free(addr, &pointer, allocation);
	}
	return 0;
}

/* The same one call as libfabric's cuda_mm_valid(). cuda.h asks no context for it. */
static int cuda_identify(void *ctx, const void *addr, uint64_t *id)
{
	int result;

	(void)ctx;
	if (unlikely(driver_is_inherited(&driver)))
		return -ENOENT;
	result = cuda.cuPointerGetAttribute(id, CU_POINTER_ATTRIBUTE_BUFFER_ID, (uintptr_t)addr);
	if (likely(!result))
		return 0;
	return result == CUDA_ERROR_INVALID_VALUE ? -ENOENT : errno_of(result);
}

/*
 * cuda.h wants whole host pages, which may span the mappings of a reservation. There is no
 * flag: UCX's cuda_copy_md.c warns that with the PCIe one, ibv_reg_dmabuf_mr() succeeds and
 * the transfer then fails.
 */
static int cuda_export(void *ctx, const void *addr, size_t len, int *fd, uint64_t *offset)
{
	uintptr_t mask = sysconf(_SC_PAGESIZE) - 1;
	uintptr_t start = (uintptr_t)addr & ~mask, end = ((uintptr_t)addr + len + mask) & ~mask;
	struct pointer pointer;
	struct scope scope;
	int err, dmabuf;

	(void)ctx;
	if (!cuda.cuMemGetHandleForAddressRange)
		return -EOPNOTSUPP;
	err = describe(addr, &pointer);
	if (err)
		return err;
	if (pointer.managed)
		return -EOPNOTSUPP;

	scope = enter_context(&pointer);
	err = errno_of(cuda.cuMemGetHandleForAddressRange(&dmabuf, start, end - start,
							  CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
	leave_context(scope);
	if (err)
		return err;
	/* The descriptor is the caller's: libfabric's cuda_put_dmabuf_fd() closes it. */
	fcntl(dmabuf, F_SETFD, FD_CLOEXEC);
	*fd = dmabuf;
	*offset = (uintptr_t)addr - start;
	return 0;
}

/* cuCtxSetFlags() replaces every flag. MAP_HOST has no effect, and is not among those it takes. */
static void synchronize_context(void)
{
	unsigned int flags;

	if (cuda.cuCtxSetFlags && !cuda.cuCtxGetFlags(&flags) && !(flags & CU_CTX_SYNC_MEMOPS))
		cuda.cuCtxSetFlags((flags & ~CU_CTX_MAP_HOST) | CU_CTX_SYNC_MEMOPS);
}

/*
 * Without SYNC_MEMOPS a cuMemcpy() can return before its bytes have arrived (cuda.h, at
 * cuPointerSetAttribute()), and an adapter would then send the old ones. libfabric and Open MPI
 * fail if they cannot set it. Mappings of cuMemMap() refuse it, so UCX sets it on the context,
 * and carries on where the driver is too old for that. This does the same.
 */
static int cuda_prepare(void *ctx, const struct usrcache_allocation *allocation)
{
	const unsigned int on = 1;
	struct pointer pointer;
	struct scope scope;
	int result;

	(void)ctx;
	result = describe(allocation->addr, &pointer);
	/* It has been freed since the query. The cache finds that out for itself. */
	if (result == -ENOENT)
		return 0;
	if (result)
		return usrc_fail(result, "CUDA cannot describe the memory at %p: %m.",
				 allocation->addr);

	scope = enter_context(&pointer);
	result = cuda.cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
					    (uintptr_t)allocation->addr);
	if (result == CUDA_ERROR_NOT_SUPPORTED || (result && !pointer.context)) {
		synchronize_context();
		result = CUDA_SUCCESS;
	}
	leave_context(scope);
	if (result)
		return usrc_fail(errno_of(result),
				 "CUDA refused SYNC_MEMOPS for the memory at %p, with error %d: look for an earlier CUDA error.",
				 allocation->addr, result);
	return 0;
}

const struct usrcache_provider usrc_cuda_provider = {
	.size = sizeof(usrc_cuda_provider),
	.name = "cuda",
	.query = cuda_query,
	.identify = cuda_identify,
	.export_dmabuf = cuda_export,
	.prepare = cuda_prepare,
};

int usrc_cuda_load(void)
{
	int version, err = usrc_driver_load(&driver);

	if (err || driver_is_inherited(&driver))
		return err;
	/* The toolkit has a libcuda to link against, whose every call gives this error. */
	if (cuda.cuDriverGetVersion(&version) == CUDA_ERROR_STUB_LIBRARY)
		return usrc_fail(-ENODEV,
				 "libcuda.so.1 is the toolkit's stub, not the CUDA driver: take its folder out of LD_LIBRARY_PATH.");
	usrc_uvm_init();
	return 0;
}
