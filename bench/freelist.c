// SPDX-License-Identifier: MIT
/*
 * A get and a put: usrcache's free list beside Open MPI's, UCX's and malloc.
 *
 * Each is called as its users call it: Open MPI's and our handles inline from their
 * headers, the others through their shared libraries. UCX's pool also runs inlined, as
 * in its own runtime. Every item that is got is written to.
 *
 * Items are made beforehand. malloc and UCX give one block for descriptor and payload together.
 * Open MPI's calls are get_mt and return_mt, with cmpxchg16b. The contestants take turns, on
 * pinned threads that start together and spin, so a run takes minutes on a busy machine.
 *
 * A producer passes items through a ring of 256 slots, 16 at a time, and the consumer reads each
 * item before it puts it. The ring's cost is in every figure of that row.
 */
#include <stdio.h>
#include <stdlib.h>
#include <opal/class/opal_free_list.h>
#include <ucs/datastruct/mpool.h>
#include <usrcache/freelist_local.h>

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

/* Those from MPOOL on are not thread-safe. */
enum { HANDLE, OURS, OPAL, MALLOC, MPOOL, MPOOL_INLINE, POOLS };

static struct usrcache_freelist *ours, *behind_handles;
static struct usrcache_freelist_local *handles[MEASURE_MAX_THREADS];
static opal_free_list_t opal __aligned(OWN_LINES);
static ucs_mpool_t mpool __aligned(OWN_LINES);
static ucs_mpool_t inlined_mpool __aligned(OWN_LINES);

/* From producer to consumer. Its indexes move in batches, so that it costs little. */
static struct {
	size_t head __aligned(OWN_LINES);
	size_t tail __aligned(OWN_LINES);
	void *slots[RING_SLOTS] __aligned(OWN_LINES);
} ring;

/*
 * UCX does not install the header with ucs_mpool_get_inline() and ucs_mpool_put_inline(), so
 * these two take the same steps over its own structures. The word before an item links it to
 * the next while it is free, and names its pool while it is out.
 */
static inline __inlined void *inlined_mpool_get(void)
{
	ucs_mpool_elem_t *head = inlined_mpool.freelist;

	if (unlikely(!head))
		return ucs_mpool_get_grow(&inlined_mpool);
	inlined_mpool.freelist = head->next;
	head->mpool = &inlined_mpool;
	return head + 1;
}

static inline __inlined void inlined_mpool_put(void *item)
{
	ucs_mpool_elem_t *head = (ucs_mpool_elem_t *)item - 1;
	ucs_mpool_t *owner = head->mpool;

	head->next = owner->freelist;
	owner->freelist = head;
}

static inline __inlined void *get(int pool, struct usrcache_freelist_local *handle)
{
	char *item = pool == HANDLE ? (void *)usrcache_freelist_local_get(handle) :
		     pool == OURS ? (void *)usrcache_freelist_get(ours) :
		     pool == OPAL ? (void *)opal_free_list_get_mt(&opal) :
		     pool == MPOOL_INLINE ? inlined_mpool_get() :
		     pool == MPOOL ? ucs_mpool_get(&mpool) : malloc(ITEM_SIZE + PAYLOAD_SIZE);

	if (!item)
		abort();
	*(volatile long *)(item + WORD_OFFSET) = 1;
	/* A program's work comes here. Without it, an inlined get and put could cancel out. */
	barrier();
	return item;
}

static inline __inlined void put(int pool, struct usrcache_freelist_local *handle, void *item)
{
	if (pool == HANDLE)
		usrcache_freelist_local_put(handle, item);
	else if (pool == OURS)
		usrcache_freelist_put(ours, item);
	else if (pool == OPAL)
		opal_free_list_return_mt(&opal, item);
	else if (pool == MPOOL)
		ucs_mpool_put(item);
	else if (pool == MPOOL_INLINE)
		inlined_mpool_put(item);
	else
		free(item);
}

static inline __inlined void pairs(int pool, struct usrcache_freelist_local *handle, size_t count)
{
	while (count--)
		put(pool, handle, get(pool, handle));
}

static inline __inlined void bursts(int pool, struct usrcache_freelist_local *handle, size_t count,
				    size_t burst)
{
	void *items[LONG_BURST];

	for (size_t done = 0; done < count; done += burst) {
		for (size_t i = 0; i < burst; i++)
			items[i] = get(pool, handle);
		for (size_t i = 0; i < burst; i++)
			put(pool, handle, items[i]);
	}
}

