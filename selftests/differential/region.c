// SPDX-License-Identifier: GPL-2.0-only
/* Registering memory, through libibverbs or through the library, and checking what the adapter sees. */
#include <pthread.h>
#include <string.h>

#include "preload/counts.h"
#include "program.h"

#define ALL_RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

static struct usrcache *cache;
static struct ibv_pd *pd;

/* The lock is held to use the other three. No cache serves the inbox, so it is the judge. */
static pthread_mutex_t link_lock = PTHREAD_MUTEX_INITIALIZER;
static struct loopback connection;
static struct ibv_mr *inbox;
static uint64_t last_pattern;

void regions_start(int monitor)
{
	struct usrcache_attr attr = { .size = sizeof(attr), .monitor = monitor };

	pd = job_pd();
	inbox = ibv_reg_mr(pd, map_anon(NULL, MAX_TRANSFER_BYTES), MAX_TRANSFER_BYTES,
			   ALL_RIGHTS | IBV_ACCESS_MW_BIND);
	must(inbox && !loopback_create(&connection, pd));
	must(monitor < 0 || !usrcache_verbs_create(pd, &attr, &cache));
}

uint64_t regions_hits(void)
{
	struct usrcache_stats stats = { .size = sizeof(stats) };

	return cache && !usrcache_get_stats(cache, &stats) ? stats.hits : HITS();
}

void runtime_progress(void)
{
	must(!cache || !usrcache_progress(cache));
}

void runtime_evict(void)
{
	must(!cache || !usrcache_evict(cache, SIZE_MAX, NULL));
}

int region_get(struct region *region, char *addr, size_t len, int access)
{
	int err;

	*region = (struct region) { .addr = addr, .len = len, .access = access };
	if (!cache) {
		region->mr = ibv_reg_mr(pd, addr, len, access);
		return region->mr ? 0 : errno;
	}
	err = usrcache_get(cache, addr, len, access, &region->reg);
	if (!err)
		region->mr = usrcache_verbs_mr(region->reg);
	return -err;
}

/* Half of the slices are the whole buffer, so that there are hits for remote rights too. */
int region_get_slice(struct region *region, const struct buffer *buffer, struct dice *dice)
{
	static const int accesses[] = { 0, IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_LOCAL_WRITE, ALL_RIGHTS };
	size_t len = min_size(buffer->len, MAX_BUFFER_BYTES), offset = 0;

	if (!buffer->addr)
		return ENOMEM;
	if (one_in(dice, 2)) {
		offset = roll(dice, len);
		len = 1 + roll(dice, len - offset);
	}
	return region_get(region, buffer->addr + offset, len, pick(dice, accesses));
}

int region_put(struct region *region)
{
	int err = 0;

	if (region->mr && cache)
		usrcache_put(cache, region->reg);
	else if (region->mr)
		err = ibv_dereg_mr(region->mr);
	region->mr = NULL;
	return err;
}

int region_transfer(const struct region *region, struct dice *dice)
{
	size_t offset = roll(dice, region->len), len = min_size(region->len - offset, MAX_TRANSFER_BYTES);
	bool receives = one_in(dice, 2) && region->access;
	char *addr = region->addr + offset;
	int err;

	pthread_mutex_lock(&link_lock);
	fill(addr, len, ++last_pattern);
	fill(inbox->addr, len, ++last_pattern);
	if (receives && region->access == ALL_RIGHTS)
		err = -loopback_rdma(&connection, IBV_WR_RDMA_WRITE, inbox->addr, inbox->lkey, addr,
				     region->mr->rkey, len);
	else
		err = -loopback_rdma(&connection, receives ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, addr,
				     region->mr->lkey, inbox->addr, inbox->rkey, len);
	if (!err && memcmp(addr, inbox->addr, len) != 0)
		err = WRONG_RESULT;
	pthread_mutex_unlock(&link_lock);
	return err;
}
