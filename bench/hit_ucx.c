// SPDX-License-Identifier: MIT
/* UCX's ucs_rcache, thread-safe and with limits, as 1.13 or 1.22 declares it. */
#include <sys/mman.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp_version.h>
#include <ucs/memory/rcache.h>

#include "measure.h"

#define CACHE ucs_rcache_t
#define IS_OLD (UCP_API_MINOR < 16)

static size_t registrations;

static ucs_status_t reg(void *ctx, CACHE *cache, void *arg, ucs_rcache_region_t *region,
			uint16_t flags)
{
	registrations++;
	return UCS_OK;
}

static void dereg(void *ctx, CACHE *cache, ucs_rcache_region_t *region)
{
}

static void dump(void *ctx, CACHE *cache, ucs_rcache_region_t *region, char *text, size_t size)
{
	*text = '\0';
}

static CACHE *make_cache(void)
{
	static const ucs_rcache_ops_t ops = { .mem_reg = reg, .mem_dereg = dereg, .dump_region = dump };
	const ucs_rcache_params_t params = {
		.region_struct_size = sizeof(ucs_rcache_region_t),
		.ucm_events = UCM_EVENT_VM_UNMAPPED,
		.ops = &ops,
		.max_regions = 1 << 20,
		.max_size = 1UL << 40,
		.max_unreleased = SIZE_MAX,
#if IS_OLD
		.alignment = 4096,
		.max_alignment = 4096,
		.flags = UCS_RCACHE_FLAG_NO_PFN_CHECK,
#else
		.flags = UCS_RCACHE_FLAG_NO_PFN_CHECK | UCS_RCACHE_FLAG_NEED_LRU_LOCK,
#endif
	};
	CACHE *cache;

	require(ucs_rcache_create(&params, "bench", NULL, &cache) == UCS_OK, "ucs_rcache_create");
	return cache;
}

static inline void touch(CACHE *cache, void *addr, size_t len)
{
	ucs_rcache_region_t *region;

#if IS_OLD
	if (ucs_rcache_get(cache, addr, len, PROT_READ | PROT_WRITE, NULL, &region))
#else
	if (ucs_rcache_get(cache, addr, len, 4096, PROT_READ | PROT_WRITE, NULL, &region))
#endif
		require(0, "ucs_rcache_get");
	ucs_rcache_region_put(cache, region);
}

#include "hit.h"
