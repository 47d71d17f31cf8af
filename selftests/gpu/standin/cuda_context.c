// SPDX-License-Identifier: GPL-2.0-only
/* The stand-in libcuda.so.1: its one device, and each thread's stack of contexts. */
#include <ctype.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "cuda.h"

struct context primary = { .flags = CU_CTX_MAP_HOST };
static __thread unsigned int depth;

int needs_driver(int injected)
{
	if (injected)
		return injected;
	if (shut_down)
		return CUDA_ERROR_DEINITIALIZED;
	return standin.initialized ? 0 : CUDA_ERROR_NOT_INITIALIZED;
}

int needs_context(int injected)
{
	return needs_driver(injected) ?: depth ? 0 : CUDA_ERROR_INVALID_CONTEXT;
}

void ask_uvm(unsigned long request, const void *base, size_t len)
{
	if (!standin.no_ioctls)
		ioctl(-1, request, (uint64_t[5]) { (uintptr_t)base, len });
}

int cuInit(unsigned int flags)
{
	LOCKED_CALL(injected);

	ask_uvm(UVM_INITIALIZE, NULL, 0);
	start();
	return injected;
}

int cuDriverGetVersion(int *version)
{
	LOCKED_CALL(injected);

	*version = 13020;
	return injected;
}

int cuDeviceGet(int *device, int ordinal)
{
	LOCKED_CALL(injected);

	*device = 0;
	return needs_driver(injected) ?: ordinal ? CUDA_ERROR_INVALID_VALUE : 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
	LOCKED_CALL(injected);

	*bytes = 80UL << 30;
	return needs_driver(injected) ?: device ? CUDA_ERROR_INVALID_VALUE : 0;
}

/* It passes for the first PCI device that has a BAR1, if there is one. CUDA writes capitals. */
int cuDeviceGetPCIBusId(char *bus_id, int len, int device)
{
	LOCKED_CALL(injected);
	glob_t found;

	snprintf(bus_id, len, "FFFF:FF:1F.7");
	if (!glob("/sys/bus/pci/devices/*/resource1", 0, NULL, &found))
		snprintf(bus_id, len, "%s", basename(dirname(found.gl_pathv[0])));
	globfree(&found);
	for (char *c = bus_id; *c; c++)
		*c = (char)toupper((unsigned char)*c);
	return needs_driver(injected) ?: device ? CUDA_ERROR_INVALID_VALUE : 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
	LOCKED_CALL(injected);

	*value = attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED;
	return needs_driver(injected);
}

int cuDevicePrimaryCtxGetState(int device, unsigned int *flags, int *active)
{
	LOCKED_CALL(injected);

	*flags = primary.flags;
	*active = primary.references > 0;
	return needs_driver(injected);
}

int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned int flags)
{
	LOCKED_CALL(injected);

	primary.flags = flags | CU_CTX_MAP_HOST;
	return needs_driver(injected);
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	primary.references++;
	standin.references++;
	*context = &primary;
	return 0;
}

/* The calls that give something back do so even when the test makes them fail. */
int cuDevicePrimaryCtxRelease_v2(int device)
{
	LOCKED_CALL(injected);

	primary.references--;
	standin.references--;
	return needs_driver(injected);
}

int cuCtxPushCurrent_v2(void *context)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	if (context != &primary)
		return CUDA_ERROR_INVALID_CONTEXT;
	depth++;
	standin.references++;
	return 0;
}

int cuCtxPopCurrent_v2(void **context)
{
	LOCKED_CALL(injected);

	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	depth--;
	standin.references--;
	*context = &primary;
	return needs_driver(injected);
}

int cuCtxGetCurrent(void **context)
{
	LOCKED_CALL(injected);

	*context = depth ? &primary : NULL;
	return needs_driver(injected);
}

int cuCtxGetFlags(unsigned int *flags)
{
	LOCKED_CALL(injected);

	*flags = primary.flags;
	return needs_context(injected);
}

int cuCtxSetFlags(unsigned int flags)
{
	LOCKED_CALL(injected);
	int error = needs_context(injected);

	if (error)
		return error;
	if (flags & CU_CTX_MAP_HOST)
		return CUDA_ERROR_INVALID_VALUE;
	primary.flags = flags | CU_CTX_MAP_HOST;
	return 0;
}

int cuCtxSynchronize(void)
{
	LOCKED_CALL(injected);

	return needs_context(injected);
}

/* The caller must use none of its memory again. */
int cuDevicePrimaryCtxReset_v2(int device)
{
	LOCKED_CALL(injected);

	ask_uvm(UVM_UNREGISTER_GPU_VASPACE, NULL, 0);
	return needs_driver(injected);
}
