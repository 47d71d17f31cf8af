// SPDX-License-Identifier: MIT
#include "cache/index.h"
#include "core/pages.h"

/*
 * A slot is an entry's address plus, in the bits that alignment spares, which of
 * its granules this is, and a few hash bits to reject strangers without a visit.
 */
#define SLOT_ORDINAL	0x07
#define SLOT_TAG	0x78
#define MAX_GRANULES	7

#define FIRST_BITS	11

static unsigned int granule_shift(unsigned int level)
{
	return 12 + 2 * level;
}

/* From 1.5 to 6 granules long: few are shared with a neighbour, and few slots used. */
static unsigned int level_of(const struct entry *entry)
{
	return (63 - __builtin_clzll((entry->reg.len >> 12) * 2 / 3 | 1)) / 2;
}

static size_t table_size(uintptr_t table)
{
	return table ? (size_t)1 << (table & INDEX_TABLE_BITS) : 0;
}

static uintptr_t *table_slots(uintptr_t table)
{
	return (uintptr_t *)(table & ~(uintptr_t)INDEX_TABLE_BITS);
}

static struct index_probe probe_at(uintptr_t table, unsigned int level)
{
	return (struct index_probe) {
		.granule_mask = (uintptr_t)-1 << granule_shift(level),
		.multiplier = GOLDEN_RATIO >> granule_shift(level),
		.size = table_size(table),
		.level = level,
	};
}

static uintptr_t tag_of(uint64_t hash)
{
	return (hash >> 26) & SLOT_TAG;
}

static unsigned int granules_of(const struct entry *entry)
{
	unsigned int shift = granule_shift(level_of(entry));

	return ((entry_end(entry) - 1) >> shift) - (entry_start(entry) >> shift) + 1;
}

/* Returns where *@slot belongs, and fills in its tag. */
static size_t home_of(uintptr_t table, uintptr_t *slot)
{
	const struct entry *entry = slot_entry(*slot);
	struct index_probe probe = probe_at(table, level_of(entry));
	uintptr_t offset = (*slot & SLOT_ORDINAL) << granule_shift(probe.level);
	uint64_t hash = index_hash(&probe, entry_start(entry) + offset);

	*slot |= tag_of(hash);
	return hash_scale(hash, &probe.size);
}

struct entry *usrc_index_find(const struct index *index, struct index_probe *probe,
			      uint32_t id_limit, uintptr_t addr, size_t len, unsigned int access)
{
	uintptr_t table = load_acquire(&index->table), slot;
	uint32_t levels = table ? READ_ONCE(index->levels) : 0;
	const uintptr_t *slots = table_slots(table);
	size_t mask = table_size(table) - 1;
	unsigned int level = probe->level;

	if (table_size(table) / 2 > id_limit)
		return NULL;
	for (; levels; levels &= ~(1U << level)) {
		struct index_probe here;
		uint64_t hash;

		if (!(levels & 1U << level))
			level = __builtin_ctz(levels);
		here = probe_at(table, level);
		hash = index_hash(&here, addr);
		for (size_t i = hash_scale(hash, &here.size); (slot = load_acquire(&slots[i]));
		     i = (i + 1) & mask) {
			struct entry *entry = slot_entry(slot);

			if ((slot & SLOT_TAG) == tag_of(hash) && entry_covers(entry, addr, len) &&
			    entry_allows(entry, access)) {
				here.first = ((uintptr_t)slots - (uintptr_t)&index->no_slot) / sizeof(slot);
				here.entry_mask = -(uintptr_t)ENTRY_ALIGN;
				*probe = here;
				return entry;
			}
		}
	}
	return NULL;
}

static void place(uintptr_t table, uintptr_t slot)
{
	uintptr_t *slots = table_slots(table);
	size_t i = home_of(table, &slot);

	while (slots[i])
		i = (i + 1) & (table_size(table) - 1);
	store_release(&slots[i], slot);
}

static bool grow(struct index *index)
{
	uintptr_t old = index->table, table;
	unsigned int bits = old ? (old & INDEX_TABLE_BITS) + 1 : FIRST_BITS;

	if (bits > INDEX_MAX_BITS)
		return false;
	index->tables[bits] = usrc_pages_alloc(sizeof(uintptr_t) << bits, USRC_FORK_UNMAPPED);
	if (!index->tables[bits])
		return false;

	table = (uintptr_t)index->tables[bits] | bits;
	for (size_t i = 0; i < table_size(old); i++)
		if (table_slots(old)[i])
			place(table, table_slots(old)[i]);
	store_release(&index->table, table);
	if (old)
		usrc_pages_discard(table_slots(old), table_size(old) * sizeof(uintptr_t));
	return true;
}

bool usrc_index_insert(struct index *index, struct entry *entry)
{
	unsigned int level = level_of(entry), granules = granules_of(entry);

	while (index->used + MAX_GRANULES > table_size(index->table) / 2 ||
	       entry->id >= index_id_limit(index))
		if (!grow(index))
			return false;
	for (unsigned int i = 0; i < granules; i++)
		place(index->table, (uintptr_t)entry | i);
	index->used += granules;
	if (!index->entries_at[level]++)
		WRITE_ONCE(index->levels, index->levels | 1U << level);
	return true;
}

/* Closes the gap with later slots that may move back, so that no tombstones gather. */
static void displace(uintptr_t table, uintptr_t slot)
{
	size_t mask = table_size(table) - 1, gap = home_of(table, &slot);
	uintptr_t *slots = table_slots(table);

	while (slots[gap] != slot)
		gap = (gap + 1) & mask;
	for (size_t i = (gap + 1) & mask; (slot = slots[i]); i = (i + 1) & mask) {
		if (((i - home_of(table, &slot)) & mask) < ((i - gap) & mask))
			continue;
		store_release(&slots[gap], slot);
		gap = i;
	}
	store_release(&slots[gap], 0);
}

void usrc_index_remove(struct index *index, struct entry *entry)
{
	unsigned int level = level_of(entry), granules = granules_of(entry);

	for (unsigned int i = 0; i < granules; i++)
		displace(index->table, (uintptr_t)entry | i);
	index->used -= granules;
	if (!--index->entries_at[level])
		WRITE_ONCE(index->levels, index->levels & ~(1U << level));
}

void usrc_index_free(struct index *index)
{
	for (unsigned int bits = FIRST_BITS; bits <= INDEX_MAX_BITS; bits++)
		usrc_pages_free(index->tables[bits], sizeof(uintptr_t) << bits);
}
