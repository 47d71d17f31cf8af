// SPDX-License-Identifier: MIT
/*
 * What involves the kernel, in instructions: for a guest whose clock counts them.
 * Prints the rows of a Markdown table.
 *
 * The rows that compare 100,000 entries with 10,000 use a reg callback that costs nothing. Growth
 * as log n would give them a ratio of 1.25. An invalidation is a MADV_DONTNEED and a
 * usrcache_progress().
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <usrcache/verbs.h>

#include "../examples/loopback.h"
#include "null_device.h"

#define PAGE 4096UL
#define KIB64 (64UL << 10)
#define GIB (1UL << 30)
#define RUNS 5

/* The fewest instructions for one @step, in a few runs of @count: a timer tick spoils some. */
#define cost(count, step) ({						\
	double best = 1e18;						\
	for (int nth = 0; nth < RUNS; nth++) {				\
		uint64_t start = now_ns();				\
		double each;						\
		for (size_t i = 0; i < (count); i++)			\
			step;						\
		each = (double)(now_ns() - start) / (count);		\
		best = each < best ? each : best;			\
	}								\
	best;								\
})

static char *map(size_t len, int flags)
{
	char *addr = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			  -1, 0);

	require(addr != MAP_FAILED, "mmap");
	return addr;
}

static void row(const char *what, double ours, const char *against, double theirs)
{
	printf("| %s | %.0f | %s | %.0f | %.2f |\n", what, ours, against, theirs, ours / theirs);
}

static double hit_cost(enum usrcache_monitor monitor, size_t len)
{
	struct usrcache *cache = null_cache(monitor);
	char *buffer = map(len, 0);
	double hit;

	touch(cache, buffer, len);
	registrations = 0;
	hit = cost(1000, touch(cache, buffer, len));
	require(!registrations, "every lookup must hit");
	usrcache_destroy(cache);
	munmap(buffer, len);
	return hit;
}

static void hits(void)
{
	double small = hit_cost(USRCACHE_MONITOR_KERNEL, PAGE);

	row("Hit under KERNEL", small, "under MANUAL", hit_cost(USRCACHE_MONITOR_MANUAL, PAGE));
	row("Hit on 1 GiB", hit_cost(USRCACHE_MONITOR_KERNEL, GIB), "on 4 KiB", small);
}

static void bare_registration(struct ibv_pd *pd, void *addr)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, addr, KIB64, IBV_ACCESS_LOCAL_WRITE);

	require(mr && !ibv_dereg_mr(mr), "ibv_reg_mr");
}

static void misses(void)
{
	struct usrcache_attr attr = {
		.size = sizeof(attr), .monitor = USRCACHE_MONITOR_KERNEL, .max_entries = 16
	};
	struct usrcache_stats stats = { .size = sizeof(stats) };
	struct ibv_pd *pd = loopback_open_pd(NULL);
	char *buffers = map(64 * KIB64, MAP_POPULATE);
	struct usrcache *cache;
	double bare;

	require(pd && !usrcache_verbs_create(pd, &attr, &cache), "a verbs cache");
	bare = cost(64, bare_registration(pd, buffers + i * KIB64));
	for (size_t i = 0; i < 64; i++)
		touch(cache, buffers + i * KIB64, KIB64);
	row("64 KiB miss with eviction", cost(64, touch(cache, buffers + i * KIB64, KIB64)),
	    "`ibv_reg_mr` + `ibv_dereg_mr`", bare);
	usrcache_get_stats(cache, &stats);
	require(!stats.hits && stats.evictions == stats.misses - 16, "every miss must evict");
	usrcache_destroy(cache);
	loopback_close_pd(pd);
}

