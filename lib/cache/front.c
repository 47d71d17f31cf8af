// SPDX-License-Identifier: MIT
/* The slots of a front table. A wrong one costs a call, and never a wrong hit. */
#include <string.h>

#include "cache/front.h"

#define FIRST_SLOTS 1024
#define MIN_GRANULE_SHIFT 12
#define MAX_GRANULE_SHIFT 26

/* A range has at least 2^4 granules unless they are pages, so it shares few with a neighbour. */
#define GRANULES_SHIFT 4

/* A range with more granules than this gets a slot only where a get has started. */
#define MAX_SPREAD 64

/* However often addresses compete, the table stops growing at this many slots for each in use. */
#define MAX_SPARSENESS 16

static unsigned int granule_shift(const struct front *front)
{
	return __builtin_ctzll(front->table.granule_mask);
}

/*
 * Successive granules are about 1.08 slots apart, and wrap round. So the slots of a range share
 * cache lines, and ranges that lie together never compete. The fraction is an eighth of the
 * golden ratio's, which keeps ranges apart whose distance is a large power of two.
 */
static void set_shape(struct front *front, uint32_t nr_slots, unsigned int shift)
{
	unsigned int bits = highest_bit(nr_slots);
	uint64_t step = (UINT64_MAX >> bits) + (GOLDEN_RATIO >> bits) / 8;

	front->table.granule_mask = UINT64_MAX << shift;
	front->table.multiplier = step >> shift;
	front->table.nr_slots = nr_slots;
}

void usrc_front_init(struct front *front)
{
	front->table.closed = UINT64_MAX;
	front->finest_shift = MIN_GRANULE_SHIFT;
	set_shape(front, FIRST_SLOTS, MIN_GRANULE_SHIFT);
}

static uint32_t *slot_at(struct front *front, uintptr_t addr)
{
	return usrcache_local_slot(&front->table, (const void *)addr);
}

/* How many slots a record is given when it opens. */
static size_t spread_of(const struct usrcache_local_record *record, unsigned int shift)
{
	uint64_t granules = ((record->end - 1) >> shift) - (record->start >> shift) + 1;

	return granules > MAX_SPREAD ? 1 : granules;
}

static void spread(struct front *front, uint32_t id)
{
	const struct usrcache_local_record *record = &front->records[id];
	unsigned int shift = granule_shift(front);
	size_t count = spread_of(record, shift);

	for (size_t i = 0; i < count; i++)
		*slot_at(front, record->start + (i << shift)) = record_offset(id);
	front->slots_written += count;
}

static bool is_open(const struct front *front, uint32_t id)
{
	return READ_ONCE(front->records[id].counter);
}

/* The largest granule that suits a record. */
static unsigned int shift_for(const struct usrcache_local_record *record)
{
	size_t shift = highest_bit(record->end - record->start) - GRANULES_SHIFT;

	return min_size(max_size(shift, MIN_GRANULE_SHIFT), MAX_GRANULE_SHIFT);
}

static size_t slots_needed(const struct front *front, unsigned int shift)
{
	size_t needed = 0;

	for (uint32_t id = 0; id < front->records_used; id++)
		if (is_open(front, id))
			needed += spread_of(&front->records[id], shift);
	return needed;
}

/*
 * Lays the slots out afresh, if another shape would be better. Granules suit the shortest open
 * record, unless the largest table would then be more than half full.
 */
static void lay_out(struct front *front, bool crowded)
{
	uint32_t nr_slots = front->table.nr_slots;
	unsigned int shift = MAX_GRANULE_SHIFT;
	size_t needed;

	for (uint32_t id = 0; id < front->records_used; id++)
		if (is_open(front, id))
			shift = min_size(shift, shift_for(&front->records[id]));
	front->finest_shift = shift;
	while ((needed = slots_needed(front, shift)) > FRONT_MAX_SLOTS / 2 && shift < MAX_GRANULE_SHIFT)
		shift++;
	if (crowded && nr_slots < FRONT_MAX_SLOTS && nr_slots < needed * MAX_SPARSENESS)
		nr_slots *= 2;

	if (nr_slots != front->table.nr_slots || shift != granule_shift(front)) {
		memset(front->slots, 0, front->table.nr_slots * sizeof(*front->slots));
		set_shape(front, nr_slots, shift);
		for (uint32_t id = 0; id < front->records_used; id++)
			if (is_open(front, id))
				spread(front, id);
	}
	front->slots_written = 0;
}

void usrc_front_point(struct front *front, uintptr_t addr, uint32_t id, bool just_opened)
{
	if (just_opened) {
		front->records_used = max_size(front->records_used, id + 1);
		if (shift_for(&front->records[id]) < front->finest_shift)
			lay_out(front, false);
		spread(front, id);
	}
	/*
	 * So many writes mean that the table is filling up, or that addresses compete for a slot.
	 * They also pay for the walk over the records.
	 */
	if (++front->slots_written >= max_size(front->table.nr_slots, front->records_used) / 4)
		lay_out(front, true);
	*slot_at(front, addr) = record_offset(id);
}
