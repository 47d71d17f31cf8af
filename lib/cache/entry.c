// SPDX-License-Identifier: MIT
/* Where entries live, and who holds them. All of this needs the cache's lock. */
#include <string.h>

#include "cache/cache.h"
#include "core/pages.h"

/* Chunks double in size, and a page of one costs nothing until it is used. */
#define FIRST_CHUNK 256

#define FIRST_CAPACITY 4096

static size_t chunk_bytes(unsigned int chunk)
{
	return (FIRST_CHUNK * sizeof(struct entry)) << chunk;
}

struct entry *usrc_entry_at(const struct usrcache *cache, uint32_t id)
{
	unsigned int chunk = doubling_chunk(id, FIRST_CHUNK);

	return &heritage_of(cache)->chunks[chunk][doubling_offset(id, FIRST_CHUNK)];
}

static struct entry *entry_new(struct usrcache *cache)
{
	struct heritage *heritage = heritage_of(cache);
	unsigned int chunk = doubling_chunk(heritage->next_id, FIRST_CHUNK);
	struct entry *entry;

	if (chunk >= ENTRY_CHUNKS)
		return NULL;
	if (!heritage->chunks[chunk])
		heritage->chunks[chunk] = usrc_pages_alloc(chunk_bytes(chunk), USRC_FORK_COPY);
	if (!heritage->chunks[chunk])
		return NULL;

	entry = usrc_entry_at(cache, heritage->next_id);
	/* A fork may have caught the parent half way through this very entry. */
	memset(entry, 0, sizeof(*entry));
	entry->id = heritage->next_id++;
	entry->life = LIFE_HIDDEN;
	list_init(&entry->link);
	return entry;
}

/* Gives a hidden, pending entry. Its references are as they were left: balanced. */
struct entry *usrc_entry_alloc(struct usrcache *cache)
{
	struct entry *entry;

	entry = list_empty(&cache->free) ? entry_new(cache) : entry_first(&cache->free);
	if (!entry)
		return NULL;
	list_del(&entry->link);
	entry->uses++;
	entry->state = ENTRY_PENDING;
	return entry;
}

void usrc_entry_free(struct usrcache *cache, struct entry *entry)
{
	list_del(&entry->link);
	list_add(&entry->link, &cache->free);
	entry->state = ENTRY_FREE;
	entry->watch = 0;
}

/*
 * Puts are added up first. Then no put is counted without its get, even while
 * references pass between threads, and equal sums mean that none was held.
 */
struct refs usrc_entry_refs(const struct usrcache *cache, const struct entry *entry)
{
	const struct view *view, *end = cache->views + cache->views_end;
	struct refs sum = entry->locked_refs;

	for (view = cache->views; view < end; view++)
		if (entry->id < view->capacity)
			sum.puts += load_acquire(&view->refs[entry->id].puts);
	for (view = cache->views; view < end; view++)
		if (entry->id < view->capacity)
			sum.gets += READ_ONCE(view->refs[entry->id].gets);
	return sum;
}

bool usrc_entry_is_held(const struct usrcache *cache, const struct entry *entry)
{
	struct refs refs = usrc_entry_refs(cache, entry);

	return refs.gets != refs.puts;
}

/* Makes room for every entry in this thread's view. If it cannot, the thread just locks. */
void usrc_view_extend(struct usrcache *cache)
{
	unsigned int number = usrc_self->number;
	struct view *view = &cache->views[number];
	uint32_t capacity = FIRST_CAPACITY;
	struct refs *refs;

	if (!number || !cache->fenced || view->capacity > heritage_of(cache)->next_id)
		return;
	while (capacity <= heritage_of(cache)->next_id)
		capacity *= 2;
	refs = usrc_pages_alloc(capacity * sizeof(*refs), USRC_FORK_UNMAPPED);
	if (!refs)
		return;

	if (view->refs) {
		memcpy(refs, view->refs, view->capacity * sizeof(*refs));
		usrc_pages_free(view->refs, view->capacity * sizeof(*refs));
	} else {
		cache->views_used++;
		cache->views_end = max_size(cache->views_end, number + 1);
	}
	view->refs = refs;
	view->capacity = capacity;
}

void usrc_entries_free(struct usrcache *cache)
{
	for (unsigned int i = 0; i < cache->views_end; i++)
		usrc_pages_free(cache->views[i].refs,
				cache->views[i].capacity * sizeof(struct refs));
	for (unsigned int chunk = 0; chunk < ENTRY_CHUNKS; chunk++)
		usrc_pages_free(heritage_of(cache)->chunks[chunk], chunk_bytes(chunk));
}