/* Of a touched page in the midst of the watches, where their tree is deepest. */
static double munmap_cost(char *page)
{
	double best = 1e18;

	for (int i = 0; i < 50; i++) {
		uint64_t start;
		double took;

		/* MAP_NORESERVE keeps it from merging with its neighbours. */
		require(mmap(page, PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == page,
			"mmap");
		*page = 1;
		start = now_ns();
		munmap(page, PAGE);
		took = (double)(now_ns() - start);
		best = took < best ? took : best;
	}
	return best;
}

static void drop(struct usrcache *cache, char *page)
{
	madvise(page, PAGE, MADV_DONTNEED);
	usrcache_progress(cache);
}

struct crowd {
	double miss, invalidation;
};

/* Kills and remakes entries from all over the first @entries pages. */
static struct crowd crowd_costs(struct usrcache *cache, char *pages, size_t entries)
{
	const size_t run = 20, sample = RUNS * run, gap = entries / sample / 2 * PAGE;
	struct crowd crowd;
	char *page = pages;

	crowd.invalidation = cost(run, drop(cache, page += gap));
	for (page = pages; page < pages + sample * gap;)
		*(page += gap) = 1;
	page = pages;
	registrations = 0;
	crowd.miss = cost(run, touch(cache, page += gap, PAGE));
	require(registrations == sample, "every dropped page must miss");
	return crowd;
}

static long number_after(const char *path, const char *key)
{
	FILE *file = fopen(path, "r");
	char line[256];
	long value = 0;

	require(!!file, path);
	while (!value && fgets(line, sizeof(line), file))
		if (!strncmp(line, key, strlen(key)))
			value = strtol(line + strlen(key), NULL, 10);
	fclose(file);
	return value;
}

static void crowds(void)
{
	const size_t few = 10000, many = 100000, hole = many * 2 / 3;
	char *pages = map((many + 1) * PAGE, MAP_POPULATE);
	double alone = munmap_cost(pages + hole * PAGE);
	struct usrcache *cache = null_cache(USRCACHE_MONITOR_KERNEL);
	long slab = number_after("/proc/meminfo", "Slab:");
	struct crowd small, large;
	size_t i;

	for (i = 0; i < few; i++)
		touch(cache, pages + i * PAGE, PAGE);
	small = crowd_costs(cache, pages, few);
	for (; i <= many; i++)
		if (i != hole)
			touch(cache, pages + i * PAGE, PAGE);
	slab = number_after("/proc/meminfo", "Slab:") - slab;
	large = crowd_costs(cache, pages, many);

	row("`munmap` among 100,000 watches", munmap_cost(pages + hole * PAGE), "with none", alone);
	row("Miss among 100,000 entries", large.miss, "among 10,000", small.miss);
	row("Invalidation among 100,000", large.invalidation, "among 10,000", small.invalidation);
	printf("\nKernel slab memory for a watch of one page: %ld bytes\n", slab * 1024 / (long)many);
	usrcache_destroy(cache);
}

/* The index is at its emptiest just after it has doubled, so look all the way up. */
static long worst_bytes_per_entry(size_t pages)
{
	long before = number_after("/proc/self/smaps_rollup", "Anonymous:"), worst = 0;
	struct usrcache *cache = null_cache(USRCACHE_MONITOR_MANUAL);

	for (size_t n = 1; n <= 100000; n++) {
		char *addr = (char *)GIB + n * (pages + 1) * PAGE;

		touch(cache, addr, pages * PAGE);
		touch(cache, addr, pages * PAGE);
		if (n >= 10000 && n % 1000 == 0) {
			long now = number_after("/proc/self/smaps_rollup", "Anonymous:");
			long each = (now - before) * 1024 / (long)n;

			worst = each > worst ? each : worst;
		}
	}
	usrcache_destroy(cache);
	return worst;
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "memory")) {
		/* 23 pages take as many index slots as any length does. */
		printf("Library memory for an entry, at most: %ld bytes (4 KiB), ",
		       worst_bytes_per_entry(1));
		printf("%ld (64 KiB), ", worst_bytes_per_entry(16));
		printf("%ld (92 KiB)\n", worst_bytes_per_entry(23));
		return 0;
	}
	printf("| Guest instructions | | Against | | Ratio |\n|---|--:|---|--:|--:|\n");
	if (argc > 1 && !strcmp(argv[1], "miss")) {
		misses();
		return 0;
	}
	hits();
	misses();
	crowds();
	return 0;
}