static inline __inlined void produce(int pool, struct usrcache_freelist_local *handle, size_t count)
{
	for (size_t head = ring.head, end = head + count; head < end;) {
		while (load_acquire(&ring.tail) + RING_SLOTS == head)
			;
		for (int i = 0; i < RING_BATCH; i++)
			ring.slots[head++ % RING_SLOTS] = get(pool, handle);
		store_release(&ring.head, head);
	}
}

static inline __inlined void consume(int pool, struct usrcache_freelist_local *handle, size_t count)
{
	for (size_t tail = ring.tail, end = tail + count; tail < end;) {
		while (load_acquire(&ring.head) == tail)
			;
		for (int i = 0; i < RING_BATCH; i++) {
			char *item = ring.slots[tail++ % RING_SLOTS];

			if (*(volatile long *)(item + WORD_OFFSET) != 1)
				abort();
			put(pool, handle, item);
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
	struct usrcache_freelist_local *handle = handles[thread];

	if (pattern->burst == 1)
		pairs(pool, handle, count);
	else if (pattern->burst)
		bursts(pool, handle, count, pattern->burst);
	else if (thread)
		consume(pool, handle, count);
	else
		produce(pool, handle, count);
}

/* A copy of the loops for each pool, with no indirect call in them. */
#define DEFINE_RUN(name, pool)					\
static void name(void *pattern, int thread, size_t count)	\
{								\
	run(pool, pattern, thread, count);			\
}

DEFINE_RUN(run_handle, HANDLE)
DEFINE_RUN(run_ours, OURS)
DEFINE_RUN(run_opal, OPAL)
DEFINE_RUN(run_malloc, MALLOC)
DEFINE_RUN(run_mpool, MPOOL)
DEFINE_RUN(run_mpool_inline, MPOOL_INLINE)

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
	require(!usrcache_freelist_create(&attr, &ours) &&
		!usrcache_freelist_create(&attr, &behind_handles), "usrcache_freelist_create");
	for (int i = 0; i < MEASURE_MAX_THREADS; i++)
		require(!usrcache_freelist_local_open(behind_handles, &handles[i]),
			"usrcache_freelist_local_open");
	require(!opal_init_util(argc, argv), "opal_init_util");
	OBJ_CONSTRUCT(&opal, opal_free_list_t);
	require(!opal_free_list_init(&opal, ITEM_SIZE, ALIGNMENT, OBJ_CLASS(opal_free_list_item_t),
				     PAYLOAD_SIZE, ALIGNMENT, ITEMS, -1, STEP, NULL, 0, NULL, NULL,
				     NULL), "opal_free_list_init");
	for (int i = 0; i < 2; i++)
		require(ucs_mpool_init(i ? &inlined_mpool : &mpool, 0, ITEM_SIZE + PAYLOAD_SIZE, 0,
				       ALIGNMENT, ITEMS, -1U, &ops, "bench") == UCS_OK, "ucs_mpool_init");
}

static void print_row(struct pattern *pattern)
{
	struct contestant pools[POOLS] = {
		[HANDLE] = { .run = run_handle, .arg = pattern },
		[OURS] = { .run = run_ours, .arg = pattern },
		[OPAL] = { .run = run_opal, .arg = pattern },
		[MALLOC] = { .run = run_malloc, .arg = pattern },
		[MPOOL] = { .run = run_mpool, .arg = pattern },
		[MPOOL_INLINE] = { .run = run_mpool_inline, .arg = pattern },
	};
	bool alone = pattern->threads == 1;

	measure(pools, alone ? POOLS : MPOOL, pattern->threads, OPERATIONS, TURNS);
	printf("| %s | %.1f |", pattern->name, pools[HANDLE].best_ns);
	for (int i = HANDLE + 1; i < POOLS; i++) {
		if (alone || i < MPOOL)
			printf(" %.1f (%.2fx) |", pools[i].best_ns, pools[i].best_ns / pools[HANDLE].best_ns);
		else
			printf(" |");
	}
	printf("\n");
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
	puts("| ns for a get and a put | usrcache, handle | usrcache, calls | `opal_free_list` | malloc | `ucs_mpool` | `ucs_mpool`, inlined |");
	puts("|---|--:|--:|--:|--:|--:|--:|");
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		print_row(&patterns[i]);
	for (int i = 0; i < MEASURE_MAX_THREADS; i++)
		usrcache_freelist_local_close(handles[i]);
	require(!usrcache_freelist_destroy(ours) && !usrcache_freelist_destroy(behind_handles),
		"an item was lost");
	return 0;
}
