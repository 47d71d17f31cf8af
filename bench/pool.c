// SPDX-License-Identifier: MIT
/*
 * Large registrations beside bare verbs, for root in a guest whose clock counts instructions.
 *
 * An adapter is a protection domain of soft-RoCE with a cache of its own. The memory has been
 * written, and each figure is the least of a few runs.
 */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <usrcache/verbs.h>

#include "../examples/loopback.h"
#include "core/util.h"
#include "null_device.h"

#define PAGE 4096UL
#define SMALL (64UL << 10)
#define HUGE_PAGE (2UL << 20)
#define POOL (256UL << 20)
#define GIB (1UL << 30)
#define ADAPTERS 4
#define RUNS 3

enum backing { SMALL_PAGES, THP, HUGETLB };

static const char *const backings[] = { "small pages", "THP", "hugetlb" };
static struct ibv_pd *pds[ADAPTERS];

static long meminfo_kib(const char *key)
{
	FILE *file = fopen("/proc/meminfo", "r");
	char line[256];
	long value = 0;

	require(!!file, "/proc/meminfo");
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, key, strlen(key)))
			value = strtol(line + strlen(key), NULL, 10);
	fclose(file);
	return value;
}

static void reserve_huge_pages(size_t len)
{
	FILE *file = fopen("/proc/sys/vm/nr_hugepages", "w");

	require(file && fprintf(file, "%zu\n", len / HUGE_PAGE) > 0 && !fclose(file), "nr_hugepages");
}

static char *map(size_t len, enum backing backing)
{
	long huge = meminfo_kib("AnonHugePages:");
	char *addr;

	reserve_huge_pages(backing == HUGETLB ? len : 0);
	/* Always at one aligned address, where nothing else is. */
	addr = mmap((void *)(64 * GIB), len, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | (backing == HUGETLB ? MAP_HUGETLB : 0),
		    -1, 0);
	require(addr != MAP_FAILED, "mmap");
	require(backing != THP || !madvise(addr, len, MADV_HUGEPAGE), "MADV_HUGEPAGE");
	for (size_t at = 0; at < len; at += PAGE)
		addr[at] = 1;
	require(backing != THP || (size_t)(meminfo_kib("AnonHugePages:") - huge) >= len >> 10, "huge pages");
	return addr;
}

static struct usrcache *verbs_cache(struct ibv_pd *pd, size_t max_entries)
{
	const struct usrcache_attr attr = {
		.size = sizeof(attr), .monitor = USRCACHE_MONITOR_KERNEL,
		.max_entries = max_entries, .max_bytes = SIZE_MAX,
	};
	struct usrcache *cache;

	if (usrcache_verbs_create(pd, &attr, &cache))
		fail(usrcache_last_error());
	return cache;
}

static void register_bare(void *addr, size_t len, int adapters)
{
	struct ibv_mr *mrs[ADAPTERS];

	for (int i = 0; i < adapters; i++) {
		mrs[i] = ibv_reg_mr(pds[i], addr, len, IBV_ACCESS_LOCAL_WRITE);
		require(!!mrs[i], "ibv_reg_mr");
	}
	for (int i = 0; i < adapters; i++)
		require(!ibv_dereg_mr(mrs[i]), "ibv_dereg_mr");
}

static void register_cached(struct usrcache *const *caches, void *addr, size_t len, int adapters)
{
	size_t evicted;

	for (int i = 0; i < adapters; i++)
		touch(caches[i], addr, len);
	for (int i = 0; i < adapters; i++)
		require(!usrcache_evict(caches[i], 1, &evicted) && evicted, "the pool must be cached");
}

static void keep_least(double *least, uint64_t start)
{
	double took = (double)(now_ns() - start);

	*least = *least && *least < took ? *least : took;
}

static void first_gets(enum backing backing)
{
	struct usrcache *caches[ADAPTERS];
	char *pool = map(POOL, backing);

	for (int i = 0; i < ADAPTERS; i++)
		caches[i] = verbs_cache(pds[i], 16);
	for (int adapters = 1; adapters <= ADAPTERS; adapters *= ADAPTERS) {
		double bare = 0, ours = 0;

		for (int run = 0; run < RUNS; run++) {
			uint64_t start = now_ns();

			register_bare(pool, POOL, adapters);
			keep_least(&bare, start);
			start = now_ns();
			register_cached(caches, pool, POOL, adapters);
			keep_least(&ours, start);
		}
		printf("| 256 MiB of %s, %d adapter%s | %.0f | %.0f | %.2f |\n", backings[backing], adapters,
		       adapters > 1 ? "s" : "", ours, bare, ours / bare);
	}
	for (int i = 0; i < ADAPTERS; i++)
		usrcache_destroy(caches[i]);
	munmap(pool, POOL);
}

/* Each watch has a length of its own, so that none can use another's pins. */
static void module_memory(char *pool, enum backing backing)
{
	struct usrcache *caches[32];
	const size_t count = ARRAY_SIZE(caches);
	long kib;

	for (size_t i = 0; i < count; i++)
		caches[i] = null_cache(USRCACHE_MONITOR_KERNEL);
	kib = meminfo_kib("Slab:") + meminfo_kib("VmallocUsed:");
	for (size_t i = 0; i < count; i++)
		touch(caches[i], pool + PAGE, GIB - (i + 2) * PAGE);
	kib = meminfo_kib("Slab:") + meminfo_kib("VmallocUsed:") - kib;
	printf("| The module's KiB for 1 GiB of %s | %ld | | |\n", backings[backing], kib / (long)count);
	for (size_t i = 0; i < count; i++)
		usrcache_destroy(caches[i]);
}

