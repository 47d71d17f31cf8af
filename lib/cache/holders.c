// SPDX-License-Identifier: MIT
#include <string.h>

#include "cache/holders.h"
#include "core/pages.h"

#define FIRST_CAPACITY 4096

#define for_each_thread(thread, holders)						\
	for (unsigned int i_ = 0; i_ < (holders)->nr_threads &&				\
	     ((thread) = &(holders)->threads[(holders)->thread_numbers[i_]]); i_++)

/*
 * Puts are added up first. Then no put is counted without its get, even while
 * references pass between threads, and equal sums mean that none was held.
 */
struct refs usrc_entry_refs(const struct holders *holders, const struct entry *entry)
{
	struct refs sum = cold_of(entry)->locked_refs;
	const struct cache_thread *thread;

	for_each_thread(thread, holders)
		if (entry->id < thread->capacity)
			sum.puts += load_acquire(&thread->refs[entry->id].puts);
	for_each_front(front, holders->fronts)
		if (entry->record)
			sum.puts += load_acquire(&front_record(front, entry->record)->nr_puts);
	for_each_thread(thread, holders)
		if (entry->id < thread->capacity)
			sum.gets += READ_ONCE(thread->refs[entry->id].gets);
	for_each_front(front, holders->fronts)
		if (entry->record)
			sum.gets += READ_ONCE(front_record(front, entry->record)->nr_gets);
	return sum;
}

/* How many of a thread's counts may be other than zero. */
static uint32_t refs_in_use(const struct holders *holders, const struct cache_thread *thread)
{
	return min_size(pool_end(holders->pool), thread->capacity);
}

/*
 * A thread adds to puts_done as the last step of each put, with a release. So during a put,
 * puts_done lags the sum of the thread's counts.
 */
bool usrc_put_in_progress(const struct holders *holders)
{
	const struct cache_thread *thread;

	for_each_thread(thread, holders) {
		uint32_t puts = 0;

		for (uint32_t id = 0; id < refs_in_use(holders, thread); id++)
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

void usrc_holders_extend(struct holders *holders, uint32_t needed)
{
	struct cache_thread *thread = own_thread(holders);
	uint32_t capacity = FIRST_CAPACITY;
	struct refs *refs;

	if (thread->capacity >= needed || !usrc_self->number || !holders->has_membarrier)
		return;
	while (capacity < needed)
		capacity *= 2;
	refs = usrc_pages_alloc(capacity * sizeof(*refs), USRC_FORK_UNMAPPED);
	if (!refs)
		return;
	/* The index may be many times larger than the number of entries. */
	usrc_pages_forbid_huge(refs, capacity * sizeof(*refs));

	if (thread->refs)
		memcpy(refs, thread->refs, refs_in_use(holders, thread) * sizeof(*refs));
	else
		holders->thread_numbers[holders->nr_threads++] = usrc_self->number;
	free_refs(thread);
	thread->refs = refs;
	thread->capacity = capacity;
}

/* Takes over the counts of a thread or handle that is going away. */
static void adopt(const struct holders *holders, uint32_t id, uint32_t gets, uint32_t puts)
{
	if (gets || puts) {
		struct entry_cold *cold = cold_of(pool_entry(holders->pool, id));

		cold->locked_refs.gets += gets;
		cold->locked_refs.puts += puts;
	}
}

/* No thread may have the number of @thread. */
static void remove_thread(struct holders *holders, struct cache_thread *thread)
{
	for (uint32_t id = holders->pool->first_id; id < refs_in_use(holders, thread); id++)
		adopt(holders, id, thread->refs[id].gets, thread->refs[id].puts);
	holders->past_hits += thread->hits;
	holders->past_device_hits += thread->device_hits;
	free_refs(thread);
	*thread = (struct cache_thread) {};
}

void usrc_holders_drop_ended(struct holders *holders)
{
	uint64_t exits = load_acquire(&usrc_thread_exits);

	if (likely(exits == holders->thread_exits))
		return;
	holders->thread_exits = exits;
	for (unsigned int i = holders->nr_threads; i--;) {
		unsigned int number = holders->thread_numbers[i];

		/* Or a new thread could take the number, and use the array without the lock. */
		if (!usrc_thread_borrow_number(number))
			continue;
		remove_thread(holders, &holders->threads[number]);
		usrc_thread_return_number(number);
		holders->thread_numbers[i] = holders->thread_numbers[--holders->nr_threads];
	}
}

void usrc_holders_add_front(struct holders *holders, struct front *front)
{
	front->next = holders->fronts;
	store_release(&holders->fronts, front);
	front->linked = true;
}

void usrc_holders_remove_front(struct holders *holders, struct front *front)
{
	uint32_t end = min_size(pool_end(holders->pool), FRONT_RECORDS);
	struct front **link = &holders->fronts;

	while (*link != front)
		link = &(*link)->next;
	__atomic_store_n(link, front->next, __ATOMIC_SEQ_CST);
	front->linked = false;
	for (uint32_t id = holders->pool->first_id; id < end; id++)
		adopt(holders, id, front->records[id].nr_gets, front->records[id].nr_puts);
	holders->past_hits += front->table.hits;
}

bool usrc_holders_close_records(struct holders *holders, const struct entry *entry)
{
	bool was_open = false;

	for_each_front(front, holders->fronts)
		was_open |= front_close_record(front_record(front, entry->record)) &&
			    front != holders->calling_front;
	return was_open;
}

bool usrc_holders_fence(const struct holders *holders)
{
	bool has_refs = holders->threads[usrc_self->number].refs;

	/* Then no thread has an array and no entry has a record, so all count under the lock. */
	if (!holders->has_membarrier)
		return true;
	/* Any thread may be using a handle. */
	return (holders->nr_threads == has_refs && !holders->fronts) || usrc_fence_threads();
}

__racy void usrc_holders_add_hits(const struct holders *holders, struct usrcache_stats *stats)
{
	const struct cache_thread *thread;

	stats->hits += holders->past_hits;
	stats->device_hits += holders->past_device_hits;
	for_each_thread(thread, holders) {
		stats->hits += READ_ONCE(thread->hits);
		stats->device_hits += READ_ONCE(thread->device_hits);
	}
	for_each_front(front, holders->fronts)
		stats->hits += READ_ONCE(front->table.hits);
}

void usrc_holders_destroy(struct holders *holders)
{
	const struct cache_thread *thread;

	for_each_thread(thread, holders)
		free_refs(thread);
}
