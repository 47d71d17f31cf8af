// SPDX-License-Identifier: GPL-2.0-only
/* What programs commonly do with their buffers. No runtime gets any of it wrong. */
#include <malloc.h>

#include "sender.h"

#define MESSAGES 24
#define ARRAY_BYTES (1UL << 20)
#define ROTATION 72

static char *array, *inbox;
static uint64_t seed;

/* The runtime's pools, which differ from run to run by which rank connects first. */
static long pinned_at_start;

static long pinned(void)
{
	return read_field("/proc/self/status", "VmPin:");
}

/* The same in every run, and in every rank. */
static size_t random_below(size_t limit)
{
	static unsigned int state;

	return rand_r(&state) % limit & ~7UL;
}

static void send_checked(char *buffer, size_t len)
{
	must(arrives(main_link, buffer, inbox, len, ++seed));
}

static void reused(void)
{
	send_checked(array, MESSAGE_BYTES);
}

static void lengths(void)
{
	send_checked(array, MESSAGE_BYTES + random_below(MESSAGE_BYTES));
}

static void slices(void)
{
	send_checked(array + random_below(ARRAY_BYTES - MESSAGE_BYTES), MESSAGE_BYTES);
}

static void allocated(void)
{
	size_t len = 6 * MESSAGE_BYTES + random_below(MESSAGE_BYTES);
	char *buffer = malloc(len);

	must(buffer);
	send_checked(buffer, len);
	free(buffer);
}

static void run(const char *name, void (*send)(void), int messages)
{
	long before = registrations();

	for (int i = 0; i < messages; i++)
		send();
	printf("%s: %ld registrations, %ld kB pinned\n", name, registrations() - before,
	       pinned() - pinned_at_start);
}

static void make_buffers(void)
{
	array = map_apart(ARRAY_BYTES);
	inbox = map_apart(ARRAY_BYTES);
	/* A runtime makes some of its pools at the first large message. */
	send_checked(map_apart(MESSAGE_BYTES), MESSAGE_BYTES);
	pinned_at_start = pinned();
}

/* A runtime's start leaves holes in the heap that differ from run to run. malloc() would use them first. */
static void fill_holes_in_heap(void)
{
	const size_t mapped = mallinfo2().hblks;
	static void *volatile last;

	do {
		last = malloc(6 * MESSAGE_BYTES);
		must(last);
	} while (mallinfo2().hblks == mapped);
	free(last);
}

void send_patterns(void)
{
	make_buffers();
	run("a reused buffer", reused, MESSAGES);
	run("varying lengths", lengths, MESSAGES);
	run("slices", slices, MESSAGES);
	/* Each free() then unmaps, which is what the runtime's own hooks are for. */
	mallopt(M_MMAP_THRESHOLD, MESSAGE_BYTES);
	malloc_trim(0);
	fill_holes_in_heap();
	run("malloc and free", allocated, MESSAGES);
}

static void next_in_rotation(void)
{
	static char *buffers[ROTATION];
	char **buffer = &buffers[seed % ROTATION];

	*buffer = *buffer ?: map_apart(ARRAY_BYTES);
	send_checked(*buffer, ARRAY_BYTES);
}

void send_in_rotation(void)
{
	make_buffers();
	run("in rotation", next_in_rotation, ROTATION + 8);
}

void send_nothing_large(void)
{
	char from[8], to[8];

	must(arrives(main_link, from, to, sizeof(from), 1));
	printf("pools: %ld registrations, %ld watches, %ld opens\n", registrations(), watches(),
	       read_number(SYSFS "opens"));
}
