// SPDX-License-Identifier: MIT
/*
 * With no thread of our own we cannot notify libfabric in time, so we depend on
 * being asked before each hit. This refuses whatever might not ask, or cannot do
 * with a registration that is not cached.
 */
#include <string.h>

#include "core/error.h"
#include "support.h"

/* After ours, or they would define container_of() first. */
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#define OLDEST_LIBFABRIC FI_VERSION(1, 17)

#define DOES_NOT_ASK "may use a stale registration without asking"

static const struct {
	const char *name;
	uint32_t works_since;
	const char *trouble;
} doubtful_providers[] = {
	/* Its cache of receive buffers has a lookup of its own. */
	{ "opx", UINT32_MAX, DOES_NOT_ASK },
	/* It uses ofi_mr_cache_find(). */
	{ "cxi", FI_VERSION(1, 20), DOES_NOT_ASK },
	/* It looks for the target of an incoming atomic in the cache, and nowhere else. */
	{ "lpp", UINT32_MAX, "needs every registration cached" },
};

/* 0 if the provider has a device here and FI_PROVIDER allows it. */
static int find_provider(const char *name)
{
	struct fi_info *hints = fi_allocinfo(), *found = NULL;
	int err = -FI_ENOMEM;

	if (!hints)
		return err;
	/* Whatever it demands of a program. */
	hints->mode = ~0ULL;
	hints->domain_attr->mode = ~0ULL;
	hints->domain_attr->mr_mode = ~3;	/* the low bits are whole modes, from before 1.5 */
	hints->fabric_attr->prov_name = strdup(name);
	if (hints->fabric_attr->prov_name)
		err = fi_getinfo(OLDEST_LIBFABRIC, NULL, NULL, 0, hints, &found);
	fi_freeinfo(found);
	fi_freeinfo(hints);
	return err;
}

int usrc_check_libfabric(void)
{
	uint32_t version = fi_version();

	if (version < OLDEST_LIBFABRIC)
		return usrc_fail(-EOPNOTSUPP, "libfabric %u.%u is too old: use 1.17 or later.",
				 FI_MAJOR(version), FI_MINOR(version));

	for (size_t i = 0; i < ARRAY_SIZE(doubtful_providers); i++) {
		const char *name = doubtful_providers[i].name;
		int err;

		if (version >= doubtful_providers[i].works_since)
			continue;
		err = find_provider(name);
		if (err == -FI_ENOMEM)
			return usrc_fail(-ENOMEM, "libfabric is out of memory: free some and try again.");
		if (err != -FI_ENODATA)
			return usrc_fail(-EOPNOTSUPP,
					 "libfabric's %s provider %s: exclude it with FI_PROVIDER, or keep libfabric's own monitor.",
					 name, doubtful_providers[i].trouble);
	}
	return 0;
}
