// SPDX-License-Identifier: MIT
/*
 * Where entries live. An entry's memory is reused only for the same kind, host or device, and
 * goes back to the system when the cache is destroyed. All of this needs the cache's lock.
 */
#include <string.h>

#include "cache/cache.h"
#include "core/pages.h"

static size_t chunk_bytes(unsigned int chunk)
{
	return 2 * half_chunk_bytes(chunk);
}

struct entry *usrc_entry_at(const struct usrcache *cache, uint32_t id)
{
	unsigned int chunk = doubling_chunk(id, ENTRY_FIRST_CHUNK);

	return &settings_of(cache)->chunks[chunk][doubling_offset(id, ENTRY_FIRST_CHUNK)];
}

static struct entry *entry_new(struct usrcache *cache, bool is_device, bool never_cached)
{
	struct cache_settings *settings = settings_of(cache);
	unsigned int chunk = doubling_chunk(settings->next_id, ENTRY_FIRST_CHUNK);
	struct entry *entry;

	if (chunk >= ENTRY_CHUNKS)
		return NULL;
	if (!settings->chunks[chunk])
		settings->chunks[chunk] = usrc_pages_alloc(chunk_bytes(chunk), USRC_FORK_COPY);
	if (!settings->chunks[chunk])
		return NULL;

	entry = usrc_entry_at(cache, settings->next_id);
	/* A fork may have caught the parent half way through this very entry. */
	memset(entry, 0, sizeof(*entry));
	entry->id = settings->next_id++;
	*cold_of(entry) = (struct entry_cold) {
		.cookie = entry->id,
		.chunk = chunk,
		.never_cached = never_cached,
	};
	/*
	 * Counting with no lock needs the barrier, so without it every put takes the call. An
	 * inlined get checks no identity, so it must never have a record of a device entry.
	 */
	entry->record = cache->has_membarrier && !is_device ? record_offset(entry->id) : 0;
	entry->provider = is_device;
	entry->generation = GENERATION_HIDDEN;
	list_init(&cold_of(entry)->link);
	return entry;
}

/*
 * A hit that has lost a race holds an entry for a moment, whatever it has become meanwhile. That
 * must not delay the end of a private registration, so those have entries that no hit can find.
 */
static struct list *free_list(struct kind *kind, bool never_cached)
{
	return never_cached ? &kind->free_never_cached : &kind->free;
}

/* Gives a hidden, pending entry. Its counts of gets and puts carry on, and are equal. */
struct entry *usrc_entry_alloc(struct usrcache *cache, struct kind *kind, bool never_cached)
{
	struct list *free = free_list(kind, never_cached);
	struct entry *entry;

	entry = list_empty(free) ? entry_new(cache, kind == &cache->device, never_cached) :
				   entry_first(free);
	if (!entry)
		return NULL;
	list_del(&cold_of(entry)->link);
	cold_of(entry)->cookie = usrc_cookie_next(cold_of(entry)->cookie);
	entry->state = ENTRY_PENDING;
	kind->nr_used++;
	return entry;
}

static void free_span(struct entry *entry)
{
	if (entry->provider) {
		usrc_pages_free(entry->identity.span, sizeof(*entry->identity.span));
		entry->identity.span = NULL;
	}
}

void usrc_entry_free(struct usrcache *cache, struct entry *entry)
{
	struct entry_cold *cold = cold_of(entry);

	free_span(entry);
	list_del(&cold->link);
	list_add(&cold->link, free_list(kind_of(cache, entry), cold->never_cached));
	entry->state = ENTRY_FREE;
	kind_of(cache, entry)->nr_used--;
	cold->refused = false;
}

void usrc_entries_free(struct usrcache *cache)
{
	for (struct list *link = cache->refused.next; link != &cache->refused; link = link->next)
		free_span(entry_of_link(link));
	for (unsigned int chunk = 0; chunk < ENTRY_CHUNKS; chunk++)
		usrc_pages_free(settings_of(cache)->chunks[chunk], chunk_bytes(chunk));
}
