// SPDX-License-Identifier: MIT
/*
 * One rank of a simulation, which sends to itself. It exchanges halo buffers that live for the
 * whole run, and messages that it gets from malloc() and frees a little later. Under glibc's
 * malloc the heap grows and is trimmed, large blocks are mapped and unmapped, and new buffers
 * overlap old ones. Only one mix changes its settings. Every byte that arrives is checked.
 *
 * A progress thread makes the gets, sends and puts, while the main thread waits. What a cache
 * and libibverbs allocate thus comes from another arena, and the buffers lie at the same places
 * under every cache. Otherwise luck in where the heap is trimmed would decide the comparison.
 *
 * Our cache and UCX's have the same limits, rights and page alignment. UCX merges all regions that
 * overlap. While nothing is unmapped, both register only for pages that are new to them, and so
 * tie. A trim of the heap costs UCX its whole region, and us only the entries at the top.
 *
 * Usage: workload_CACHE MIX SEED. It prints one line for workload.awk.
 */
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../examples/loopback.h"
#include "core/util.h"
#include "measure.h"
#include "workload.h"

#define KIB 1024UL
#define MIB (1024 * KIB)
#define FACES 6
#define MAX_LIVE 64
#define MAX_ENTRIES 4096
#define MAX_BYTES (256 * MIB)
#define MAX_HOLE (16 * MIB)
#define INPUT_BLOCK (64 * KIB)

struct mix {
	const char *name;
	unsigned int steps;
	unsigned int halos, messages;	/* sent in each step */
	size_t least;			/* a message's size, in bytes, is from this ... */
	unsigned int octaves;		/* ... to this many doublings of it */
	bool few_sizes;			/* only the powers of two */
	unsigned int live;		/* buffers that are allocated at once, besides the halos */
	unsigned int phase;		/* steps after which all of those are freed; 0: never */
	size_t hole;			/* bytes below the halos that are freed at the start */
	size_t max_bytes;		/* the cache's limit; 0: MAX_BYTES */
	bool fixed_thresholds;		/* glibc does not raise them from their first 128 KiB */
};

#define IRREGULAR .steps = 100, .halos = 1, .messages = 8, .least = 8 * KIB, .octaves = 5

static const struct mix mixes[] = {
	{ .name = "Stencil", .steps = 100, .halos = FACES, .messages = 2, .least = 8 * KIB,
	  .octaves = 4, .few_sizes = true, .live = 4 },
	{ .name = "Irregular", IRREGULAR, .live = 32 },
	{ .name = "Untrimmed", IRREGULAR, .live = 32, .hole = MAX_HOLE },
	{ .name = "Phases", IRREGULAR, .live = 32, .phase = 10 },
	{ .name = "Mapped", IRREGULAR, .live = 32, .fixed_thresholds = true },
	{ .name = "Tight", IRREGULAR, .live = 64, .max_bytes = 4 * MIB },
	{ .name = "Large", .steps = 40, .halos = 1, .messages = 4, .least = 64 * KIB, .octaves = 5,
	  .live = 8, .phase = 10 },
};

struct buffer {
	uint64_t *words;
	size_t len;
};

static struct loopback qps;
static unsigned short dice[3];
static uint64_t transfers, spent;
static size_t unmaps;		/* frees that trimmed the heap, or unmapped a block */

/* A digest of where the buffers were, counted from heap_start. */
static uint64_t layout;
static uintptr_t heap_start;

/* For the progress thread. With no length, it ends. */
static struct {
	void *from, *to;
	size_t len;
} request;
static sem_t posted, completed;

/* Adds what @statement costs to the part of the run that a cache can change. */
#define charged(statement) do {		\
	uint64_t start = now_ns();	\
	statement;			\
	spent += now_ns() - start;	\
} while (0)

static size_t below(size_t n)
{
	return nrand48(dice) % n;
}

static void release(struct buffer *buffer)
{
	void *end = sbrk(0);

	unmaps += (void *)buffer->words > end;
	charged(free(buffer->words));
	unmaps += sbrk(0) < end;
	*buffer = (struct buffer) {};
}

static struct buffer allocate(size_t len)
{
	struct buffer buffer = { .len = len };

	charged(buffer.words = malloc(len));
	if (!buffer.words)
		fail("malloc");
	/* A block that has a mapping of its own is above the heap, at a random address. */
	layout *= GOLDEN_RATIO;
	layout += (void *)buffer.words < sbrk(0) ? (uintptr_t)buffer.words - heap_start : 1;
	return buffer;
}

/* Hides what libraries did to the heap as they were loaded: no holes, and a top that starts a page. */
static void level_heap(void)
{
	static void *volatile filler;
	size_t page = getpagesize();

	/* Blocks of this size are 48 bytes apart, so one of them comes to start a page. */
	for (void *end = sbrk(0); sbrk(0) == end || (uintptr_t)filler % page;)
		filler = malloc(40);
	malloc_trim(0);
	heap_start = (uintptr_t)filler;
}

static void send_and_receive(const void *from, uint32_t from_key, void *to, uint32_t to_key,
			     uint32_t len)
{
	struct ibv_sge source = { (uintptr_t)from, len, from_key };
	struct ibv_sge sink = { (uintptr_t)to, len, to_key };
	struct ibv_send_wr *bad_send, send = { .sg_list = &source, .num_sge = 1, .opcode = IBV_WR_SEND };
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &sink, .num_sge = 1 };
	struct ibv_wc completion;

	require(!ibv_post_recv(qps.receiver, &receive, &bad_receive) &&
		!ibv_post_send(qps.sender, &send, &bad_send) &&
		!loopback_wait(&qps, &completion) && !loopback_wait(&qps, &completion), "a send");
}

