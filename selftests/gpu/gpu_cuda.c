// SPDX-License-Identifier: GPL-2.0-only
/* The first CUDA device, in its primary context. */
#include <stdint.h>

#include "api/cuda.h"
#include "gpu.h"

static void *context;
static int device;

static const char *start(void)
{
	if (call(cuInit, 0) || call(cuDeviceGet, &device, 0))
		return "the driver finds no GPU";
	/* A flag of the program's own, which the provider must not lose. */
	must_call(cuDevicePrimaryCtxSetFlags_v2, device, CU_CTX_SCHED_BLOCKING_SYNC);
	must_call(cuDevicePrimaryCtxRetain, &context, device);
	must_call(cuCtxPushCurrent_v2, context);
	return NULL;
}

static void enter(void)
{
	must_call(cuCtxPushCurrent_v2, context);
}

static void leave(void)
{
	void *popped;

	must_call(cuCtxPopCurrent_v2, &popped);
}

static char *alloc(size_t len)
{
	unsigned long long addr;

	enter();
	must_call(cuMemAlloc_v2, &addr, len);
	leave();
	return (char *)(uintptr_t)addr;
}

static void release(char *addr)
{
	enter();
	must_call(cuMemFree_v2, (uintptr_t)addr);
	leave();
}

static void copy(void *to, const void *from, size_t len)
{
	enter();
	must_call(cuMemcpy, (uintptr_t)to, (uintptr_t)from, len);
	must_call(cuCtxSynchronize);
	leave();
}

static char *alloc_pinned(size_t len)
{
	void *addr;

	must_call(cuMemAllocHost_v2, &addr, len);
	return addr;
}

static char *alloc_managed(size_t len)
{
	unsigned long long addr;
	int result = call(cuMemAllocManaged, &addr, len, CU_MEM_ATTACH_GLOBAL);

	if (result == CUDA_ERROR_NOT_SUPPORTED)
		skip("the GPU has no managed memory");
	must_equal(0, result);
	return (char *)(uintptr_t)addr;
}

static void register_host(char *addr, size_t len)
{
	must_call(cuMemHostRegister_v2, addr, len, 0);
}

static bool has_dmabuf(void)
{
	int value;

	return !call(cuDeviceGetAttribute, &value, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, device) &&
	       value;
}

const struct gpu cuda_gpu = {
	.name = "cuda",
	.soname = "libcuda.so.1",
	.query_call = "cuPointerGetAttributes",
	.export_call = "cuMemGetHandleForAddressRange",
	.unknown_error = CUDA_ERROR_UNKNOWN,
	.cached = true,
	.start = start,
	.alloc = alloc,
	.free = release,
	.copy = copy,
	.alloc_pinned = alloc_pinned,
	.alloc_managed = alloc_managed,
	.register_host = register_host,
	.has_dmabuf = has_dmabuf,
};
