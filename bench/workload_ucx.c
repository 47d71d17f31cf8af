// SPDX-License-Identifier: MIT
/*
 * The workload over UCX's ucs_rcache, as 1.13 or 1.22 declares it. Asking for unmap events
 * installs UCX's memory hooks, as its runtime does. Regions are whole pages, like ours.
 */
#include <sys/mman.h>
#include <unistd.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp_version.h>
#include <ucs/memory/rcache.h>

#include "measure.h"
#include "workload.h"

#define IS_OLD (UCP_API_MINOR < 16)
#define QUOTE(x) #x
#define QUOTE_VALUE(x) QUOTE(x)

struct region {
	ucs_rcache_region_t super;
	struct ibv_mr *mr;
};

const char *const cache_name = "UCX " QUOTE_VALUE(UCP_API_MAJOR) "." QUOTE_VALUE(UCP_API_MINOR);

static ucs_rcache_t *cache;
static size_t page_size;

static ucs_status_t reg(void *pd, ucs_rcache_t *rcache, void *arg, ucs_rcache_region_t *super,
			uint16_t flags)
{
	struct region *region = (struct region *)super;

	region->mr = ibv_reg_mr(pd, (void *)super->super.start, super->super.end - super->super.start,
				WORKLOAD_ACCESS);
	return region->mr ? UCS_OK : UCS_ERR_IO_ERROR;
}

static void dereg(void *pd, ucs_rcache_t *rcache, ucs_rcache_region_t *super)
{
	require(!ibv_dereg_mr(((struct region *)super)->mr), "ibv_dereg_mr");
}

static void dump(void *pd, ucs_rcache_t *rcache, ucs_rcache_region_t *super, char *text, size_t size)
{
	*text = '\0';
}

#if !IS_OLD
/* UCX's runtime carries a region's rights over here. All of ours have the same. */
static void merge(void *pd, ucs_rcache_t *rcache, void *arg, ucs_rcache_region_t *super)
{
}
#endif

void cache_open(struct ibv_pd *pd, size_t max_bytes, size_t max_entries)
{
	static const ucs_rcache_ops_t ops = {
		.mem_reg = reg,
		.mem_dereg = dereg,
		.dump_region = dump,
#if !IS_OLD
		.merge = merge,
#endif
	};
	/* With UCS_RCACHE_FLAG_NO_PFN_CHECK, which its runtime does not set, it would never evict. */
	const ucs_rcache_params_t params = {
		.region_struct_size = sizeof(struct region),
		.ucm_events = UCM_EVENT_VM_UNMAPPED,
		.ops = &ops,
		.context = pd,
		.max_regions = max_entries,
		.max_size = max_bytes,
		.max_unreleased = SIZE_MAX,
#if IS_OLD
		.alignment = getpagesize(),
		.max_alignment = getpagesize(),
		.flags = UCS_RCACHE_FLAG_PURGE_ON_FORK,
#else
		.flags = UCS_RCACHE_FLAG_PURGE_ON_FORK | UCS_RCACHE_FLAG_NEED_LRU_LOCK,
#endif
	};

	page_size = getpagesize();
	require(ucs_rcache_create(&params, "workload", NULL, &cache) == UCS_OK, "ucs_rcache_create");
}

struct hold cache_get(void *addr, size_t len)
{
	ucs_rcache_region_t *super;

#if IS_OLD
	if (ucs_rcache_get(cache, addr, len, PROT_READ | PROT_WRITE, NULL, &super))
#else
	if (ucs_rcache_get(cache, addr, len, page_size, PROT_READ | PROT_WRITE, NULL, &super))
#endif
		fail("ucs_rcache_get");
	return (struct hold) { ((struct region *)super)->mr, super };
}

void cache_put(struct hold hold)
{
	ucs_rcache_region_put(cache, (ucs_rcache_region_t *)hold.reference);
}

void cache_close(void)
{
	ucs_rcache_destroy(cache);
}
