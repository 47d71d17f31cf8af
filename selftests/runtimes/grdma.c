// SPDX-License-Identifier: GPL-2.0-only
/*
 * Open MPI 4.1's own cache over libfabric, used as its btl/ofi uses it. This stands in for that
 * transport, since none of 4.1's that have the cache will run on soft-RoCE.
 */
#include <opal_config.h>
#include <opal/mca/common/ofi/common_ofi.h>
#include <opal/mca/rcache/base/base.h>
#include <opal/runtime/opal.h>

#include "runtime.h"
#include "upper_cache.h"

struct registration {
	mca_rcache_base_registration_t base;
	struct fid_mr *mr;
};

static mca_rcache_base_module_t *rcache;

static int register_mem(void *domain, void *addr, size_t len, mca_rcache_base_registration_t *base)
{
	return fi_mr_reg(domain, addr, len, FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ, 0, 0, 0,
			 &((struct registration *)base)->mr, NULL) ? OPAL_ERROR : OPAL_SUCCESS;
}

static int deregister_mem(void *domain, mca_rcache_base_registration_t *base)
{
	(void)domain;
	return fi_close(&((struct registration *)base)->mr->fid) ? OPAL_ERROR : OPAL_SUCCESS;
}

static void prepare(void)
{
	must(!opal_init(NULL, NULL) && !mca_base_framework_open(&opal_rcache_base_framework, 0));
	must(!opal_common_ofi_open() && !opal_common_ofi_export_memory_monitor());
}

static void open_cache(struct fid_domain *domain)
{
	mca_rcache_base_resources_t resources = {
		.cache_name = "test",
		.reg_data = domain,
		.sizeof_reg = sizeof(struct registration),
		.register_mem = register_mem,
		.deregister_mem = deregister_mem,
	};

	rcache = mca_rcache_base_module_create("grdma", NULL, &resources);
	must(rcache);
}

static void close_cache(void)
{
	must(!mca_rcache_base_module_destroy(rcache));
}

static void *get(const void *buffer, size_t len, void **descriptor)
{
	mca_rcache_base_registration_t *base;

	must(!rcache->rcache_register(rcache, (void *)buffer, len, 0, MCA_RCACHE_ACCESS_ANY, &base));
	*descriptor = fi_mr_desc(((struct registration *)base)->mr);
	return base;
}

static void put(void *registration)
{
	must(!rcache->rcache_deregister(rcache, registration));
}

static const struct upper_cache grdma = { prepare, open_cache, close_cache, get, put };

const struct upper_cache *upper_cache = &grdma;
