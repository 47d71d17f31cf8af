/* SPDX-License-Identifier: MIT */
/*
 * From an address to the live entries over it, in constant time and with no lock.
 *
 * An entry's length gives it a level, and a level cuts the address space into
 * granules, of 4 KiB times a power of four, such that the entry touches at most
 * seven. It has a slot for each in one open-addressed hash table. So a lookup
 * costs one probe for each level in use, however long the entries are, and a
 * thread that remembers its last level usually needs just one.
 *
 * Every entry in a table has an id below half of the table's size. So a thread whose array
 * of counts is that long can count a reference to whatever it finds there.
 *
 * Writers hold the cache's lock. A reader that races with one may find a dead
 * entry, which its generation exposes, or miss a live one, which sends it to the lock.
 */
#ifndef USRC_INDEX_H
#define USRC_INDEX_H

#include "cache/entry.h"

#define INDEX_LEVELS 26
#define INDEX_MAX_BITS 31
#define INDEX_TABLE_BITS 0x3f

struct index {
	/* Read with no lock. */
	uintptr_t no_slot;	/* always 0 */
	uintptr_t table;	/* its address, plus log2 of its size; 0 until needed */
	uint32_t levels;	/* a bit for each that has entries */

	/* The cache's lock. */
	size_t used __aligned(CACHE_LINE);
	uint32_t entries_at[INDEX_LEVELS];
	uintptr_t *tables[INDEX_MAX_BITS + 1];	/* outgrown ones stay readable */
};

/*
 * All it takes to find a home slot at one level. One that is out of date merely misses, and
 * one that is all zero finds the index's no_slot.
 */
struct index_probe {
	uintptr_t first;	/* where the table starts, counted in slots from no_slot */
	uintptr_t granule_mask;
	uint64_t multiplier;
	uint64_t size;
	uintptr_t entry_mask;	/* were it a constant, GCC would not test and apply it in one */
	uint8_t level;
};

static inline uint64_t index_hash(const struct index_probe *probe, uintptr_t addr)
{
	return (addr & probe->granule_mask) * probe->multiplier;
}

static inline struct entry *slot_entry(uintptr_t slot)
{
	return (struct entry *)(slot & -(uintptr_t)ENTRY_ALIGN);
}

/* The likeliest entry for @addr, which may be any entry at all, or NULL. */
static inline struct entry *index_guess(const struct index *index, const struct index_probe *probe,
					uintptr_t addr)
{
	uintptr_t i = probe->first + hash_scale(index_hash(probe, addr), &probe->size);
	const uintptr_t *slot = (const uintptr_t *)((uintptr_t)&index->no_slot + i * sizeof(*slot));

	return (struct entry *)(load_acquire(slot) & probe->entry_mask);
}

/* How many entries a thread must be able to count, to use the table as it is now. */
static inline uint32_t index_id_limit(const struct index *index)
{
	return ((uint32_t)1 << (READ_ONCE(index->table) & INDEX_TABLE_BITS)) / 2;
}

#pragma GCC visibility push(hidden)

/*
 * Tries @probe's level first, and leaves @probe at the level where it found the entry. It
 * finds nothing in a table that may hold an id of @id_limit or more.
 */
struct entry *usrc_index_find(const struct index *index, struct index_probe *probe,
			      uint32_t id_limit, uintptr_t addr, size_t len, unsigned int access);

bool usrc_index_insert(struct index *index, struct entry *entry);
void usrc_index_remove(struct index *index, struct entry *entry);
void usrc_index_free(struct index *index);

#pragma GCC visibility pop

#endif
