/* SPDX-License-Identifier: MIT */
/*
 * What we use of the CUDA driver's binary interface, as in cuda.h of CUDA 13.2.
 * The calls have the names that libcuda.so.1 exports: cuda.h adds each _v2 with a macro.
 * Its enums are ints here, and its handles are void pointers.
 */
#ifndef USRC_GPU_CUDA_API_H
#define USRC_GPU_CUDA_API_H

#include <stddef.h>

enum {
	CUDA_SUCCESS = 0,
	CUDA_ERROR_INVALID_VALUE = 1,
	CUDA_ERROR_OUT_OF_MEMORY = 2,
	CUDA_ERROR_NOT_INITIALIZED = 3,
	CUDA_ERROR_DEINITIALIZED = 4,
	CUDA_ERROR_STUB_LIBRARY = 34,
	CUDA_ERROR_NO_DEVICE = 100,
	CUDA_ERROR_NOT_SUPPORTED = 801,
};

enum {
	CU_POINTER_ATTRIBUTE_CONTEXT = 1,		/* void * */
	CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,		/* unsigned int */
	CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,		/* unsigned int */
	CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,		/* unsigned long long */
	CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,		/* "a boolean", of no stated size */
	CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,	/* int */
	CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,	/* unsigned long long */
	CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,		/* size_t */
	CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17,	/* void * */
	CU_POINTER_ATTRIBUTE_MAPPING_SIZE = 18,		/* size_t */
	CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR = 19,	/* unsigned long long */
};

enum {
	CU_MEMORYTYPE_HOST = 1,
	CU_MEMORYTYPE_DEVICE = 2,
	CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
	CU_CTX_MAP_HOST = 0x08,
	CU_CTX_SYNC_MEMOPS = 0x80,
};

struct cuda_calls {
	int (*cuDriverGetVersion)(int *version);
	int (*cuPointerGetAttribute)(void *value, int attribute, unsigned long long addr);
	int (*cuPointerGetAttributes)(unsigned int count, int *attributes, void **values,
				      unsigned long long addr);
	int (*cuPointerSetAttribute)(const void *value, int attribute, unsigned long long addr);
	int (*cuMemGetAddressRange_v2)(unsigned long long *base, size_t *len,
				       unsigned long long addr);
	int (*cuMemRetainAllocationHandle)(unsigned long long *handle, void *addr);
	int (*cuMemRelease)(unsigned long long handle);
	int (*cuMemGetHandleForAddressRange)(void *handle, unsigned long long addr, size_t len,
					     int type, unsigned long long flags);
	int (*cuCtxPushCurrent_v2)(void *context);
	int (*cuCtxPopCurrent_v2)(void **context);
	int (*cuCtxGetFlags)(unsigned int *flags);
	int (*cuCtxSetFlags)(unsigned int flags);
	int (*cuDeviceGet)(int *device, int ordinal);
	int (*cuDeviceTotalMem_v2)(size_t *bytes, int device);
	int (*cuDeviceGetPCIBusId)(char *bus_id, int len, int device);
	int (*cuDevicePrimaryCtxGetState)(int device, unsigned int *flags, int *active);
	int (*cuDevicePrimaryCtxRetain)(void **context, int device);
	int (*cuDevicePrimaryCtxRelease_v2)(int device);
};

#endif
