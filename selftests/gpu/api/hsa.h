/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The HSA calls that the tests make and the stand-in has, beyond the provider's. From hsa.h and
 * hsa_ext_amd.h.
 */
#ifndef TEST_API_HSA_H
#define TEST_API_HSA_H

#include "gpu/hsa_api.h"

enum {
	HSA_STATUS_ERROR = 0x1000,
	HSA_STATUS_ERROR_INVALID_ARGUMENT = 0x1001,
	HSA_DEVICE_TYPE_GPU = 1,
	HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0,
	HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
	HSA_AMD_SEGMENT_GLOBAL = 0,
};

/* hsa_amd_memory_pool_t */
struct hsa_pool {
	uint64_t handle;
};

/* The type that the provider gives a call. */
#define HSA_CALL(name) __typeof__(*((struct hsa_calls *)0)->name)

HSA_CALL(hsa_amd_pointer_info) hsa_amd_pointer_info;
HSA_CALL(hsa_agent_get_info) hsa_agent_get_info;
HSA_CALL(hsa_amd_portable_export_dmabuf) hsa_amd_portable_export_dmabuf;

int hsa_init(void);
int hsa_iterate_agents(int (*visit)(struct hsa_agent agent, void *arg), void *arg);
int hsa_amd_agent_iterate_memory_pools(struct hsa_agent agent,
				       int (*visit)(struct hsa_pool pool, void *arg), void *arg);
int hsa_amd_memory_pool_get_info(struct hsa_pool pool, int attribute, void *value);
int hsa_amd_memory_pool_allocate(struct hsa_pool pool, size_t len, uint32_t flags, void **addr);
int hsa_amd_memory_pool_free(void *addr);
int hsa_amd_memory_lock(void *addr, size_t len, struct hsa_agent *agents, int count,
			void **agent_addr);
int hsa_memory_copy(void *to, const void *from, size_t len);

#endif