static void *make_progress(void *arg)
{
	const struct mix *mix = arg;
	struct ibv_pd *pd = loopback_open_pd(NULL);

	require(pd && !loopback_create(&qps, pd), "an RDMA device with an active port");
	cache_open(pd, mix->max_bytes ?: MAX_BYTES, MAX_ENTRIES);
	while (!sem_post(&completed) && !sem_wait(&posted) && request.len) {
		struct hold source, sink;

		charged((source = cache_get(request.from, request.len),
			 sink = cache_get(request.to, request.len)));
		send_and_receive(request.from, source.mr->lkey, request.to, sink.mr->lkey, request.len);
		charged((cache_put(source), cache_put(sink)));
	}
	/* A cache pays for the deregistrations that it has put off. */
	charged(cache_close());
	sem_post(&completed);
	loopback_destroy(&qps);
	loopback_close_pd(pd);
	return NULL;
}

static void post(void *from, void *to, size_t len)
{
	request.from = from;
	request.to = to;
	request.len = len;
	require(!sem_post(&posted) && !sem_wait(&completed), "a semaphore");
}

/* No word is ever sent twice, so a stale registration at either end shows. */
static void transfer(uint64_t *from, uint64_t *to, size_t len)
{
	const uint64_t first = ++transfers << 32;
	uint64_t wrong = 0;

	for (size_t i = 0; i < len / sizeof(*from); i++)
		from[i] = first + i;
	post(from, to, len);
	for (size_t i = 0; i < len / sizeof(*to); i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the adapter wrote it. */
		wrong |= to[i] ^ (first + i);
	require(!wrong, "the bytes that arrived are not those sent");
}

static size_t message_size(const struct mix *mix)
{
	size_t len = mix->least << below(mix->octaves);

	return mix->few_sizes ? len : (len + below(len)) & -sizeof(uint64_t);
}

/* Both buffers take the places of older ones. One message in four forwards part of a live buffer. */
static void message(const struct mix *mix, struct buffer *live)
{
	size_t slot = below(mix->live), len = message_size(mix), skip = 0;
	struct buffer *from = &live[slot], *to = &live[(slot + 1 + below(mix->live - 1)) % mix->live];

	if (!below(4) && from->len >= mix->least) {
		len = from->len / sizeof(uint64_t) / 2 * sizeof(uint64_t);
		skip = below(len / sizeof(uint64_t));
	} else {
		release(from);
		*from = allocate(len);
	}
	release(to);
	*to = allocate(len);
	transfer(from->words + skip, to->words, len);
}

static void simulate(const struct mix *mix)
{
	/* The faces of a box of 128 by 64 by 32 cells, with three doubles in each. */
	static const size_t face_sizes[FACES / 2] = { 48 * KIB, 96 * KIB, 192 * KIB };
	struct buffer out[FACES], in[FACES], live[MAX_LIVE] = {};
	struct buffer input[MAX_HOLE / INPUT_BLOCK];
	unsigned int face = 0;

	for (size_t i = 0; i < mix->hole / INPUT_BLOCK; i++)
		input[i] = allocate(INPUT_BLOCK);
	for (int i = 0; i < FACES; i++) {
		out[i] = allocate(face_sizes[i / 2]);
		in[i] = allocate(face_sizes[i / 2]);
	}
	for (size_t i = 0; i < mix->hole / INPUT_BLOCK; i++)
		release(&input[i]);
	for (unsigned int step = 1; step <= mix->steps; step++) {
		for (unsigned int i = 0; i < mix->halos; i++, face = (face + 1) % FACES)
			transfer(out[face].words, in[face ^ 1].words, out[face].len);
		for (unsigned int i = 0; i < mix->messages; i++)
			message(mix, live);
		if ((mix->phase && step % mix->phase == 0) || step == mix->steps)
			for (unsigned int i = 0; i < mix->live; i++)
				release(&live[i]);
	}
	for (int i = 0; i < FACES; i++) {
		release(&out[i]);
		release(&in[i]);
	}
}

static const struct mix *find_mix(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(mixes); i++)
		if (!strcmp(name, mixes[i].name))
			return &mixes[i];
	fail("no such mix");
}

int main(int argc, char **argv)
{
	const struct mix *mix;
	pthread_t thread;
	uint64_t began;

	require(argc == 3, "give a mix and a seed");
	mix = find_mix(argv[1]);
	dice[2] = strtoul(argv[2], NULL, 0);
	require(!sem_init(&posted, 0, 0) && !sem_init(&completed, 0, 0), "sem_init");
	require(!pthread_create(&thread, NULL, make_progress, (void *)mix), "pthread_create");
	sem_wait(&completed);
	if (mix->fixed_thresholds)
		require(mallopt(M_MMAP_THRESHOLD, 128 * KIB) && mallopt(M_TRIM_THRESHOLD, 128 * KIB),
			"mallopt");
	level_heap();

	began = now_ns();
	simulate(mix);
	post(NULL, NULL, 0);
	printf("%s\t%s\t%s\t%" PRIx64 "\t%zu\t%zu\t%" PRIu64 "\t%" PRIu64 "\t%zu\n", cache_name,
	       mix->name, argv[2], layout, device_use.registrations, device_use.peak_bytes, spent,
	       now_ns() - began, unmaps);
	return pthread_join(thread, NULL);
}
