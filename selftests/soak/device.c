// SPDX-License-Identifier: GPL-2.0-only
/*
 * RDMA from a stand-in for device memory, which is freed and allocated again at the same addresses.
 *
 * Nothing is mapped at those addresses. The bytes lie in a view elsewhere, which the adapter
 * registers under the device's addresses. So only the provider can tell the cache of a change.
 */
#include <errno.h>

#include "soak.h"
#include "tests/fake.h"
#include "tests/fake_gpu.h"

#define DEVICE_BASE ((char *)(128UL << 30))
#define ALLOCATION (64UL << 10)
#define NR_ALLOCATIONS 16
#define MAX_TRANSFER (32UL << 10)

static struct fake_gpu gpu;
static struct usrcache *cache;
static char *view;
/* Each is held to use an allocation or to replace it. They are taken in order. */
static pthread_mutex_t locks[NR_ALLOCATIONS];

static int reg_view(void *ctx, const struct usrcache_request *what, void **handle)
{
	/* For writing, so that the pages are the view's own, whatever the other jobs have done. */
	*handle = ibv_reg_mr_iova2(soak.pd, view + ((char *)what->addr - DEVICE_BASE), what->len,
				   (uintptr_t)what->addr, IBV_ACCESS_LOCAL_WRITE);
	return *handle ? 0 : -errno;
}

static int dereg_view(void *ctx, void *handle)
{
	return ibv_dereg_mr(handle);
}

static void allocate(size_t index)
{
	map_anon(view + index * ALLOCATION, ALLOCATION);
	gpu_alloc(&gpu, DEVICE_BASE + index * ALLOCATION, ALLOCATION, 0);
}

static void create(void)
{
	struct usrcache_attr attr = {
		.size = sizeof(attr),
		.reg = reg_view,
		.dereg = dereg_view,
		.max_device_bytes = NR_ALLOCATIONS * ALLOCATION * 3 / 4,
	};

	gpu_init(&gpu, &attr);
	must(!usrcache_create(&attr, &cache));
	view = map_anon(NULL, NR_ALLOCATIONS * ALLOCATION);
	for (size_t i = 0; i < NR_ALLOCATIONS; i++) {
		pthread_mutex_init(&locks[i], NULL);
		allocate(i);
	}
}

static bool destroy(void)
{
	struct usrcache_stats stats = stats_of(cache);

	must(!usrcache_destroy(cache));
	printf(", %llu hits, %llu invalidations, %llu evictions", (unsigned long long)stats.device_hits,
	       (unsigned long long)stats.device_invalidations, (unsigned long long)stats.device_evictions);
	return stats.device_hits && stats.device_invalidations && stats.device_evictions;
}

static void start(struct worker *worker)
{
	worker->state = malloc(sizeof(struct adapter));
	must(worker->state);
	adapter_open(worker->state, soak.pd);
}

static void stop(struct worker *worker)
{
	adapter_close(worker->state);
	free(worker->state);
}

/* A transfer starts in one allocation, and may run on into the next. */
static void transfer(struct worker *worker)
{
	size_t index = roll(&worker->dice, NR_ALLOCATIONS - 1);
	size_t offset = index * ALLOCATION + roll(&worker->dice, ALLOCATION);
	size_t len = 1 + roll(&worker->dice, MAX_TRANSFER);
	struct adapter *adapter = worker->state;
	const struct usrcache_reg *reg;

	pthread_mutex_lock(&locks[index]);
	pthread_mutex_lock(&locks[index + 1]);
	if (one_in(&worker->dice, 8))
		allocate(index + roll(&worker->dice, 2));
	fill(view + offset, len, dice_bits(&worker->dice));
	must(!usrcache_get(cache, DEVICE_BASE + offset, len, 0, &reg));
	must(!loopback_rdma(&adapter->link, IBV_WR_RDMA_WRITE, DEVICE_BASE + offset,
			    ((struct ibv_mr *)reg->handle)->lkey, adapter->inbox->addr,
			    adapter->inbox->rkey, len));
	usrcache_put(cache, reg);
	check_bytes(adapter->inbox->addr, view + offset, len);
	pthread_mutex_unlock(&locks[index + 1]);
	pthread_mutex_unlock(&locks[index]);
}

const struct job device_job = {
	.name = "device memory",
	.threads = 2,
	.pause_ms = 5,
	.create = create,
	.start = start,
	.step = transfer,
	.stop = stop,
	.destroy = destroy,
};
