// SPDX-License-Identifier: MIT
/* Who holds an entry: each thread's and handle's counts of gets and puts, and their sum. */
#include <string.h>

#include "cache/cache.h"
#include "core/pages.h"

#define FIRST_CAPACITY 4096

/*
 * Puts are added up first. Then no put is counted without its get, even while
 * references pass between threads, and equal sums mean that none was held.
 */
struct refs usrc_entry_refs(const struct usrcache *cache, const struct entry *entry)
{
	struct refs sum = cold_of(entry)->locked_refs;
	const struct cache_thread *thread;

	for_each_cache_thread(thread, cache)
		if (entry->id < thread->capacity)
			sum.puts += load_acquire(&thread->refs[entry->id].puts);
	for_each_front(front, cache->fronts)
		if (entry->record)
			sum.puts += load_acquire(&front_record(front, entry->record)->nr_puts);
	for_each_cache_thread(thread, cache)
		if (entry->id < thread->capacity)
			sum.gets += READ_ONCE(thread->refs[entry->id].gets);
	for_each_front(front, cache->fronts)
		if (entry->record)
			sum.gets += READ_ONCE(front_record(front, entry->record)->nr_gets);
	return sum;
}

bool usrc_entry_is_held(const struct usrcache *cache, const struct entry *entry)
{
	struct refs refs = usrc_entry_refs(cache, entry);

	return refs.gets != refs.puts;
}

/*
 * Tells whether a put that has been counted still needs the cache. A thread adds to puts_done
 * as the last step of each put, with a release, so meanwhile that lags the sum of its counts.
 * Call this after finding that no entry is held.
 */
bool usrc_refs_put_in_progress(const struct usrcache *cache)
{
	const struct cache_thread *thread;

	for_each_cache_thread(thread, cache) {
		uint32_t end = min_size(settings_of(cache)->next_id, thread->capacity), puts = 0;

		for (uint32_t id = 0; id < end; id++)
			puts += load_acquire(&thread->refs[id].puts);
		if (load_acquire(&thread->puts_done) != puts)
			return true;
	}
	return false;
}

static void free_refs(const struct cache_thread *thread)
{
	usrc_pages_free(thread->refs, thread->capacity * sizeof(*thread->refs));
}

/*
 * Makes room in this thread's array for every entry, and for any that the index may gain before
 * it next grows. If it cannot, the thread just locks.
 */
void usrc_refs_extend(struct usrcache *cache)
{
	uint32_t needed = max_size(settings_of(cache)->next_id + 1, index_id_limit(&cache->index));
	uint32_t capacity = FIRST_CAPACITY;
	unsigned int number = usrc_self->number;
	struct cache_thread *thread = &cache->threads[number];
	struct refs *refs;

	if (!number || !cache->has_membarrier || thread->capacity >= needed)
		return;
	while (capacity < needed)
		capacity *= 2;
	refs = usrc_pages_alloc(capacity * sizeof(*refs), USRC_FORK_UNMAPPED);
	if (!refs)
		return;
	/* The index may be many times larger than the number of entries. */
	usrc_pages_forbid_huge(refs, capacity * sizeof(*refs));

	if (thread->refs)
		memcpy(refs, thread->refs,
		       min_size(thread->capacity, settings_of(cache)->next_id) * sizeof(*refs));
	else
		cache->thread_numbers[cache->nr_threads++] = number;
	free_refs(thread);
	thread->refs = refs;
	thread->capacity = capacity;
}

/* Moves a thread's counts into the entries and the statistics. No thread has its number. */
static void adopt(struct usrcache *cache, struct cache_thread *thread)
{
	uint32_t end = min_size(settings_of(cache)->next_id, thread->capacity);

	for (uint32_t id = cache->first_id; id < end; id++) {
		struct refs refs = thread->refs[id];
		struct entry *entry;

		if (!refs.gets && !refs.puts)
			continue;
		entry = usrc_entry_at(cache, id);
		cold_of(entry)->locked_refs.gets += refs.gets;
		cold_of(entry)->locked_refs.puts += refs.puts;
	}
	cache->stats.hits += thread->hits;
	free_refs(thread);
	*thread = (struct cache_thread) {};
}

/* The same for a handle that is being closed. */
void usrc_refs_adopt_front(struct usrcache *cache, struct front *front)
{
	uint32_t end = min_size(settings_of(cache)->next_id, FRONT_RECORDS);

	for (uint32_t id = cache->first_id; id < end; id++) {
		const struct usrcache_local_record *record = &front->records[id];
		struct entry *entry;

		if (!record->nr_gets && !record->nr_puts)
			continue;
		entry = usrc_entry_at(cache, id);
		cold_of(entry)->locked_refs.gets += record->nr_gets;
		cold_of(entry)->locked_refs.puts += record->nr_puts;
	}
	cache->stats.hits += front->table.hits;
}

/* Gets rid of the arrays of threads that have ended, so that they slow no eviction down. */
void usrc_refs_adopt_orphans(struct usrcache *cache)
{
	uint64_t exits = load_acquire(&usrc_thread_exits);

	if (likely(exits == cache->thread_exits))
		return;
	cache->thread_exits = exits;
	for (unsigned int i = cache->nr_threads; i--;) {
		unsigned int number = cache->thread_numbers[i];

		/* Or a new thread could take the number, and use the array without the lock. */
		if (!usrc_thread_borrow_number(number))
			continue;
		adopt(cache, &cache->threads[number]);
		usrc_thread_return_number(number);
		cache->thread_numbers[i] = cache->thread_numbers[--cache->nr_threads];
	}
}

/* Makes the other threads that hit execute a barrier. Returns false if the kernel refuses. */
bool usrc_refs_fence(const struct usrcache *cache)
{
	bool has_refs = cache->threads[usrc_self->number].refs;

	/* Then no thread has an array and no entry has a record, so all count under the lock. */
	if (!cache->has_membarrier)
		return true;
	/* Any thread may be using a handle. */
	return (cache->nr_threads == has_refs && !cache->fronts) || usrc_fence_threads();
}

void usrc_refs_free(struct usrcache *cache)
{
	const struct cache_thread *thread;

	for_each_cache_thread(thread, cache)
		free_refs(thread);
}
