// SPDX-License-Identifier: MIT
/*
 * The ROCm provider. It recognizes device memory and exports it, but lets none be cached,
 * because ROCm has no identity that is promised not to come back.
 *
 * HIP has a buffer ID, of which driver_types.h says only that it is unique. It is a 32-bit
 * counter of memory objects, which wraps (clr, rocclr/platform/memory.cpp). Asking for it
 * would also initialize HIP (HIP_INIT in hipamd/src/hip_internal.hpp). So this asks the HSA
 * runtime below HIP, as libfabric and UCX do. That has no identifier at all.
 */
#include <errno.h>
#include <fcntl.h>

#include "gpu/driver.h"
#include "gpu/hsa_api.h"
#include "gpu/vendors.h"

static struct hsa_calls hsa;

static const struct driver_call table[] = {
	REQUIRED_CALL(struct hsa_calls, hsa_amd_pointer_info),
	REQUIRED_CALL(struct hsa_calls, hsa_agent_get_info),
	OPTIONAL_CALL(struct hsa_calls, hsa_amd_portable_export_dmabuf),
};

static struct driver driver = {
	.title = "ROCm",
	.soname = "libhsa-runtime64.so.1",
	.table = table,
	.count = ARRAY_SIZE(table),
	.calls = &hsa,
};

/*
 * Pinned host memory has the same type as device memory, and a CPU for its owner (UCX,
 * uct/rocm/base/rocm_base.c). Imported memory, and types that come later, are not taken for it.
 */
static bool is_host_memory(const struct hsa_pointer_info *info)
{
	int device;

	if (info->type == HSA_EXT_POINTER_TYPE_UNKNOWN || info->type == HSA_EXT_POINTER_TYPE_LOCKED)
		return true;
	return info->type == HSA_EXT_POINTER_TYPE_HSA &&
	       !hsa.hsa_agent_get_info(info->owner, HSA_AGENT_INFO_DEVICE, &device) &&
	       device == HSA_DEVICE_TYPE_CPU;
}

static int rocm_query(void *ctx, const void *addr, struct usrcache_allocation *allocation)
{
	struct hsa_pointer_info info = { .size = sizeof(info) };
	int status;

	(void)ctx;
	if (driver_is_inherited(&driver))
		return -ESHUTDOWN;
	if (!addr)
		return -ENOENT;
	status = hsa.hsa_amd_pointer_info(addr, &info, NULL, NULL, NULL);
	/* Before hsa_init() there is no device memory, and hsa_shut_down() releases it all. */
	if (status == HSA_STATUS_ERROR_NOT_INITIALIZED)
		return -ENOENT;
	if (status)
		return -EIO;
	usrc_driver_seen_running(&driver);

	if (is_host_memory(&info))
		return -ENOENT;
	if ((uintptr_t)addr - (uintptr_t)info.agent_base >= info.len)
		return -EIO;
	allocation->addr = info.agent_base;
	allocation->len = info.len;
	allocation->flags = USRCACHE_ALLOCATION_NO_CACHE;
	return 0;
}

/*
 * hsa_ext_amd.h asks for no alignment, and refuses a range that spans allocations. It has its
 * own call to close the descriptor, which on Linux is close() (ROCR-Runtime, DmaBufClose()).
 */
static int rocm_export(void *ctx, const void *addr, size_t len, int *fd, uint64_t *offset)
{
	(void)ctx;
	if (!hsa.hsa_amd_portable_export_dmabuf)
		return -EOPNOTSUPP;
	if (driver_is_inherited(&driver))
		return -ESHUTDOWN;
	if (hsa.hsa_amd_portable_export_dmabuf(addr, len, fd, offset))
		return -EIO;
	fcntl(*fd, F_SETFD, FD_CLOEXEC);
	return 0;
}

const struct usrcache_provider usrc_rocm_provider = {
	.size = sizeof(usrc_rocm_provider),
	.name = "rocm",
	.query = rocm_query,
	.export_dmabuf = rocm_export,
};

int usrc_rocm_load(void)
{
	return usrc_driver_load(&driver);
}
