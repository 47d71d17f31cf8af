// SPDX-License-Identifier: MIT
/* Get, hold and put while no event is pending: no lock or system call. */
#include "cache/hit.h"
#include "cache/provider.h"

/* Retires or deregisters an entry if need be, after a put. It needs the lock, and releases it. */
static void after_put(struct usrcache *cache, struct entry *entry, bool evict)
{
	usrc_watch_collect(&cache->client);
	usrc_settle(cache, entry, evict);
	if (attr_of(cache)->flags & USRCACHE_DEFER_DEREG) {
		usrc_cache_unlock(cache);
		return;
	}
	usrc_deregister(cache, DEREG_BATCH);
	usrc_cache_unlock_and_sweep(cache);
}

static __noinline void put_locked(struct usrcache *cache, struct entry *entry, bool evict)
{
	usrc_thread_attach();
	usrc_cache_lock(cache);
	usrc_refs_extend(cache);
	if (entry->id >= cache->first_id)
		cold_of(entry)->locked_refs.puts++;
	after_put(cache, entry, evict);
}

/*
 * The entry may have been freed and reused since the unlocked put. That is safe, because
 * after_put() acts only on an entry that nobody holds, and does what its last put would.
 */
static __noinline void finish_put(struct usrcache *cache, struct cache_thread *thread,
				  const struct usrcache_reg *reg)
{
	usrc_cache_lock(cache);
	local_inc(thread->puts_done);
	after_put(cache, entry_of(reg), false);
}

/* The same for a put through a handle, which keeps destroy away by being open. */
void usrc_finish_put(struct usrcache *cache, struct entry *entry)
{
	usrc_cache_lock(cache);
	after_put(cache, entry, false);
}

__aligned(CACHE_LINE)
void usrcache_put(struct usrcache *cache, const struct usrcache_reg *reg)
{
	struct entry *entry;
	struct cache_thread *thread;
	struct refs *refs;

	if (unlikely(either_is_null(cache, reg)))
		return;
	entry = entry_of(reg);
	thread = own_part(cache);
	if (unlikely(entry->id >= thread->capacity)) {
		put_locked(cache, entry, false);
		return;
	}

	refs = &thread->refs[entry->id];
	/*
	 * Between this and the loads, usrc_fence_threads() supplies the barrier. It always runs for an
	 * entry that looks held, as this one does until the count shows.
	 */
	local_inc(refs->puts);
	if (unlikely(load_fenced(&entry->slow_put)) || unlikely(!is_quiet(cache)))
		finish_put(cache, thread, reg);
	else
		local_inc(thread->puts_done);
}

void usrcache_put_evict(struct usrcache *cache, const struct usrcache_reg *reg)
{
	if (cache && reg)
		put_locked(cache, entry_of(reg), true);
}

void usrcache_hold(struct usrcache *cache, const struct usrcache_reg *reg)
{
	struct entry *entry;
	struct cache_thread *thread;

	if (!cache || !reg)
		return;
	entry = entry_of(reg);
	thread = own_part(cache);
	if (likely(entry->id < thread->capacity)) {
		local_inc(thread->refs[entry->id].gets);
		return;
	}
	usrc_cache_lock(cache);
	if (entry->id >= cache->first_id)
		cold_of(entry)->locked_refs.gets++;
	usrc_cache_unlock(cache);
}

/*
 * An entry's first hit comes here too, so the put is one with no lock if it can be. Once the entry
 * is marked, whoever retires it runs the barrier that such a put relies on.
 */
static void drop_raced(struct usrcache *cache, struct cache_thread *thread)
{
	struct entry *entry = thread->raced;

	if (likely(!entry))
		return;
	thread->raced = NULL;
	if (entry_mark_seen(entry))
		usrcache_put(cache, &entry->reg);
	else
		put_locked(cache, entry, false);
}

/*
 * try_entry() for an entry from the device index. It takes the reference first, because only
 * that keeps the entry's identity from being rewritten. If the provider now gives another
 * identity, the get goes on to the locked path, which asks again and invalidates the entry.
 */
