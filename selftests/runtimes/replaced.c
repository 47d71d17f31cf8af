// SPDX-License-Identifier: GPL-2.0-only
/* Replaces a buffer's pages in each known way, and says which bytes the runtime then moves. */
#include "helpers/memory.h"
#include "sender.h"

#define MAX_WAYS 100

static struct way {
	const char *name;
	void (*make)(struct memory *m);
	void (*act)(struct memory *m);
	struct memory memory;
} ways[MAX_WAYS];

static size_t nr_ways;

#define REPLACEMENT(kind, action)							\
	static __attribute__((__constructor__)) void add_##kind##_##action(void)	\
	{										\
		ways[nr_ways++] = (struct way) { #kind "_" #action, kind##_memory, action, {} };	\
	}										\
	_Static_assert(__COUNTER__ < MAX_WAYS, "there is room")
#include "helpers/replacements.h"

/* Every other way is tried on the buffer that receives. */
static bool is_right(struct way *way, char *other, uint64_t seed)
{
	struct memory *m = &way->memory;

	if ((way - ways) % 2)
		return arrives(main_link, other, m->addr, m->len, seed);
	return arrives(main_link, m->addr, other, m->len, seed);
}

void send_replaced(void)
{
	char *other = map_apart(16 * PAGE);
	uint64_t seed = 0;

	for (struct way *way = ways; way < ways + nr_ways; way++) {
		long before;
		bool right;

		way->make(&way->memory);
		must(!way->memory.missing);
		/* The runtimes register everything for writing, which verbs refuse for such a file. */
		if (way->memory.on_disk)
			continue;
		must(is_right(way, other, ++seed));
		way->act(&way->memory);
		must(!way->memory.missing);
		before = registrations();
		right = is_right(way, other, ++seed);
		printf("%s: %s bytes, %ld registrations\n", way->name, right ? "right" : "old",
		       registrations() - before);
	}
}
