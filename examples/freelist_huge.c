// SPDX-License-Identifier: MIT
/*
 * A free list whose slabs are huge pages, which spares the adapter's translation
 * cache. It needs one free 2 MiB page: see /proc/sys/vm/nr_hugepages.
 */
#include <err.h>
#include <errno.h>
#include <linux/mman.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <usrcache/freelist.h>
#include <usrcache/verbs.h>

#include "loopback.h"

#define HUGE_PAGE (2UL << 20)
#define PAYLOAD 8192
#define PER_PAGE (HUGE_PAGE / PAYLOAD)

static int huge_alloc(void *ctx, size_t *len, size_t align, void **addr)
{
	(void)ctx;
	if (align > HUGE_PAGE)
		return -EINVAL;
	/* The list fills all that we give it. */
	*len = (*len + HUGE_PAGE - 1) & -HUGE_PAGE;
	*addr = mmap(NULL, *len, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0);
	return *addr == MAP_FAILED ? -errno : 0;
}

static void huge_free(void *ctx, void *addr, size_t len)
{
	(void)ctx;
	munmap(addr, len);
}

static void check(int result)
{
	if (result)
		errx(1, "%s", usrcache_last_error());
}

static void copy_by_rdma(struct ibv_pd *pd, struct usrcache_item *from, struct usrcache_item *to)
{
	struct loopback link;

	memset(from->payload, 'h', PAYLOAD);
	if (loopback_create(&link, pd) ||
	    loopback_rdma(&link, IBV_WR_RDMA_WRITE, from->payload, usrcache_verbs_lkey(from->regs[0]),
			  to->payload, usrcache_verbs_rkey(to->regs[0]), PAYLOAD) ||
	    memcmp(from->payload, to->payload, PAYLOAD) != 0)
		errx(1, "the RDMA write did not arrive");
	loopback_destroy(&link);
}

int main(int argc, char **argv)
{
	struct ibv_pd *pd = loopback_open_pd(argc > 1 ? argv[1] : NULL);
	struct usrcache_stats device = { .size = sizeof(device) };
	struct usrcache_item *items[PER_PAGE];
	struct usrcache_freelist *list;
	struct usrcache *cache;
	const struct usrcache_freelist_attr attr = {
		.size = sizeof(attr),
		.payload_size = PAYLOAD,
		.initial = 1,
		.caches = &cache,
		.n_caches = 1,
		.access = USRCACHE_REMOTE_WRITE,
		.slab_alloc = huge_alloc,
		.slab_free = huge_free,
	};
	size_t freed;

	if (!pd)
		errx(1, "found no active RDMA port: see ibv_devinfo");
	check(usrcache_verbs_create(pd, NULL, &cache));
	check(usrcache_freelist_create(&attr, &list));

	check(usrcache_freelist_get_bulk(list, items, PER_PAGE));
	copy_by_rdma(pd, items[0], items[PER_PAGE - 1]);
	check(usrcache_freelist_put_bulk(list, items, PER_PAGE));

	check(usrcache_freelist_trim(list, 0, &freed));
	check(usrcache_get_stats(cache, &device));
	printf("%zu buffers in a huge page: %zu registration made, %zu undone by trimming\n", freed,
	       (size_t)device.registrations, (size_t)device.deregistrations);

	check(usrcache_freelist_destroy(list));
	check(usrcache_destroy(cache));
	loopback_close_pd(pd);
	return freed != PER_PAGE || device.registrations != 1 || device.deregistrations != 1;
}