static __always_inline bool try_device_entry(struct usrcache *cache, struct entry *entry,
					     uintptr_t addr, size_t len, unsigned int access)
{
	struct device_thread *device = own_device_part(cache);
	struct cache_thread *thread = own_part(cache);
	uint32_t generation = load_acquire(&entry->generation);
	bool same = false;

	if (unlikely(generation & GENERATION_FLAGS) || unlikely(entry->id >= thread->capacity) ||
	    unlikely(!entry_covers(entry, addr, len)) ||
	    unlikely(!access_allows(load_acquire(&entry->reg.access), access)))
		return false;
	/* Between this and the load, usrc_fence_threads() supplies the barrier. */
	local_inc(thread->refs[entry->id].gets);
	/* Since we found it, the entry may have been reused for a span, which has several identities. */
	if (likely(load_fenced(&entry->generation) == generation) && likely(!entry->identity.span)) {
		device->asking++;
		same = provider_confirms(provider_at(cache, entry->provider), addr, entry->identity.id);
		device->asking--;
	}
	if (likely(same))
		local_inc(device->hits);
	else
		thread->raced = entry;
	return same;
}

/* Holds the likeliest device entry, if that one serves. The thread's goes_first must be set. */
static __always_inline struct entry *guess_device(struct usrcache *cache, uintptr_t addr, size_t len,
						  unsigned int access)
{
	struct entry *entry = index_guess(&cache->device_index, &own_device_part(cache)->probe, addr);

	if (unlikely(!entry) || unlikely(own_part(cache)->raced) || unlikely(!is_quiet(cache)))
		return NULL;
	return likely(try_device_entry(cache, entry, addr, len, access)) ? entry : NULL;
}

static __noinline const struct usrcache_reg *search_device(struct usrcache *cache, uintptr_t addr,
							   size_t len, unsigned int access)
{
	struct device_thread *device = own_device_part(cache);
	struct entry *entry = usrc_index_find(&cache->device_index, &device->probe, UINT32_MAX, addr,
					      len, access);

	if (entry && entry_mark_seen(entry) && try_device_entry(cache, entry, addr, len, access)) {
		device->goes_first = true;
		return &entry->reg;
	}
	drop_raced(cache, own_part(cache));
	return NULL;
}

/* Looks through the whole of both indexes, still with no lock. */
static const struct usrcache_reg *search(struct usrcache *cache, uintptr_t addr, size_t len,
					 unsigned int access)
{
	struct cache_thread *thread = own_part(cache);
	struct entry *entry;

	drop_raced(cache, thread);
	if (!thread->capacity || !is_quiet(cache))
		return NULL;
	entry = usrc_index_find(&cache->index, &thread->probe, thread->capacity, addr, len, access);
	if (entry && try_entry(thread, entry, addr, len, access)) {
		if (unlikely(own_device_part(cache)->goes_first))
			own_device_part(cache)->goes_first = false;
		return &entry->reg;
	}
	drop_raced(cache, thread);
	return attr_of(cache)->nr_providers ? search_device(cache, addr, len, access) : NULL;
}

static int get_request(struct usrcache *cache, struct usrcache_request *request,
		       const struct usrcache_reg **reg)
{
	const struct usrcache_reg *found = NULL;

	if (!cache || !reg)
		return fail_null(cache ? "reg" : "cache");
	if (!(request->flags & ~USRCACHE_GET_LOOKUP))
		found = search(cache, (uintptr_t)request->addr, request->len, request->access);
	if (!found)
		return usrc_get_slow(cache, NULL, request, reg);
	*reg = found;
	return 0;
}

static struct usrcache_request request_of(const void *addr, size_t len, unsigned int access)
{
	return (struct usrcache_request) {
		.size = sizeof(struct usrcache_request),
		.addr = (void *)addr,
		.len = len,
		.access = access,
	};
}

