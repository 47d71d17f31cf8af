// SPDX-License-Identifier: MIT
/*
 * Counts registrations where they reach libibverbs, so that no cache is taken at its word.
 * The program's definitions of these calls come before the library's.
 */
#include <dlfcn.h>

#include "core/util.h"
#include "measure.h"
#include "workload.h"

/* The header's macro picks one of the two calls below. */
#undef ibv_reg_mr

struct device_use device_use;

/* By the kernel's number for a region. Our verbs cache clears mr->length before it deregisters. */
static size_t lengths[1 << 14];

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	static typeof(ibv_reg_mr_iova2) *real;
	struct ibv_mr *mr;

	if (!real)
		real = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");
	mr = real(pd, addr, length, iova, access);
	if (!mr)
		return NULL;
	require(mr->handle < ARRAY_SIZE(lengths), "too many regions");
	lengths[mr->handle] = length;
	device_use.registrations++;
	device_use.bytes += length;
	if (device_use.bytes > device_use.peak_bytes)
		device_use.peak_bytes = device_use.bytes;
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	static typeof(ibv_dereg_mr) *real;

	if (!real)
		real = dlsym(RTLD_NEXT, "ibv_dereg_mr");
	device_use.bytes -= lengths[mr->handle];
	return real(mr);
}
