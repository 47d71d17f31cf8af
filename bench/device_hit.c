// SPDX-License-Identifier: MIT
/*
 * A hit in device memory beside the identity query that it must make. The stand-in provider
 * spends a set time in a chain of multiplications, which ends before it answers.
 */
#include <stdio.h>
#include <usrcache/memory.h>

#include "core/util.h"
#include "null_device.h"

#define BASE ((char *)(1UL << 40))
#define ALLOCATION (2UL << 20)
#define LOOKUPS 16384
#define TURNS 1000

/* Makes the compiler work a variable out here, and forget how. It emits no instruction. */
#define hide_value(x) ({ __asm__ volatile("" : "+r"(x)); })

static unsigned int rounds;
static char *addresses[LOOKUPS];

static __noinline int identify(void *ctx, const void *addr, uint64_t *id)
{
	uint64_t work = (uintptr_t)addr, zero = 0;

	(void)ctx;
	hide_value(zero);
	for (unsigned int i = 0; i < rounds; i++) {
		work *= work;
		hide_value(work);
	}
	*id = (uintptr_t)addr / ALLOCATION + (work & zero);
#ifdef __x86_64__
	/* A driver takes a lock. Without this, one query's chain would overlap the next one's. */
	__builtin_ia32_lfence();
#endif
	return 0;
}

static int query(void *ctx, const void *addr, struct usrcache_allocation *allocation)
{
	allocation->addr = (void *)((uintptr_t)addr & -ALLOCATION);
	allocation->len = ALLOCATION;
	return identify(ctx, addr, &allocation->id);
}

static struct usrcache_provider provider = {
	.size = sizeof(provider),
	.query = query,
	.identify = identify,
};

static void run_query(void *arg, int thread, size_t count)
{
	uint64_t id;

	(void)arg;
	(void)thread;
	for (size_t i = 0; i < count; i++)
		if (READ_ONCE(provider.identify)(NULL, addresses[i], &id))
			fail("identify");
}

static void run_hit(void *cache, int thread, size_t count)
{
	(void)thread;
	for (size_t i = 0; i < count; i++)
		touch(cache, addresses[i], 256);
}

static struct usrcache *device_cache(void)
{
	const struct usrcache_provider *providers[] = { &provider };
	const struct usrcache_attr attr = {
		.size = sizeof(attr),
		.reg = null_reg,
		.dereg = null_dereg,
		.ctx = &registrations,
		.monitor = USRCACHE_MONITOR_MANUAL,
		.providers = providers,
		.nr_providers = 1,
	};
	struct usrcache *cache;
	int err = usrcache_create(&attr, &cache);

	require(!err, usrcache_last_error());
	return cache;
}

static void compare(size_t allocations)
{
	struct usrcache *cache = device_cache();
	struct contestant contestants[] = {
		{ "query", run_query, NULL, 0 },
		{ "hit", run_hit, cache, 0 },
	};
	double query_ns, hit_ns;

	for (size_t i = 0; i < LOOKUPS; i++) {
		uint64_t random = (i + 1) * GOLDEN_RATIO;

		addresses[i] = BASE + (random >> 40) % allocations * ALLOCATION + (random >> 20) % (ALLOCATION - 256);
	}
	registrations = 0;
	measure(contestants, ARRAY_SIZE(contestants), 1, LOOKUPS, TURNS);
	require(registrations == allocations, "one registration for each allocation");
	query_ns = contestants[0].best_ns;
	hit_ns = contestants[1].best_ns;
	printf("| %zu | %.1f | %.1f | %.1f | %.2f |\n", allocations, query_ns, hit_ns, hit_ns - query_ns,
	       hit_ns / query_ns);
	usrcache_destroy(cache);
}

/* Makes a query take about @ns. */
static void calibrate(double ns)
{
	struct contestant alone = { "query", run_query, NULL, 0 };

	rounds = 0;
	do {
		rounds += 2;
		alone.best_ns = 0;
		measure(&alone, 1, 1, 1024, 50);
	} while (alone.best_ns < ns);
}

int main(void)
{
	puts("| Allocations | Bare query, ns | Get and put, ns | Added | Ratio |\n|--:|--:|--:|--:|--:|");
	for (int ns = 50; ns <= 100; ns += 50) {
		calibrate(ns);
		compare(1);
		compare(1000);
	}
	return 0;
}
