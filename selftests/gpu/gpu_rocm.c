// SPDX-License-Identifier: GPL-2.0-only
/* The first AMD GPU, through the HSA runtime, from which HIP's memory comes too. */
#include "api/hsa.h"
#include "gpu.h"

/* By HSA_DEVICE_TYPE_CPU and HSA_DEVICE_TYPE_GPU. */
static struct hsa_pool pools[2];

static int visit_pool(struct hsa_pool pool, void *arg)
{
	struct hsa_pool *first = arg;
	bool allowed;
	int segment;

	must_call(hsa_amd_memory_pool_get_info, pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment);
	must_call(hsa_amd_memory_pool_get_info, pool,
		  HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED, &allowed);
	if (!first->handle && segment == HSA_AMD_SEGMENT_GLOBAL && allowed)
		*first = pool;
	return 0;
}

static int visit_agent(struct hsa_agent agent, void *arg)
{
	int type;

	must_call(hsa_agent_get_info, agent, HSA_AGENT_INFO_DEVICE, &type);
	if (type == HSA_DEVICE_TYPE_CPU || type == HSA_DEVICE_TYPE_GPU)
		must_call(hsa_amd_agent_iterate_memory_pools, agent, visit_pool, &pools[type]);
	return 0;
}

static const char *start(void)
{
	if (call(hsa_init) || call(hsa_iterate_agents, visit_agent, NULL) ||
	    !pools[HSA_DEVICE_TYPE_GPU].handle)
		return "the driver finds no GPU";
	return NULL;
}

static char *alloc_in(int type, size_t len)
{
	void *addr;

	must_call(hsa_amd_memory_pool_allocate, pools[type], len, 0, &addr);
	return addr;
}

static char *alloc(size_t len)
{
	return alloc_in(HSA_DEVICE_TYPE_GPU, len);
}

static char *alloc_pinned(size_t len)
{
	return alloc_in(HSA_DEVICE_TYPE_CPU, len);
}

static void release(char *addr)
{
	must_call(hsa_amd_memory_pool_free, addr);
}

static void copy(void *to, const void *from, size_t len)
{
	must_call(hsa_memory_copy, to, from, len);
}

static void register_host(char *addr, size_t len)
{
	void *alias;

	must_call(hsa_amd_memory_lock, addr, len, NULL, 0, &alias);
}

const struct gpu rocm_gpu = {
	.name = "rocm",
	.soname = "libhsa-runtime64.so.1",
	.query_call = "hsa_amd_pointer_info",
	.export_call = "hsa_amd_portable_export_dmabuf",
	.unknown_error = HSA_STATUS_ERROR,
	.start = start,
	.alloc = alloc,
	.free = release,
	.copy = copy,
	.alloc_pinned = alloc_pinned,
	.register_host = register_host,
};
