// SPDX-License-Identifier: MIT
#include "cache/index.h"
#include "core/pages.h"

#define MAX_GRANULES	7
#define FIRST_BITS	11

/*
 * The slots are followed by as many keys. A key is the upper half of the hash of its slot's
 * granule, and lets a writer move the slot without visiting the entry. Lookups never read keys.
 */
struct table {
	uint32_t *slots, *keys;
	uint32_t mask;		/* one less than the number of slots */
	unsigned int shift;	/* from a key to its home */
};

/* The granules of one entry. */
struct granules {
	unsigned int level, count;
	uint64_t hash, step;	/* of the first; from one to the next */
};

static size_t table_bytes(unsigned int bits)
{
	return 2 * sizeof(uint32_t) << bits;
}

/* Takes a value of index->table, other than 0. */
static inline struct table unpack(uintptr_t packed)
{
	uint32_t *slots = (uint32_t *)(packed & ~(uintptr_t)INDEX_TABLE_BITS);
	unsigned int bits = packed & INDEX_TABLE_BITS;
	size_t size = (size_t)1 << bits;

	return (struct table) { slots, slots + size, size - 1, 32 - bits };
}

static unsigned int granule_shift(unsigned int level)
{
	return 12 + 2 * level;
}

/* A granule's hash is its number times this. */
static uint64_t hash_step(unsigned int shift)
{
	return GOLDEN_RATIO >> shift << shift;
}

/* An entry is from 1.5 to 6 granules long: few are shared with a neighbour, and few slots used. */
static inline struct granules granules_of(const struct entry *entry)
{
	unsigned int level = highest_bit((entry->reg.len >> 12) * 2 / 3 | 1) / 2;
	unsigned int shift = granule_shift(level);
	uintptr_t first = entry_start(entry) >> shift, last = (entry_end(entry) - 1) >> shift;

	return (struct granules) { level, last - first + 1, first * hash_step(shift), hash_step(shift) };
}

static void aim(struct index_probe *probe, const struct index *index, const struct table *table,
		unsigned int level)
{
	probe->first = ((uintptr_t)table->slots - (uintptr_t)&index->no_slot) / sizeof(uint32_t);
	probe->granule_mask = (uintptr_t)-1 << granule_shift(level);
	probe->multiplier = GOLDEN_RATIO >> granule_shift(level);
	probe->size = (uint64_t)table->mask + 1;
	probe->level = level;
}

struct entry *usrc_index_find(const struct index *index, struct index_probe *probe,
			      uint32_t id_limit, const struct lookup *lookup)
{
	/* Pairs with the release in grow(): the table has been filled. */
	uintptr_t packed = load_acquire(&index->table);
	uint32_t levels = READ_ONCE(index->levels);
	unsigned int level = probe->level;
	struct table table;

	if (!packed)
		return NULL;
	table = unpack(packed);
	if (table.mask / 2 >= id_limit)
		return NULL;
	for (; levels; levels &= ~(1U << level)) {
		uint32_t key, slot;

		if (!(levels & 1U << level))
			level = __builtin_ctz(levels);
		key = (lookup->addr >> granule_shift(level)) * hash_step(granule_shift(level)) >> 32;
		/* The acquire is as in index_home_slot(). */
		for (uint32_t i = key >> table.shift; (slot = load_acquire(&table.slots[i]));
		     i = (i + 1) & table.mask) {
			struct entry *entry = slot_entry(index, slot);

			if (entry_serves(entry, lookup) && !entry_is_hidden(entry)) {
				aim(probe, index, &table, level);
				return entry;
			}
		}
	}
	return NULL;
}

static inline void set_slot(const struct table *table, uint32_t i, uint32_t slot, uint32_t key)
{
	table->keys[i] = key;
	store_release(&table->slots[i], slot);
}

static inline void place(const struct table *table, uint32_t slot, uint32_t key)
{
	uint32_t i = key >> table->shift;

	while (table->slots[i])
		i = (i + 1) & table->mask;
	set_slot(table, i, slot, key);
}

/*
 * Most gets are of the start of a buffer, so the entry that starts in a granule takes the home
 * slot. Whatever was there is copied further on first, so that no reader misses it.
 */
static inline void place_at_home(const struct table *table, uint32_t slot, uint32_t key)
{
	uint32_t home = key >> table->shift;

	if (table->slots[home])
		place(table, table->slots[home], table->keys[home]);
	set_slot(table, home, slot, key);
}

static __noinline bool grow(struct index *index)
{
	uintptr_t packed = index->table;
	unsigned int bits = packed ? (packed & INDEX_TABLE_BITS) + 1 : FIRST_BITS;
	struct table table;

	if (bits > INDEX_MAX_BITS)
		return false;
	index->tables[bits] = usrc_pages_alloc(table_bytes(bits), USRC_FORK_UNMAPPED);
	if (!index->tables[bits])
		return false;

	table = unpack((uintptr_t)index->tables[bits] | bits);
	if (packed) {
		struct table old = unpack(packed);

		for (uint32_t i = 0; i <= old.mask; i++)
			if (old.slots[i])
				place(&table, old.slots[i], old.keys[i]);
	}
	store_release(&index->table, (uintptr_t)table.slots | bits);
	if (packed)
		usrc_pages_discard(index->tables[bits - 1], table_bytes(bits - 1));
	return true;
}

bool usrc_index_insert(struct index *index, struct entry *entry)
{
	uint32_t slot = slot_of(entry);
	uintptr_t *origin = &index->origins[highest_bit(slot)];
	struct granules granules;
	struct table table;

	while (unlikely(max_size(index->used + MAX_GRANULES, entry->id + 1) > index_id_limit(index)))
		if (!grow(index))
			return false;
	if (unlikely(!*origin))
		*origin = (uintptr_t)&entry->reg - slot * sizeof(*entry);

	table = unpack(index->table);
	granules = granules_of(entry);
	index->used += granules.count;
	place_at_home(&table, slot, granules.hash >> 32);
	while (--granules.count) {
		granules.hash += granules.step;
		place(&table, slot, granules.hash >> 32);
	}
	if (!index->entries_at[granules.level]++)
		WRITE_ONCE(index->levels, index->levels | 1U << granules.level);
	return true;
}

/* Closes the gap with later slots that may move back, so that no tombstones gather. */
static inline void displace(const struct table *table, uint32_t slot, uint32_t key)
{
	uint32_t mask = table->mask, gap = key >> table->shift;

	while (table->slots[gap] != slot || table->keys[gap] != key)
		gap = (gap + 1) & mask;
	for (uint32_t i = (gap + 1) & mask; table->slots[i]; i = (i + 1) & mask) {
		uint32_t home = table->keys[i] >> table->shift;

		if (((i - home) & mask) < ((i - gap) & mask))
			continue;
		set_slot(table, gap, table->slots[i], table->keys[i]);
		gap = i;
	}
	WRITE_ONCE(table->slots[gap], 0);
}

void usrc_index_remove(struct index *index, struct entry *entry)
{
	struct granules granules = granules_of(entry);
	struct table table = unpack(index->table);
	uint32_t slot = slot_of(entry);

	index->used -= granules.count;
	for (; granules.count--; granules.hash += granules.step)
		displace(&table, slot, granules.hash >> 32);
	if (!--index->entries_at[granules.level])
		WRITE_ONCE(index->levels, index->levels & ~(1U << granules.level));
}

void usrc_index_free(struct index *index)
{
	for (unsigned int bits = FIRST_BITS; bits <= INDEX_MAX_BITS; bits++)
		usrc_pages_free(index->tables[bits], table_bytes(bits));
}
