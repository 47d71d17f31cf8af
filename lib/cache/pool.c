// SPDX-License-Identifier: MIT
#include <string.h>

#include "cache/front.h"
#include "cache/pool.h"
#include "core/pages.h"

void usrc_entry_pool_init(struct entry_pool *pool, struct entry_chunks *memory, bool has_records)
{
	pool->memory = memory;
	pool->first_id = memory->next_id;
	pool->has_records = has_records;
	list_init(&pool->free);
	list_init(&pool->free_never_cached);
}

static size_t chunk_bytes(const struct entry_chunks *memory, unsigned int chunk)
{
	return (memory->has_notes ? 3 : 2) * chunk_section_bytes(chunk);
}

static struct entry *entry_new(struct entry_pool *pool, bool never_cached)
{
	struct entry_chunks *memory = pool->memory;
	unsigned int chunk = doubling_chunk(memory->next_id, ENTRY_FIRST_CHUNK);
	struct entry *entry;

	if (chunk >= ENTRY_CHUNKS)
		return NULL;
	if (!memory->chunks[chunk])
		memory->chunks[chunk] = usrc_pages_alloc(chunk_bytes(memory, chunk), USRC_FORK_COPY);
	if (!memory->chunks[chunk])
		return NULL;

	entry = pool_entry(pool, memory->next_id);
	/* A fork may have caught the parent half way through this very entry. */
	memset(entry, 0, sizeof(*entry));
	entry->id = memory->next_id++;
	entry->record = pool->has_records ? record_offset(entry->id) : 0;
	entry->generation = GENERATION_HIDDEN;
	*cold_of(entry) = (struct entry_cold) {
		.cookie = entry->id,
		.chunk = chunk,
		.never_cached = never_cached,
	};
	list_init(&cold_of(entry)->link);
	return entry;
}

/*
 * A hit that has lost a race holds an entry for a moment, whatever it has become meanwhile. That
 * must not delay the end of a private registration, so those have entries that no hit can find.
 */
static struct list *free_list(struct entry_pool *pool, bool never_cached)
{
	return never_cached ? &pool->free_never_cached : &pool->free;
}

struct entry *usrc_entry_alloc(struct entry_pool *pool, bool never_cached)
{
	struct list *free = free_list(pool, never_cached);
	struct entry *entry = list_empty(free) ? entry_new(pool, never_cached) : entry_first(free);
	struct entry_cold *cold;

	if (!entry)
		return NULL;
	cold = cold_of(entry);
	list_del(&cold->link);
	cold->cookie = usrc_cookie_next(cold->cookie);
	entry->state = ENTRY_PENDING;
	pool->nr_used++;
	return entry;
}

void usrc_entry_free(struct entry_pool *pool, struct entry *entry)
{
	struct entry_cold *cold = cold_of(entry);

	if (entry->provider) {
		usrc_pages_free(entry->identity.span, sizeof(*entry->identity.span));
		entry->identity.span = NULL;
	}
	list_move(&cold->link, free_list(pool, cold->never_cached));
	entry->state = ENTRY_FREE;
	cold->refused = false;
	pool->nr_used--;
}

void usrc_entry_pool_destroy(struct entry_pool *pool)
{
	struct entry *entry;

	/* An entry that the adapter would not deregister may still own a span. */
	pool_for_each(entry, pool)
		if (entry->state != ENTRY_FREE)
			usrc_entry_free(pool, entry);
	for (unsigned int chunk = 0; chunk < ENTRY_CHUNKS; chunk++)
		usrc_pages_free(pool->memory->chunks[chunk], chunk_bytes(pool->memory, chunk));
}
