// SPDX-License-Identifier: MIT
/*
 * A get and a put: usrcache's free list beside Open MPI's, UCX's and malloc.
 *
 * Each is called as its users call it: Open MPI's inline from its header, the
 * others through their shared libraries. Every item that is got is written to.
 */
#include <stdio.h>
#include <stdlib.h>
#include <opal/class/opal_free_list.h>
#include <ucs/datastruct/mpool.h>
#include <usrcache/freelist.h>

#include "core/util.h"
#include "measure.h"

/* Each pool's own header lies before the word that we write. */
#define ITEM_SIZE 128
#define WORD_OFFSET 96
#define PAYLOAD_SIZE 256
#define ALIGNMENT 64
#define ITEMS 2048
#define STEP 64

#define BURST 32
#define LONG_BURST 512
#define RING_SLOTS 256
#define RING_BATCH 16

#define OPERATIONS (40 * LONG_BURST)
#define TURNS 500

#define __inlined __attribute__((__always_inline__))
#define OWN_LINES 128

enum { OURS, OPAL, MALLOC, MPOOL, POOLS };

static struct usrcache_freelist *ours;
static opal_free_list_t opal __aligned(OWN_LINES);
static ucs_mpool_t mpool __aligned(OWN_LINES);

/* From producer to consumer. Its indexes move in batches, so that it costs little. */
static struct {
	size_t head __aligned(OWN_LINES);
	size_t tail __aligned(OWN_LINES);
	void *slots[RING_SLOTS] __aligned(OWN_LINES);
} ring;

static inline __inlined void *get(int pool)
{
	char *item = pool == OURS ? (void *)usrcache_freelist_get(ours) :
		     pool == OPAL ? (void *)opal_free_list_get_mt(&opal) :
		     pool == MPOOL ? ucs_mpool_get(&mpool) : malloc(ITEM_SIZE + PAYLOAD_SIZE);

	if (!item)
		abort();
	*(volatile long *)(item + WORD_OFFSET) = 1;
	return item;
}

static inline __inlined void put(int pool, void *item)
{
	if (pool == OURS)
		usrcache_freelist_put(ours, item);
	else if (pool == OPAL)
		opal_free_list_return_mt(&opal, item);
	else if (pool == MPOOL)
		ucs_mpool_put(item);
	else
		free(item);
}

static inline __inlined void pairs(int pool, size_t count)
{
	while (count--)
		put(pool, get(pool));
}

static inline __inlined void bursts(int pool, size_t count, size_t burst)
{
	void *items[LONG_BURST];

	for (size_t done = 0; done < count; done += burst) {
		for (size_t i = 0; i < burst; i++)
			items[i] = get(pool);
		for (size_t i = 0; i < burst; i++)
			put(pool, items[i]);
	}
}

static inline __inlined void produce(int pool, size_t count)
{
	for (size_t head = ring.head, end = head + count; head < end;) {
		while (load_acquire(&ring.tail) + RING_SLOTS == head)
			;
		for (int i = 0; i < RING_BATCH; i++)
			ring.slots[head++ % RING_SLOTS] = get(pool);
		store_release(&ring.head, head);
	}
}

static inline __inlined void consume(int pool, size_t count)
{
	for (size_t tail = ring.tail, end = tail + count; tail < end;) {
		while (load_acquire(&ring.head) == tail)
			;
		for (int i = 0; i < RING_BATCH; i++) {
			char *item = ring.slots[tail++ % RING_SLOTS];

			if (*(volatile long *)(item + WORD_OFFSET) != 1)
				abort();
			put(pool, item);
		}
		store_release(&ring.tail, tail);
	}
}

struct pattern {
	const char *name;
	int threads;
	size_t burst;		/* 0: from producer to consumer */
};

static inline __inlined void run(int pool, const struct pattern *pattern, int thread, size_t count)
{
	if (pattern->burst == 1)
		pairs(pool, count);
	else if (pattern->burst)
		bursts(pool, count, pattern->burst);
	else if (thread)
		consume(pool, count);
	else
		produce(pool, count);
}

/* A copy of the loops for each pool, with no indirect call in them. */
#define DEFINE_RUN(name, pool)					\
static void name(void *pattern, int thread, size_t count)	\
{								\
	run(pool, pattern, thread, count);			\
}

DEFINE_RUN(run_ours, OURS)
DEFINE_RUN(run_opal, OPAL)
DEFINE_RUN(run_malloc, MALLOC)
DEFINE_RUN(run_mpool, MPOOL)

static void make_pools(int *argc, char ***argv)
{
	static ucs_mpool_ops_t ops = {
		.chunk_alloc = ucs_mpool_chunk_malloc,
		.chunk_release = ucs_mpool_chunk_free,
	};
	const struct usrcache_freelist_attr attr = {
		.size = sizeof(attr),
		.item_size = ITEM_SIZE,
		.payload_size = PAYLOAD_SIZE,
		.initial = ITEMS,
		.grow_by = STEP,
	};

	_Static_assert(sizeof(opal_free_list_item_t) <= WORD_OFFSET, "the word is the caller's");
	require(!usrcache_freelist_create(&attr, &ours), "usrcache_freelist_create");
	require(!opal_init_util(argc, argv), "opal_init_util");
	OBJ_CONSTRUCT(&opal, opal_free_list_t);
	require(!opal_free_list_init(&opal, ITEM_SIZE, ALIGNMENT, OBJ_CLASS(opal_free_list_item_t),
				     PAYLOAD_SIZE, ALIGNMENT, ITEMS, -1, STEP, NULL, 0, NULL, NULL,
				     NULL), "opal_free_list_init");
	require(ucs_mpool_init(&mpool, 0, ITEM_SIZE + PAYLOAD_SIZE, 0, ALIGNMENT, ITEMS, -1U, &ops,
			       "bench") == UCS_OK, "ucs_mpool_init");
}

static void print_row(struct pattern *pattern)
{
	struct contestant pools[POOLS] = {
		[OURS] = { .run = run_ours, .arg = pattern },
		[OPAL] = { .run = run_opal, .arg = pattern },
		[MALLOC] = { .run = run_malloc, .arg = pattern },
		[MPOOL] = { .run = run_mpool, .arg = pattern },
	};
	bool alone = pattern->threads == 1;

	/* ucs_mpool is not thread-safe. */
	measure(pools, alone ? POOLS : MPOOL, pattern->threads, OPERATIONS, TURNS);
	printf("| %s | %.1f | %.1f | %.1f | %.1fx |", pattern->name, pools[OURS].best_ns,
	       pools[MALLOC].best_ns, pools[OPAL].best_ns, pools[OPAL].best_ns / pools[OURS].best_ns);
	if (alone)
		printf(" %.1f | %.2fx |\n", pools[MPOOL].best_ns,
		       pools[OURS].best_ns / pools[MPOOL].best_ns);
	else
		printf(" | |\n");
}

int main(int argc, char **argv)
{
	static struct pattern patterns[] = {
		{ "One thread", 1, 1 },
		{ "One thread, 32 out at once", 1, BURST },
		{ "One thread, 512 out at once", 1, LONG_BURST },
		{ "Two threads", 2, 1 },
		{ "Two threads, 32 out each", 2, BURST },
		{ "Producer to consumer", 2, 0 },
	};

	make_pools(&argc, &argv);
	puts("| ns for a get and a put | usrcache | malloc | `opal_free_list` | its time over ours | `ucs_mpool` | our time over its |");
	puts("|---|--:|--:|--:|--:|--:|--:|");
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		print_row(&patterns[i]);
	require(!usrcache_freelist_destroy(ours), "an item was lost");
	return 0;
}
