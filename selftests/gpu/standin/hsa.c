// SPDX-License-Identifier: GPL-2.0-only
/* The stand-in libhsa-runtime64.so.1: a CPU and a GPU, with a memory pool each. */
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "core/util.h"
#include "gpu/api/hsa.h"
#include "memory.h"

/* The handles of the agents, and of their pools. */
enum {
	CPU = 1,
	GPU
};

static int needs_driver(int injected)
{
	return injected ?: standin.initialized ? 0 : HSA_STATUS_ERROR_NOT_INITIALIZED;
}

int hsa_init(void)
{
	LOCKED_CALL(injected);

	start();
	return injected;
}

int hsa_iterate_agents(int (*visit)(struct hsa_agent agent, void *arg), void *arg)
{
	return visit((struct hsa_agent) { CPU }, arg) ?: visit((struct hsa_agent) { GPU }, arg);
}

int hsa_agent_get_info(struct hsa_agent agent, int attribute, void *value)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	if (attribute != HSA_AGENT_INFO_DEVICE || (agent.handle != CPU && agent.handle != GPU))
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	*(int *)value = agent.handle == CPU ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU;
	return 0;
}

int hsa_amd_agent_iterate_memory_pools(struct hsa_agent agent,
				       int (*visit)(struct hsa_pool pool, void *arg), void *arg)
{
	return visit((struct hsa_pool) { agent.handle }, arg);
}

int hsa_amd_memory_pool_get_info(struct hsa_pool pool, int attribute, void *value)
{
	if (attribute == HSA_AMD_MEMORY_POOL_INFO_SEGMENT)
		*(int *)value = HSA_AMD_SEGMENT_GLOBAL;
	else if (attribute == HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)
		*(bool *)value = true;
	else
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	return 0;
}

int hsa_amd_memory_pool_allocate(struct hsa_pool pool, size_t len, uint32_t flags, void **addr)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	*addr = allocate(pool.handle == GPU ? DEVICE : PINNED, len, pool.handle == GPU)->base;
	return 0;
}

int hsa_amd_memory_pool_free(void *addr)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	release(find(addr));
	return 0;
}

int hsa_amd_memory_lock(void *addr, size_t len, struct hsa_agent *agents, int count,
			void **agent_addr)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	*agent_addr = add_region(REGISTERED, addr, len)->base;
	return 0;
}

int hsa_memory_copy(void *to, const void *from, size_t len)
{
	LOCKED_CALL(injected);
	int error = needs_driver(injected);

	if (error)
		return error;
	copy(to, from, len);
	return 0;
}

int hsa_amd_pointer_info(const void *addr, struct hsa_pointer_info *info,
			 void *(*alloc)(size_t size), uint32_t *count, struct hsa_agent **agents)
{
	LOCKED_CALL(injected);
	struct hsa_pointer_info answer = { .size = min_size(info->size, sizeof(answer)) };
	struct region *region = find(addr);
	int error = needs_driver(injected);

	if (error)
		return error;
	if (!addr || !info->size)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	if (region) {
		answer.type = region->kind == REGISTERED ? HSA_EXT_POINTER_TYPE_LOCKED :
							   HSA_EXT_POINTER_TYPE_HSA;
		answer.agent_base = region->base;
		answer.host_base = region->base;
		answer.len = region->len;
		answer.owner.handle = region->kind == DEVICE ? GPU : CPU;
	}
	memcpy(info, &answer, answer.size);
	return 0;
}

int hsa_amd_portable_export_dmabuf(const void *addr, size_t len, int *fd, uint64_t *offset)
{
	LOCKED_CALL(injected);
	struct region *region = find(addr);
	int error = needs_driver(injected);

	if (error)
		return error;
	if (!region || region->kind != DEVICE || (char *)addr + len > region->base + region->len)
		return HSA_STATUS_ERROR;
	*fd = dup(region->fd);
	*offset = region->offset + ((char *)addr - region->base);
	return 0;
}
