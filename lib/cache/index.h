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
 * A slot holds an entry's id plus ENTRY_FIRST_CHUNK, or 0. That is half the size of a pointer,
 * so more of a large table stays in the processor's caches.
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
	uint32_t no_slot;	/* always 0 */
	uint32_t levels;	/* a bit for each that has entries */
	uintptr_t table;	/* its address, plus log2 of its size; 0 until needed */
	uintptr_t origins[32];	/* see slot_entry(); each is written once */

	/* The cache's lock. */
	size_t used __aligned(CACHE_LINE);
	uint32_t entries_at[INDEX_LEVELS];
	void *tables[INDEX_MAX_BITS + 1];	/* outgrown ones stay readable */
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
	uint8_t level;
};

static inline uint32_t slot_of(const struct entry *entry)
{
	return entry->id + ENTRY_FIRST_CHUNK;
}

/*
 * Gives the entry that a slot names. The slot must not be empty. Chunks of entries double in size,
 * so the slot's highest bit tells the chunk. A chunk's origin is where the registration of slot 0
 * would lie, if the chunk reached back that far.
 */
static inline struct entry *slot_entry(const struct index *index, size_t slot)
{
	uintptr_t reg = index->origins[highest_bit(slot)] + slot * sizeof(struct entry);

	return entry_of((const struct usrcache_reg *)reg);
}

/* What the home slot of @addr holds, which may be any entry of the index at all, or 0. */
static inline uint32_t index_home_slot(const struct index *index, const struct index_probe *probe,
				       uintptr_t addr)
{
	uint64_t hash = (addr & probe->granule_mask) * probe->multiplier;
	uintptr_t i = probe->first + ((hash >> 32) * probe->size >> 32);

	/* Pairs with the release in set_slot(), so that we see the origin and the entry's id. */
	return load_acquire((const uint32_t *)((uintptr_t)&index->no_slot + i * sizeof(uint32_t)));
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
			      uint32_t id_limit, const struct lookup *lookup);

bool usrc_index_insert(struct index *index, struct entry *entry);
void usrc_index_remove(struct index *index, struct entry *entry);
void usrc_index_free(struct index *index);

#pragma GCC visibility pop

#endif
