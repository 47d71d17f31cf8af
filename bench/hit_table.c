// SPDX-License-Identifier: MIT
/*
 * The floor: an array with an element for each page, and a check that the region which it
 * names covers the range. It counts no reference, and never learns that pages have gone.
 */
#include <stdlib.h>

#include "core/util.h"
#include "measure.h"

#define PAGE_SHIFT 12
#define MAX_PAGES (1UL << 21)
#define MAX_REGIONS (1UL << 17)

struct table {
	uint32_t region_at[MAX_PAGES];
	struct region {
		uintptr_t start, end;
	} regions[MAX_REGIONS];
};

#define CACHE struct table

static size_t registrations;

static struct table *make_cache(void)
{
	struct table *table = calloc(1, sizeof(*table));

	require(!!table, "calloc");
	return table;
}

static __noinline void add_region(struct table *table, uintptr_t start, size_t len)
{
	require(++registrations < MAX_REGIONS, "every lookup must hit");
	table->regions[registrations] = (struct region) { start, start + len };
	for (uintptr_t page = start >> PAGE_SHIFT; page << PAGE_SHIFT < start + len; page++)
		table->region_at[page % MAX_PAGES] = registrations;
}

static inline void touch(struct table *table, void *addr, size_t len)
{
	uintptr_t start = (uintptr_t)addr;
	const struct region *region = &table->regions[table->region_at[(start >> PAGE_SHIFT) % MAX_PAGES]];

	if (unlikely(start < region->start || start + len > region->end))
		add_region(table, start, len);
}

#include "hit.h"
