// SPDX-License-Identifier: MIT
/*
 * The slowest hits, while another thread misses, unmaps and evicts in the same cache as fast
 * as it can. Prints a Markdown table. It uses the module if that is loaded, and otherwise
 * reports each unmap itself.
 *
 * Each hit is timed singly, so its time includes one reading of the clock. With one use of each
 * buffer no entry needs a membarrier(), and the slowest hits are those that find an event pending
 * and take the lock. With two uses, every miss costs a membarrier().
 *
 * Registering takes no time here, so misses come faster than an adapter's can. The other thread
 * never touches its buffers, so its unmaps interrupt nobody. A real unmap does, to flush the TLB.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/util.h"
#include "null_device.h"

#define REGION (64UL << 10)
#define STRIDE (REGION + 4096)
#define MESSAGE 256
#define HOT 64
/* The other thread goes round four times as many buffers as there is room for. */
#define ROOM 256
#define COLD (4 * ROOM)

#define SAMPLES (1UL << 18)
#define TURNS 15
/* A turn counts only if the other thread really ran beside it. */
#define LEAST_MISSES 100

static struct {
	struct usrcache *cache;
	struct usrcache_local *local;
	enum usrcache_monitor monitor;
	char *hot, *cold;
	char *addresses[SAMPLES];
	uint32_t ns[SAMPLES];
} bench;

/* Away from what the hitting thread reads. */
static struct {
	unsigned long misses;
	int uses;	/* of each buffer; after a hit, its entry's end needs a membarrier() */
	bool stop;
} other __aligned(2 * CACHE_LINE);

static char *map(char *at, size_t len)
{
	char *addr = mmap(at, len, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

	require(addr != MAP_FAILED, "mmap");
	return addr;
}

/* Every other buffer is unmapped after its use, and the rest are left to be evicted. */
static void *churn(void *arg)
{
	for (size_t i = other.misses; !READ_ONCE(other.stop); i++) {
		char *buffer = bench.cold + i % COLD * STRIDE;

		for (int use = 0; use < other.uses; use++)
			touch(bench.cache, buffer, REGION);
		if (i % 2) {
			if (bench.monitor == USRCACHE_MONITOR_MANUAL)
				usrcache_invalidate(bench.cache, buffer, REGION);
			map(buffer, REGION);
		}
		WRITE_ONCE(other.misses, i + 1);
	}
	return arg;
}

enum way { CLOCK_ALONE, CALL, INLINE, WAYS };

static void sample(enum way way)
{
	uint64_t before = now_ns(), after;

	for (size_t i = 0; i < SAMPLES; i++, before = after) {
		if (way == CALL)
			touch(bench.cache, bench.addresses[i], MESSAGE);
		else if (way == INLINE)
			touch_inline(bench.local, bench.addresses[i], MESSAGE);
		after = now_ns();
		bench.ns[i] = after - before;
	}
}

static int compare(const void *a, const void *b)
{
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;

	return (x > y) - (x < y);
}

static uint32_t percentile(uint32_t *values, size_t count, double percent)
{
	qsort(values, count, sizeof(*values), compare);
	return values[(size_t)((double)count * percent / 100)];
}

/* Samples until a turn counts, and returns how many misses the other thread made in it. */
static uint32_t take_turn(enum way way, bool busy)
{
	unsigned long misses = 0;
	pthread_t thread;

	other.stop = false;
	require(!busy || !pthread_create(&thread, NULL, churn, NULL), "pthread_create");
	for (int tries = 0; !tries || (busy && misses < LEAST_MISSES); tries++) {
		require(tries < 1000, "two processors must be free");
		misses = READ_ONCE(other.misses);
		sample(way);
		misses = READ_ONCE(other.misses) - misses;
	}
	WRITE_ONCE(other.stop, true);
	if (busy)
		pthread_join(thread, NULL);
	return misses;
}

/* Each figure is the median of the turns. The least would be a turn with little company. */
static void row(const char *name, enum way way)
{
	uint32_t quiet[TURNS], busy[TURNS], rarest[TURNS], misses[TURNS], calm, stormy;

	for (int turn = 0; turn < TURNS; turn++) {
		take_turn(way, false);
		quiet[turn] = percentile(bench.ns, SAMPLES, 99);
		misses[turn] = take_turn(way, true);
		busy[turn] = percentile(bench.ns, SAMPLES, 99);
		rarest[turn] = percentile(bench.ns, SAMPLES, 99.9);
	}
	calm = percentile(quiet, TURNS, 50);
	stormy = percentile(busy, TURNS, 50);
	printf("| %s | %d | %u | %u (%.1fx) | %u | %lu |\n", name, other.uses, calm, stormy,
	       (double)stormy / calm, percentile(rarest, TURNS, 50), SAMPLES / percentile(misses, TURNS, 50));
}

int main(void)
{
	struct usrcache_attr attr = {
		.size = sizeof(attr), .reg = null_reg, .dereg = null_dereg, .ctx = &registrations,
		.max_entries = HOT + ROOM, .max_bytes = SIZE_MAX,
	};
	struct usrcache_stats stats = { .size = sizeof(stats) };
	unsigned short seed[3] = { 1, 2, 3 };

	bench.monitor = access("/dev/usrcache", R_OK) ? USRCACHE_MONITOR_MANUAL : USRCACHE_MONITOR_KERNEL;
	attr.monitor = bench.monitor;
	if (usrcache_create(&attr, &bench.cache))
		fail(usrcache_last_error());
	bench.local = open_handle(bench.cache);
	bench.hot = map(NULL, HOT * STRIDE);
	bench.cold = map(NULL, COLD * STRIDE);
	/* Held, so that they are still there after the other thread has run alone for a while. */
	for (size_t i = 0; i < HOT; i++) {
		const struct usrcache_reg *reg;

		if (usrcache_get(bench.cache, bench.hot + i * STRIDE, REGION, USRCACHE_LOCAL_WRITE, &reg))
			fail(usrcache_last_error());
	}
	for (size_t i = 0; i < SAMPLES; i++)
		bench.addresses[i] = bench.hot + nrand48(seed) % HOT * STRIDE +
				     nrand48(seed) % (REGION - MESSAGE);

	printf("| ns with the clock, under %s | Uses of a buffer | 99%%, quiet | 99%%, busy | 99.9%%, busy | Hits to a miss |\n",
	       bench.monitor == USRCACHE_MONITOR_MANUAL ? "MANUAL" : "KERNEL");
	puts("|---|--:|--:|--:|--:|--:|");
	for (other.uses = 1; other.uses <= 2; other.uses++) {
		row("The clock alone", CLOCK_ALONE);
		row("`usrcache_get`", CALL);
		row("Inlined", INLINE);
	}
	usrcache_get_stats(bench.cache, &stats);
	require(stats.misses == HOT + other.misses && stats.evictions && stats.invalidations,
		"only the other thread must miss, and it must evict and unmap");
	return 0;
}
