// SPDX-License-Identifier: MIT
/* Get, hold and put while no event is pending. hit.h lists the steps of a get. */
#include "cache/get.h"
#include "cache/hit.h"

/* So that freed device memory goes even if every get hits. It adds under 1% to the provider's calls. */
#define HITS_PER_CHECK 1024
#define CHECKED_BY_HIT 8

/* Step 3. Returns the entry that it has counted a reference to, or NULL. */
static struct entry *search(struct usrcache *cache, struct cache_thread *thread,
			    const struct lookup *lookup)
{
	struct entry *entry;

	if (!thread->capacity || !is_quiet(cache))
		return NULL;
	entry = usrc_index_find(&cache->ranges.index, &thread->probe, thread->capacity, lookup);
	if (!entry && READ_ONCE(cache->ranges.spans.levels))
		entry = usrc_index_find(&cache->ranges.spans, &(struct index_probe) {}, UINT32_MAX, lookup);
	if (!entry || entry->id >= thread->capacity)
		return NULL;
	local_inc(thread->refs[entry->id].gets);
	return entry;
}

static bool span_is_current(const struct usrcache_provider *provider, const struct span *span)
{
	for (size_t i = 0; i < span->count; i++)
		if (!provider_confirms(provider, span->parts[i].addr, span->parts[i].id))
			return false;
	return true;
}

/* Asks the provider whether a device entry that we hold is of the memory that is there now. */
static bool device_entry_serves(struct usrcache *cache, struct cache_thread *thread,
				const struct entry *entry, const struct lookup *lookup)
{
	const struct usrcache_provider *provider = provider_at(config_of(cache), entry->provider);
	const struct span *span = entry->identity.span;
	bool same;

	thread->asking++;
	if (likely(!span))
		same = provider_confirms(provider, lookup->addr, entry->identity.id);
	else
		same = span_suits(span, lookup->addr, lookup->len) && span_is_current(provider, span);
	if (likely(same)) {
		local_inc(thread->device_hits);
		if (unlikely(!(thread->device_hits % HITS_PER_CHECK)))
			usrc_check_some_identities(cache, CHECKED_BY_HIT);
	}
	thread->asking--;
	return same;
}

struct entry *usrc_finish_hit(struct usrcache *cache, const struct lookup *lookup, struct entry *counted)
{
	struct cache_thread *thread = own_thread(&cache->ranges.holders);
	struct entry *entry = counted ?: search(cache, thread, lookup);

	if (!entry)
		return NULL;
	/* Whoever hid the entry may have skipped the barrier, so our put needs the lock. */
	if (unlikely(!entry_mark_seen(entry))) {
		usrc_put_locked(cache, &entry->reg, false);
		return NULL;
	}
	/* This may be a later use of the entry than the one we found, but it lasts until our put. */
	if (unlikely(!entry_serves(entry, lookup)) ||
	    (entry->provider && !device_entry_serves(cache, thread, entry, lookup))) {
		usrcache_put(cache, &entry->reg);
		return NULL;
	}
	local_inc(thread->hits);
	return entry;
}

/* All of a get that comes after the guess. */
static int finish_get(struct usrcache *cache, const struct front *front, const struct lookup *lookup,
		      struct entry *counted, const struct usrcache_reg **reg)
{
	struct entry *entry = usrc_finish_hit(cache, lookup, counted);

	if (!entry)
		return usrc_get_locked(cache, front, &(struct usrcache_request) {
			.addr = (void *)lookup->addr, .len = lookup->len, .access = lookup->access
		}, reg);
	*reg = &entry->reg;
	return 0;
}

/* This is a function of its own so that a get whose guess is right needs no stack frame. */
static __noinline int finish_plain_get(struct usrcache *cache, const void *addr, size_t len,
				       unsigned int access, const struct usrcache_reg **reg,
				       struct entry *counted)
{
	if (!cache || !reg)
		return fail_null(cache ? "reg" : "cache");
	return finish_get(cache, NULL, &(struct lookup) { (uintptr_t)addr, len, access, false }, counted, reg);
}

__aligned(CACHE_LINE)
int usrcache_get(struct usrcache *cache, const void *addr, size_t len, unsigned int access,
		 const struct usrcache_reg **reg)
{
	struct entry *entry = NULL;

	if (unlikely(!cache || !reg || !usrc_guess(cache, (uintptr_t)addr, len, access, &entry)))
		return finish_plain_get(cache, addr, len, access, reg, entry);
	*reg = &entry->reg;
	return 0;
}

int usrc_get_through(struct usrcache *cache, const struct front *front, const void *addr, size_t len,
		     unsigned int access, const struct usrcache_reg **reg)
{
	struct entry *entry;

	if (!usrc_guess(cache, (uintptr_t)addr, len, access, &entry))
		return finish_get(cache, front, &(struct lookup) { (uintptr_t)addr, len, access, false },
				  entry, reg);
	*reg = &entry->reg;
	return 0;
}

int usrcache_get_ex(struct usrcache *cache, const struct usrcache_request *request,
		    const struct usrcache_reg **reg)
{
	struct usrcache_request copy;
	struct entry *entry = NULL;
	int err = request_copy_in(&copy, request);

	if (err)
		return err;
	if (!cache || !reg)
		return fail_null(cache ? "reg" : "cache");
	if (!(copy.flags & ~USRCACHE_GET_LOOKUP)) {
		const struct lookup lookup = { (uintptr_t)copy.addr, copy.len, copy.access, false };

		if (!usrc_guess(cache, lookup.addr, lookup.len, lookup.access, &entry))
			entry = usrc_finish_hit(cache, &lookup, entry);
	}
	if (!entry)
		return usrc_get_locked(cache, NULL, &copy, reg);
	*reg = &entry->reg;
	return 0;
}

void usrcache_hold(struct usrcache *cache, const struct usrcache_reg *reg)
{
	struct cache_thread *thread;
	struct entry *entry;

	if (!cache || !reg)
		return;
	entry = entry_of(reg);
	thread = own_thread(&cache->ranges.holders);
	if (likely(entry->id < thread->capacity)) {
		local_inc(thread->refs[entry->id].gets);
		return;
	}
	usrc_cache_lock(cache);
	if (!is_inherited(&cache->ranges.pool, entry))
		cold_of(entry)->locked_refs.gets++;
	usrc_cache_unlock(cache);
}

__aligned(CACHE_LINE)
void usrcache_put(struct usrcache *cache, const struct usrcache_reg *reg)
{
	struct cache_thread *thread;
	struct entry *entry;

	if (unlikely(!cache) || unlikely(!reg))
		return;
	entry = entry_of(reg);
	thread = own_thread(&cache->ranges.holders);
	if (unlikely(entry->id >= thread->capacity)) {
		usrc_put_locked(cache, reg, false);
		return;
	}
	/*
	 * Between this and the loads, usrc_fence_threads() supplies the barrier. It always runs for an
	 * entry that looks held, as this one does until the count shows.
	 */
	local_inc(thread->refs[entry->id].puts);
	if (unlikely(load_fenced(&entry->slow_put)) || unlikely(!is_quiet(cache)))
		usrc_finish_put(cache, reg, thread);
	else
		local_inc(thread->puts_done);
}

void usrcache_put_evict(struct usrcache *cache, const struct usrcache_reg *reg)
{
	if (cache && reg)
		usrc_put_locked(cache, reg, true);
}
