// SPDX-License-Identifier: MIT
/* The slots of a front table. A wrong one costs a call, and never a wrong hit. */
#include <string.h>

#include "cache/front.h"

#define FIRST_SLOTS 1024
#define MIN_GRANULE_SHIFT 12

/* A range has at least 2^4 granules unless they are pages, so it shares few with a neighbour. */
#define GRANULES_SHIFT 4

/* A range with more granules than this gets a slot only where a get has started. */
#define MAX_SPREAD 64

static unsigned int granule_shift(const struct front *front)
{
	return __builtin_ctzll(front->table.granule_mask);
}

static void set_shape(struct front *front, uint32_t nr_slots, unsigned int shift)
{
	front->table.granule_mask = UINT64_MAX << shift;
	front->table.multiplier = GOLDEN_RATIO >> shift;
	front->table.nr_slots = nr_slots;
}

void usrc_front_init(struct front *front)
{
	front->table.closed = UINT64_MAX;
	set_shape(front, FIRST_SLOTS, MIN_GRANULE_SHIFT);
}

static void point(struct front *front, uintptr_t addr, uint32_t id)
{
	*usrcache_local_slot(&front->table, (const void *)addr) = record_offset(id);
	front->slots_written++;
}

static void spread(struct front *front, uint32_t id)
{
	const struct usrcache_local_record *record = &front->records[id];
	unsigned int shift = granule_shift(front);
	uint64_t first = (uint64_t)record->start >> shift, last = (record->end - 1) >> shift;

	if (last - first >= MAX_SPREAD)
		last = first;
	for (uint64_t granule = first; granule <= last; granule++)
		point(front, granule << shift, id);
}

static bool is_open(const struct usrcache_local_record *record)
{
	return READ_ONCE(record->counter);
}

/* The largest granule that suits a record. */
static unsigned int shift_for(const struct usrcache_local_record *record)
{
	return max_size(63 - __builtin_clzll(record->end - record->start),
			MIN_GRANULE_SHIFT + GRANULES_SHIFT) - GRANULES_SHIFT;
}

/* Lays @nr_slots slots out afresh, with granules that suit the shortest open record. */
static void lay_out(struct front *front, uint32_t nr_slots, uint32_t open_id)
{
	unsigned int shift = shift_for(&front->records[open_id]);

	for (uint32_t id = 0; id < front->records_used; id++)
		if (is_open(&front->records[id]))
			shift = min_size(shift, shift_for(&front->records[id]));

	if (nr_slots != front->table.nr_slots || shift != granule_shift(front)) {
		memset(front->slots, 0, front->table.nr_slots * sizeof(*front->slots));
		set_shape(front, nr_slots, shift);
		for (uint32_t id = 0; id < front->records_used; id++)
			if (is_open(&front->records[id]))
				spread(front, id);
	}
	front->slots_written = 0;
}

void usrc_front_point(struct front *front, uintptr_t addr, uint32_t id, bool just_opened)
{
	uint32_t nr_slots = front->table.nr_slots;

	if (just_opened) {
		front->records_used = max_size(front->records_used, id + 1);
		if (shift_for(&front->records[id]) < granule_shift(front))
			lay_out(front, nr_slots, id);
		else
			spread(front, id);
	}
	/* So many writes mean that the table is filling up, or that addresses compete for a slot. */
	if (front->slots_written >= nr_slots / 4)
		lay_out(front, min_size(2 * nr_slots, FRONT_MAX_SLOTS), id);
	point(front, addr, id);
}
