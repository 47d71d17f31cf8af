/* SPDX-License-Identifier: MIT */
/*
 * What we use of the binary interface of ROCm's HSA runtime, as in hsa.h and hsa_ext_amd.h of
 * ROCm 6.3. Its enums are ints here.
 */
#ifndef USRC_GPU_HSA_API_H
#define USRC_GPU_HSA_API_H

#include <stddef.h>
#include <stdint.h>

enum {
	HSA_STATUS_SUCCESS = 0,
	HSA_STATUS_ERROR_NOT_INITIALIZED = 0x100b,
};

enum {
	HSA_EXT_POINTER_TYPE_UNKNOWN = 0,
	HSA_EXT_POINTER_TYPE_HSA = 1,
	HSA_EXT_POINTER_TYPE_LOCKED = 2,
	HSA_AGENT_INFO_DEVICE = 17,
	HSA_DEVICE_TYPE_CPU = 0,
};

struct hsa_agent {
	uint64_t handle;
};

/* The start of hsa_amd_pointer_info_t. The runtime fills in no more than size says. */
struct hsa_pointer_info {
	uint32_t size;
	int type;
	void *agent_base, *host_base;
	size_t len;
	void *user_data;
	struct hsa_agent owner;
};

struct hsa_calls {
	int (*hsa_amd_pointer_info)(const void *addr, struct hsa_pointer_info *info,
				    void *(*alloc)(size_t size), uint32_t *count,
				    struct hsa_agent **agents);
	int (*hsa_agent_get_info)(struct hsa_agent agent, int attribute, void *value);
	int (*hsa_amd_portable_export_dmabuf)(const void *addr, size_t len, int *fd,
					      uint64_t *offset);
};

#endif