/* MADV_FREE is reported as a change, but leaves a pinned page where it is. */
static double harmless_events(char *pool, size_t len, int pages)
{
	struct usrcache *cache = null_cache(USRCACHE_MONITOR_KERNEL);
	struct pollfd event = { .events = POLLIN };
	double least = 0;

	require(!usrcache_fd(cache, &event.fd), "usrcache_fd");
	touch(cache, pool, len);
	require(!madvise(pool, PAGE, MADV_FREE) && poll(&event, 1, 0) == 1, "there must be an event");
	touch(cache, pool, len);
	registrations = 0;
	for (int run = 0; run < RUNS; run++) {
		uint64_t start = now_ns();

		for (int i = 0; i < pages; i++)
			require(!madvise(pool + i * (len - PAGE), PAGE, MADV_FREE), "MADV_FREE");
		touch(cache, pool, len);
		keep_least(&least, start);
	}
	require(!registrations, "a harmless event must cost no registration");
	usrcache_destroy(cache);
	return least;
}

static void large_watch(enum backing backing)
{
	char *pool = map(GIB, backing);

	module_memory(pool, backing);
	for (int pages = 1; pages <= 2 && backing == SMALL_PAGES; pages++) {
		double large = harmless_events(pool, GIB, pages), small = harmless_events(pool, SMALL, pages);

		printf("| A harmless event %s of 1 GiB, and a get; against 64 KiB | %.0f | %.0f | %.2f |\n",
		       pages > 1 ? "at each end" : "on one page", large, small, large / small);
	}
	munmap(pool, GIB);
}

struct bystander {
	struct usrcache *cache;		/* NULL for bare verbs */
	char *buffers;
	bool stop;
	uint64_t worst;
};

/* It misses every 200,000 instructions. The guest has one processor, so it has a higher priority. */
static void *register_small(void *arg)
{
	const struct sched_param priority = { .sched_priority = 1 };
	struct bystander *bystander = arg;

	require(!pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority), "SCHED_FIFO");
	for (size_t i = 0; !READ_ONCE(bystander->stop); i++) {
		char *buffer = bystander->buffers + i % 64 * SMALL;
		uint64_t start;

		nanosleep(&(struct timespec) { .tv_nsec = 200000 }, NULL);
		start = now_ns();
		if (bystander->cache)
			touch(bystander->cache, buffer, SMALL);
		else
			register_bare(buffer, SMALL, 1);
		bystander->worst = max_size(bystander->worst, now_ns() - start);
	}
	return NULL;
}

enum trial { WRITTEN, ONLY_READ, UNMAPPED };

static const char *const trials[] = { "", " that was only read", " that is unmapped while held" };

/* The longest small registration, while this thread registers a pool and deregisters it. */
static double longest_stall(struct usrcache *cache, enum trial trial)
{
	static char buffers[64 * SMALL] __aligned(PAGE);
	struct bystander bystander = { .cache = cache, .buffers = memset(buffers, 1, sizeof(buffers)) };
	char *pool = map(3 * POOL, SMALL_PAGES);
	const struct usrcache_reg *reg = NULL;
	struct ibv_mr *mr = NULL;
	pthread_t thread;

	if (trial == ONLY_READ) {
		madvise(pool, 3 * POOL, MADV_DONTNEED);
		for (size_t at = 0; at < 3 * POOL; at += PAGE)
			require(!READ_ONCE(pool[at]), "the zero page");
	}
	require(!pthread_create(&thread, NULL, register_small, &bystander), "a thread");
	if (cache)
		require(!usrcache_get(cache, pool, 3 * POOL, USRCACHE_LOCAL_WRITE, &reg), "usrcache_get");
	else
		mr = ibv_reg_mr(pds[0], pool, 3 * POOL, IBV_ACCESS_LOCAL_WRITE);
	if (trial == UNMAPPED)
		munmap(pool, 3 * POOL);
	if (cache)
		usrcache_put_evict(cache, reg);
	else
		require(mr && !ibv_dereg_mr(mr), "ibv_reg_mr");
	WRITE_ONCE(bystander.stop, true);
	pthread_join(thread, NULL);
	munmap(pool, 3 * POOL);
	return (double)bystander.worst;
}

static void stalls(void)
{
	struct usrcache *cache = verbs_cache(pds[0], 16);

	for (enum trial trial = WRITTEN; trial <= UNMAPPED; trial++) {
		double bare = longest_stall(NULL, trial), ours = longest_stall(cache, trial);

		printf("| The longest 64 KiB miss beside one of 768 MiB%s | %.0f | %.0f | %.2f |\n",
		       trials[trial], ours, bare, ours / bare);
	}
	usrcache_destroy(cache);
}

int main(void)
{
	for (int i = 0; i < ADAPTERS; i++) {
		pds[i] = loopback_open_pd(NULL);
		require(!!pds[i], "an RDMA device");
	}
	puts("| Guest instructions | usrcache | Bare verbs | Ratio |\n|---|--:|--:|--:|");
	for (enum backing backing = SMALL_PAGES; backing <= HUGETLB; backing++)
		first_gets(backing);
	/* Small pages come last: the slabs that they leave would hide the little that huge ones take. */
	large_watch(THP);
	large_watch(SMALL_PAGES);
	stalls();
	return 0;
}
