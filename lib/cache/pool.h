/* SPDX-License-Identifier: MIT */
/*
 * Where entries live. Their memory goes back to the system only when the cache is destroyed.
 * All of this needs the cache's lock.
 */
#ifndef USRC_POOL_H
#define USRC_POOL_H

#include "cache/entry.h"

#define ENTRY_CHUNKS 22

/* A forked child inherits this, so that it can still read the registrations that it holds. */
struct entry_chunks {
	struct entry *chunks[ENTRY_CHUNKS];
	uint32_t next_id;
	bool has_notes;		/* constant: see entry_note() */
};

struct entry_pool {
	struct entry_chunks *memory;
	uint32_t first_id;	/* entries with lower ids are the parent process's */
	bool has_records;	/* handles may count references to its entries */
	size_t nr_used;		/* in any state but free */
	struct list free, free_never_cached;
};

#pragma GCC visibility push(hidden)

void usrc_entry_pool_init(struct entry_pool *pool, struct entry_chunks *memory, bool has_records);
void usrc_entry_pool_destroy(struct entry_pool *pool);

/* Gives a hidden, pending entry, or NULL. Its counts of gets and puts carry on, and are equal. */
struct entry *usrc_entry_alloc(struct entry_pool *pool, bool never_cached);
void usrc_entry_free(struct entry_pool *pool, struct entry *entry);

#pragma GCC visibility pop

/* One more than the highest id. */
static inline uint32_t pool_end(const struct entry_pool *pool)
{
	return pool->memory->next_id;
}

static inline struct entry *pool_entry(const struct entry_pool *pool, uint32_t id)
{
	unsigned int chunk = doubling_chunk(id, ENTRY_FIRST_CHUNK);

	return &pool->memory->chunks[chunk][doubling_offset(id, ENTRY_FIRST_CHUNK)];
}

static inline bool is_inherited(const struct entry_pool *pool, const struct entry *entry)
{
	return entry->id < pool->first_id;
}

/* Visits this process's entries, even the free ones. The body may drop the lock. */
#define pool_for_each(entry, pool)							\
	for (uint32_t id_ = (pool)->first_id;						\
	     id_ < pool_end(pool) && ((entry) = pool_entry(pool, id_)); id_++)

#endif
