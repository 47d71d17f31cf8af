// SPDX-License-Identifier: MIT
/* The workload with no cache: every get registers, and every put deregisters. */
#include "measure.h"
#include "workload.h"

const char *const cache_name = "no cache";

static struct ibv_pd *domain;

void cache_open(struct ibv_pd *pd, size_t max_bytes, size_t max_entries)
{
	(void)max_bytes;
	(void)max_entries;
	domain = pd;
}

struct hold cache_get(void *addr, size_t len)
{
	struct ibv_mr *mr = ibv_reg_mr(domain, addr, len, WORKLOAD_ACCESS);

	require(!!mr, "ibv_reg_mr");
	return (struct hold) { .mr = mr };
}

void cache_put(struct hold hold)
{
	require(!ibv_dereg_mr(hold.mr), "ibv_dereg_mr");
}

void cache_close(void)
{
}
