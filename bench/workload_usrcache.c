// SPDX-License-Identifier: MIT
/* The workload over our verbs cache, watched by the module. */
#include <usrcache/verbs.h>

#include "measure.h"
#include "workload.h"

const char *const cache_name = "usrcache";

static struct usrcache *cache;

void cache_open(struct ibv_pd *pd, size_t max_bytes, size_t max_entries)
{
	const struct usrcache_attr attr = {
		.size = sizeof(attr),
		.monitor = USRCACHE_MONITOR_KERNEL,
		.max_bytes = max_bytes,
		.max_entries = max_entries,
	};

	if (usrcache_verbs_create(pd, &attr, &cache))
		fail(usrcache_last_error());
}

struct hold cache_get(void *addr, size_t len)
{
	const struct usrcache_reg *reg;

	if (usrcache_get(cache, addr, len, WORKLOAD_ACCESS, &reg))
		fail(usrcache_last_error());
	return (struct hold) { usrcache_verbs_mr(reg), reg };
}

void cache_put(struct hold hold)
{
	usrcache_put(cache, hold.reference);
}

void cache_close(void)
{
	if (usrcache_destroy(cache))
		fail(usrcache_last_error());
}
