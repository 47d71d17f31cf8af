// SPDX-License-Identifier: MIT
/*
 * For a counting guest: prints the instructions of one whole 1 MiB message through a runtime;
 * of a registration that hits, with its release; of the same while another entry is stale; and of
 * the whole life of a buffer that is registered once. Each is the median of several.
 */
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "measure.h"
#include "runtimes/runtime.h"

#define MESSAGE_BYTES (1UL << 20)
#define MISS_BYTES (64UL << 10)
#define WARM_UPS 3
#define SAMPLES 15

static struct context *context;
static struct link *the_link;
static char *from, *to;

/* At fixed addresses, since they decide how deep a runtime's search goes. */
static char *make_buffer(void)
{
	static char *next = (char *)0x200000000000;

	next += 2 * MESSAGE_BYTES;
	return memset(map_anon(next, MESSAGE_BYTES), 0, MESSAGE_BYTES);
}

static void transfer(void)
{
	runtime_transfer(the_link, from, to, MESSAGE_BYTES);
}

static void register_often(void)
{
	for (int i = 0; i < 10; i++)
		runtime_register(context, from, MESSAGE_BYTES);
}

/* The runtime's own hooks see the unmap, so this is a miss with or without the guard. */
static void miss(void)
{
	char *buffer = memset(map_anon(NULL, MISS_BYTES), 1, MISS_BYTES);

	runtime_register(context, buffer, MISS_BYTES);
	require(!munmap(buffer, MISS_BYTES), "munmap");
}

/* It stays in the cache, since it is never looked up again. */
static void leave_stale_entry(void)
{
	char *buffer = make_buffer();

	runtime_register(context, buffer, MESSAGE_BYTES);
	require(!syscall(SYS_madvise, buffer, MESSAGE_BYTES, MADV_DONTNEED), "madvise");
}

static int compare(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

static unsigned long median(void (*run)(void))
{
	uint64_t counts[SAMPLES];

	for (int i = 0; i < WARM_UPS; i++)
		run();
	for (int i = 0; i < SAMPLES; i++) {
		uint64_t start = now_ns();

		run();
		counts[i] = now_ns() - start;
	}
	qsort(counts, SAMPLES, sizeof(*counts), compare);
	return counts[SAMPLES / 2];
}

int main(void)
{
	struct sched_param no_priority = {};

	context = runtime_open(false);
	the_link = runtime_connect(context);
	/* Soft-RoCE's threads now always run first, so no instruction is spent waiting for them. */
	require(!sched_setscheduler(0, SCHED_IDLE, &no_priority), "sched_setscheduler");
	from = memset(make_buffer(), 1, MESSAGE_BYTES);
	to = make_buffer();
	printf("%lu\n", median(transfer));
	require(!memcmp(from, to, MESSAGE_BYTES), "the message's bytes");
	printf("%lu\n", median(register_often) / 10);
	leave_stale_entry();
	printf("%lu\n", median(register_often) / 10);
	printf("%lu\n", median(miss));
	runtime_disconnect(the_link);
	runtime_close(context);
	return 0;
}