static __noinline int get_range(struct usrcache *cache, const void *addr, size_t len,
				unsigned int access, const struct usrcache_reg **reg)
{
	struct usrcache_request request = request_of(addr, len, access);

	return get_request(cache, &request, reg);
}

static __noinline int get_device_first(struct usrcache *cache, const void *addr, size_t len,
				       unsigned int access, const struct usrcache_reg **reg)
{
	struct entry *entry = guess_device(cache, (uintptr_t)addr, len, access);

	if (unlikely(!entry))
		return get_range(cache, addr, len, access, reg);
	*reg = &entry->reg;
	return 0;
}

static __noinline int get_request_device_first(struct usrcache *cache,
					       struct usrcache_request *request,
					       const struct usrcache_reg **reg)
{
	struct entry *entry = guess_device(cache, (uintptr_t)request->addr, request->len,
					   request->access);

	if (unlikely(!entry))
		return get_request(cache, request, reg);
	*reg = &entry->reg;
	return 0;
}

/* A thread whose last search found a device entry guesses in the device index before it searches. */
static inline bool device_goes_first(struct usrcache *cache, const struct usrcache_reg **reg)
{
	return !either_is_null(cache, reg) && own_device_part(cache)->goes_first;
}

/* It takes the offset of the last byte, which is what the hit has in a register. */
static __noinline int get_again(struct usrcache *cache, const void *addr, size_t last,
				unsigned int access, const struct usrcache_reg **reg)
{
	if (device_goes_first(cache, reg))
		return get_device_first(cache, addr, last + 1, access, reg);
	return get_range(cache, addr, last + 1, access, reg);
}

/* The same, for a hit that had no register left in which to keep the cache's address. */
static __noinline int get_again_as(struct cache_thread *own, const void *addr, size_t last,
				   unsigned int access, const struct usrcache_reg **reg)
{
	struct usrcache *cache = container_of((char *)own - usrc_self_offset, struct usrcache, threads);

	return get_again(cache, addr, last, access, reg);
}

__aligned(CACHE_LINE)
int usrcache_get(struct usrcache *cache, const void *addr, size_t len, unsigned int access,
		 const struct usrcache_reg **reg)
{
	const struct usrcache_reg *found;
	struct cache_thread *own;
	size_t last = len - 1;

	if (unlikely(either_is_null(cache, reg)))
		return get_again(cache, addr, last, access, reg);
	own = own_part(cache);
	found = usrc_try_hit(cache, addr, len, access);
	if (unlikely(!found))
		return get_again_as(own, addr, last, access, reg);
#ifdef __x86_64__
	/* Or GCC moves these two out of the registers in which they came. */
	__asm__("" : : "S"(addr), "c"(access));
#endif
	*reg = found;
	return 0;
}

/* usrcache_get() for a handle, so that what it retires needs no barrier on the handle's account. */
int usrc_get_through(struct usrcache *cache, const struct front *front, const void *addr, size_t len,
		     unsigned int access, const struct usrcache_reg **reg)
{
	const struct usrcache_reg *found = usrc_try_hit(cache, addr, len, access);

	if (!found && own_device_part(cache)->goes_first) {
		struct entry *entry = guess_device(cache, (uintptr_t)addr, len, access);

		found = entry ? &entry->reg : NULL;
	}
	found = found ?: search(cache, (uintptr_t)addr, len, access);
	if (!found) {
		struct usrcache_request request = request_of(addr, len, access);

		return usrc_get_slow(cache, front, &request, reg);
	}
	*reg = found;
	return 0;
}

int usrcache_get_ex(struct usrcache *cache, const struct usrcache_request *request,
		    const struct usrcache_reg **reg)
{
	struct usrcache_request copy;
	int err = request_copy_in(&copy, request);

	if (err)
		return err;
	if (unlikely(device_goes_first(cache, reg)) && !(copy.flags & ~USRCACHE_GET_LOOKUP))
		return get_request_device_first(cache, &copy, reg);
	return get_request(cache, &copy, reg);
}
