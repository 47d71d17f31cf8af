// SPDX-License-Identifier: MIT
/* Get, hold and put while all is quiet: no lock, no system call, no shared write. */
#include "cache/cache.h"

static inline struct view *own_view(struct usrcache *cache)
{
	struct view *view = &cache->views[usrc_self->number];

	/* Or GCC works the address out again for each field. */
	__asm__("" : "+r"(view));
	return view;
}

static inline bool is_quiet(const struct usrcache *cache)
{
	/* Acquire: the collector hid the dead before it moved the gate. */
	return READ_ONCE(*cache->changes) == load_acquire(&cache->gate);
}

/* Called with the lock, after a reference was dropped. */
static void settle_put(struct usrcache *cache, struct entry *entry, bool evict)
{
	unsigned int flags = attr_of(cache)->flags;

	usrc_collect(cache);
	if (entry->id >= cache->first_id && !usrc_entry_is_held(cache, entry)) {
		if (entry->state == ENTRY_HELD)
			usrc_set_idle(cache, entry);
		else if (entry->state == ENTRY_LIVE && (evict || flags & USRCACHE_EAGER))
			usrc_retire(cache, entry);
	}
	if (!(flags & USRCACHE_DEFER_DEREG))
		usrc_deregister(cache, DEREG_BATCH);
}

static __noinline void put_locked(struct usrcache *cache, struct entry *entry, bool evict)
{
	usrc_thread_attach();
	usrc_cache_lock(cache);
	usrc_view_extend(cache);
	if (entry->id >= cache->first_id)
		entry->locked_refs.puts++;
	settle_put(cache, entry, evict);
	usrc_cache_unlock(cache);
}

/* By now the entry may be in another use, which settle_put() does no harm. */
static __noinline void finish_put(struct usrcache *cache, struct view *view, struct entry *entry)
{
	usrc_cache_lock(cache);
	WRITE_ONCE(view->putting, false);
	settle_put(cache, entry, false);
	usrc_cache_unlock(cache);
}

__aligned(CACHE_LINE)
void usrcache_put(struct usrcache *cache, const struct usrcache_reg *reg)
{
	struct entry *entry;
	struct view *view;
	struct refs *refs;

	if (unlikely(!reg || !cache))
		return;
	entry = entry_of(reg);
	view = own_view(cache);
	if (unlikely(entry->id >= view->capacity)) {
		put_locked(cache, entry, false);
		return;
	}

	refs = &view->refs[entry->id];
	WRITE_ONCE(view->putting, true);
	/* Between this and the loads, usrc_fence_threads() supplies the barrier. */
	local_inc(refs->puts);
	if (unlikely(READ_ONCE(entry->slow_put) || !is_quiet(cache)))
		finish_put(cache, view, entry);
	else
		store_release(&view->putting, false);
}

void usrcache_put_evict(struct usrcache *cache, const struct usrcache_reg *reg)
{
	if (cache && reg)
		put_locked(cache, entry_of(reg), true);
}

void usrcache_hold(struct usrcache *cache, const struct usrcache_reg *reg)
{
	struct entry *entry;
	struct view *view;

	if (!cache || !reg)
		return;
	entry = entry_of(reg);
	view = own_view(cache);
	if (likely(entry->id < view->capacity)) {
		local_inc(view->refs[entry->id].gets);
		return;
	}
	usrc_cache_lock(cache);
	if (entry->id >= cache->first_id)
		entry->locked_refs.gets++;
	usrc_cache_unlock(cache);
}

/* On failure it may leave view->raced, a reference that search() will drop. */
static inline bool try_entry(struct view *view, struct entry *entry, uintptr_t addr, size_t len,
			     unsigned int access)
{
	uint32_t life;

	if (unlikely(!entry))
		return false;
	life = load_acquire(&entry->life);
	if (unlikely(life & LIFE_HIDDEN) || unlikely(!entry_covers(entry, addr, len)) ||
	    unlikely(!access_allows(load_acquire(&entry->reg.access), access)) ||
	    unlikely(entry->id >= view->capacity))
		return false;
	/* Between this and the load, usrc_fence_threads() supplies the barrier. */
	local_inc(view->refs[entry->id].gets);
	if (unlikely(READ_ONCE(entry->life) != life)) {
		view->raced = entry;
		return false;
	}
	local_inc(view->hits);
	return true;
}

static void drop_raced(struct usrcache *cache, struct view *view)
{
	struct entry *entry = view->raced;

	if (unlikely(entry)) {
		view->raced = NULL;
		put_locked(cache, entry, false);
	}
}

/* The whole index, still with no lock. */
static const struct usrcache_reg *search(struct usrcache *cache, uintptr_t addr, size_t len,
					 unsigned int access)
{
	struct view *view = own_view(cache);
	struct entry *entry;

	drop_raced(cache, view);
	if (!view->capacity || !is_quiet(cache))
		return NULL;
	entry = usrc_index_find(&cache->index, &view->probe, addr, len, access);
	if (try_entry(view, entry, addr, len, access))
		return &entry->reg;
	drop_raced(cache, view);
	return NULL;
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
		return usrc_get_slow(cache, request, reg);
	*reg = found;
	return 0;
}

static __noinline int get_again(struct usrcache *cache, const void *addr, size_t len,
				unsigned int access, const struct usrcache_reg **reg)
{
	struct usrcache_request request = {
		.size = sizeof(request),
		.addr = (void *)addr,
		.len = len,
		.access = access,
	};

	return get_request(cache, &request, reg);
}

__aligned(CACHE_LINE)
int usrcache_get(struct usrcache *cache, const void *addr, size_t len, unsigned int access,
		 const struct usrcache_reg **reg)
{
	struct entry *entry;
	struct view *view;

	if (unlikely(!cache || !reg))
		return get_again(cache, addr, len, access, reg);
	view = own_view(cache);
	if (unlikely(!view->probe.slots || !is_quiet(cache)))
		return get_again(cache, addr, len, access, reg);

	entry = index_guess(&view->probe, (uintptr_t)addr);
	if (unlikely(!try_entry(view, entry, (uintptr_t)addr, len, access)))
		return get_again(cache, addr, len, access, reg);
	*reg = &entry->reg;
	return 0;
}

int usrcache_get_ex(struct usrcache *cache, const struct usrcache_request *request,
		    const struct usrcache_reg **reg)
{
	struct usrcache_request copy;
	int err = request_copy_in(&copy, request);

	return err ?: get_request(cache, &copy, reg);
}
