/* SPDX-License-Identifier: GPL-2.0-only */
/* The CUDA calls that the tests make and the stand-in has, beyond the provider's. From cuda.h. */
#ifndef TEST_API_CUDA_H
#define TEST_API_CUDA_H

#include "gpu/cuda_api.h"

enum {
	CUDA_ERROR_INVALID_CONTEXT = 201,
	CUDA_ERROR_NOT_FOUND = 500,
	CUDA_ERROR_UNKNOWN = 999,
	CU_CTX_SCHED_BLOCKING_SYNC = 4,
	CU_MEM_ATTACH_GLOBAL = 1,
	CU_MEM_ALLOCATION_TYPE_PINNED = 1,
	CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1,
	CU_MEM_LOCATION_TYPE_DEVICE = 1,
	CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
	CU_MEM_ALLOC_GRANULARITY_MINIMUM = 0,
	CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
	CU_STREAM_CAPTURE_MODE_GLOBAL = 0,
	CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED = 124,
};

/* CUmemAllocationProp */
struct cuda_properties {
	int type, handle_types, location_type, location_id;
	void *win32;
	unsigned char compression, rdma_capable;
	unsigned short usage;
	unsigned char reserved[4];
};

/* CUmemAccessDesc */
struct cuda_access {
	int location_type, location_id, flags;
};

/* CUipcMemHandle */
struct cuda_ipc_handle {
	char bytes[64];
};

/* The type that the provider gives a call. */
#define CUDA_CALL(name) __typeof__(*((struct cuda_calls *)0)->name)

CUDA_CALL(cuDriverGetVersion) cuDriverGetVersion;
CUDA_CALL(cuPointerGetAttribute) cuPointerGetAttribute;
CUDA_CALL(cuPointerGetAttributes) cuPointerGetAttributes;
CUDA_CALL(cuPointerSetAttribute) cuPointerSetAttribute;
CUDA_CALL(cuMemGetAddressRange_v2) cuMemGetAddressRange_v2;
CUDA_CALL(cuMemRetainAllocationHandle) cuMemRetainAllocationHandle;
CUDA_CALL(cuMemRelease) cuMemRelease;
CUDA_CALL(cuMemGetHandleForAddressRange) cuMemGetHandleForAddressRange;
CUDA_CALL(cuCtxPushCurrent_v2) cuCtxPushCurrent_v2;
CUDA_CALL(cuCtxPopCurrent_v2) cuCtxPopCurrent_v2;
CUDA_CALL(cuCtxGetFlags) cuCtxGetFlags;
CUDA_CALL(cuCtxSetFlags) cuCtxSetFlags;
CUDA_CALL(cuDeviceGet) cuDeviceGet;
CUDA_CALL(cuDeviceTotalMem_v2) cuDeviceTotalMem_v2;
CUDA_CALL(cuDeviceGetPCIBusId) cuDeviceGetPCIBusId;
CUDA_CALL(cuDevicePrimaryCtxGetState) cuDevicePrimaryCtxGetState;
CUDA_CALL(cuDevicePrimaryCtxRetain) cuDevicePrimaryCtxRetain;
CUDA_CALL(cuDevicePrimaryCtxRelease_v2) cuDevicePrimaryCtxRelease_v2;

int cuInit(unsigned int flags);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned int flags);
int cuDevicePrimaryCtxReset_v2(int device);
int cuCtxGetCurrent(void **context);
int cuCtxSynchronize(void);
int cuMemcpy(unsigned long long to, unsigned long long from, size_t len);
int cuMemAlloc_v2(unsigned long long *addr, size_t len);
int cuMemAllocManaged(unsigned long long *addr, size_t len, unsigned int flags);
int cuMemAllocHost_v2(void **addr, size_t len);
int cuMemHostRegister_v2(void *addr, size_t len, unsigned int flags);
int cuMemFree_v2(unsigned long long addr);
int cuMemAllocAsync(unsigned long long *addr, size_t len, void *stream);
int cuMemFreeAsync(unsigned long long addr, void *stream);
int cuMemGetAllocationGranularity(size_t *size, const struct cuda_properties *properties,
				  int option);
int cuMemAddressReserve(unsigned long long *addr, size_t len, size_t alignment,
			unsigned long long hint, unsigned long long flags);
int cuMemCreate(unsigned long long *handle, size_t len, const struct cuda_properties *properties,
		unsigned long long flags);
int cuMemMap(unsigned long long addr, size_t len, size_t offset, unsigned long long handle,
	     unsigned long long flags);
int cuMemSetAccess(unsigned long long addr, size_t len, const struct cuda_access *access,
		   size_t count);
int cuMemUnmap(unsigned long long addr, size_t len);
int cuMemExportToShareableHandle(void *shareable, unsigned long long handle, int type,
				 unsigned long long flags);
int cuMemImportFromShareableHandle(unsigned long long *handle, void *shareable, int type);
int cuIpcGetMemHandle(struct cuda_ipc_handle *handle, unsigned long long addr);
int cuIpcOpenMemHandle_v2(unsigned long long *addr, struct cuda_ipc_handle handle,
			  unsigned int flags);
int cuIpcCloseMemHandle(unsigned long long addr);
int cuStreamCreate(void **stream, unsigned int flags);
int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);
int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags);
int cuGraphLaunch(void *executable, void *stream);
int cuDeviceGraphMemTrim(int device);

#endif
