// SPDX-License-Identifier: MIT
/* Gets that take the lock: checking the request, looking again, and covering piecewise. */
#include <sys/resource.h>

#include "cache/cache.h"
#include "cache/tree.h"
#include "core/pages.h"

/* Checks a request, and adds what it implies. */
static int prepare(const struct usrcache *cache, struct usrcache_request *request)
{
	uintptr_t addr = (uintptr_t)request->addr, top = -usrc_page_size();

	if (request->flags & ~(USRCACHE_GET_LOOKUP | USRCACHE_GET_PRIVATE))
		return usrc_fail(-EINVAL, "The request has unknown flags (%#x): use USRCACHE_GET_*.",
				 request->flags);
	if (!addr || !request->len || addr > top || request->len > top - addr)
		return usrc_fail(-EINVAL,
				 "The range of %zu bytes at %p is null, empty or wraps: pass a real buffer.",
				 request->len, request->addr);

	/* The callbacks of a program from before providers know a shorter struct, and may copy it. */
	request->size = attr_of(cache)->size <= offsetof(struct usrcache_attr, providers) ?
			offsetof(struct usrcache_request, provider) : sizeof(*request);
	request->provider = NULL;
	if (request->access & (USRCACHE_REMOTE_WRITE | USRCACHE_REMOTE_ATOMIC))
		request->access |= USRCACHE_LOCAL_WRITE;
	if (request->access & attr_of(cache)->private_access)
		request->flags |= USRCACHE_GET_PRIVATE;
	return 0;
}

static int enter(struct usrcache *cache, const struct front *front)
{
	usrc_thread_attach();
	usrc_cache_lock(cache);
	if (cache->forked && attr_of(cache)->flags & USRCACHE_NO_FORK) {
		usrc_cache_unlock(cache);
		return usrc_fail(-EPERM,
				 "Cache '%s' belongs to the parent process: open the device again in the child, and make a new cache.",
				 limits_of(cache)->name);
	}
	cache->calling_front = front;
	usrc_watch_collect(&cache->client);
	return 0;
}

static void leave(struct usrcache *cache)
{
	usrc_refs_extend(cache);
	usrc_deregister(cache, DEREG_BATCH);
	usrc_cache_unlock_and_sweep(cache);
}

/* Verbs says EPERM to a process that may lock no memory at all. */
static bool is_memlock_zero(int err)
{
	struct rlimit limit;

	return err == -EPERM && !getrlimit(RLIMIT_MEMLOCK, &limit) && !limit.rlim_cur;
}

static int explain(const struct usrcache_request *request, int err)
{
	if (request->flags & USRCACHE_GET_LOOKUP)
		return usrc_fail(err, "The range is not cached: ask without USRCACHE_GET_LOOKUP to register it.");
	if (is_memlock_zero(err))
		return usrc_fail(err, "Cannot register memory, because the memlock limit is 0: raise it (ulimit -l), as with LimitMEMLOCK=infinity for the service that starts the job.");
	if (request->provider)
		return usrc_fail(err,
				 "Cannot prepare or register %zu bytes of %s memory at %p with access %#x (%m): put some registrations, and check that the adapter can reach that memory, by dma-buf or a peer memory module.",
				 request->len, request->provider->name, request->addr, request->access);
	if (is_shortage(err))
		return usrc_fail(err,
				 "Cannot register %zu bytes at %p (%m), and no idle entry is left to evict: put some registrations, or raise the memlock limit (ulimit -l).",
				 request->len, request->addr);
	return usrc_fail(err,
			 "The device refused %zu bytes at %p with access %#x (%m): check that they are mapped, and allow that access.",
			 request->len, request->addr, request->access);
}

static int miss(struct usrcache *cache, struct usrcache_request *request, enum miss_of of,
		struct entry **entry)
{
	const struct front *front = cache->calling_front;
	int err = HOST_MEMORY;

	if (unlikely(nr_refused(cache)))
		usrc_retry_refused(cache, 1);
	if (attr_of(cache)->nr_providers)
		err = usrc_device_miss(cache, request, of, entry);
	cache->calling_front = front;
	return err <= 0 ? err : usrc_miss(cache, request, of == MISS_OF_GET, err == HOST_MEMORY, entry);
}

/* Holds a device entry if its memory is still there, and otherwise invalidates it. */
static bool hold_if_current(struct usrcache *cache, struct entry *entry)
{
	cold_of(entry)->locked_refs.gets++;
	if (usrc_identity_check(cache, entry)) {
		cache->stats.device_hits++;
		return true;
	}
	cold_of(entry)->locked_refs.puts++;
	usrc_settle(cache, entry, false);
	return false;
}

/* Counts a hit if there is an *@entry, and otherwise makes one. A device entry is held already. */
static int hit_or_miss(struct usrcache *cache, struct usrcache_request *request, enum miss_of of,
		       struct entry **entry)
{
	if (*entry) {
		cold_of(*entry)->locked_refs.gets += !(*entry)->provider;
		cache->stats.hits++;
		return 0;
	}
	cache->stats.misses++;
	if (request->flags & USRCACHE_GET_LOOKUP)
		return -ENOENT;
	return miss(cache, request, of, entry);
}

static bool crosses_a_border(const struct span *span, uintptr_t start, uintptr_t end)
{
	for (size_t i = 1; i < span->count && span->parts[i].addr < end; i++)
		if (span->parts[i].addr > start)
			return true;
	return false;
}

/*
 * Gives a device entry that covers the request, unchecked. A hit on a span checks every one of
 * its allocations, since freeing any may end the whole registration. So a request that lies
 * within one of them gets an entry of its own, unless it may not register.
 */
static struct entry *find_device_entry(const struct usrcache *cache,
				       const struct usrcache_request *request)
{
	uintptr_t start = (uintptr_t)request->addr;
	struct entry *entry, *found = NULL;

	tree_for_each(entry, cache->device.tree, start, start + 1) {
		if (!entry_allows(entry, request->access) || !entry_covers(entry, start, request->len))
			continue;
		if (!entry->identity.span)
			return entry;
		if (request->flags & USRCACHE_GET_LOOKUP ||
		    crosses_a_border(entry->identity.span, start, start + request->len))
			found = entry;
	}
	return found;
}

static struct entry *find_whole(struct usrcache *cache, const struct usrcache_request *request)
{
	struct index_probe probe = {};
	struct entry *entry;

	if (request->flags & USRCACHE_GET_PRIVATE)
		return NULL;
	entry = usrc_index_find(&cache->index, &probe, UINT32_MAX, (uintptr_t)request->addr,
				request->len, request->access);
	while (!entry && (entry = find_device_entry(cache, request)))
		if (!hold_if_current(cache, entry))
			entry = NULL;
	return entry;
}

int usrc_get_slow(struct usrcache *cache, const struct front *front, struct usrcache_request *request,
		  const struct usrcache_reg **reg)
{
	struct entry *entry;
	int err = prepare(cache, request) ?: enter(cache, front);

	if (err)
		return err;
	entry = find_whole(cache, request);
	err = hit_or_miss(cache, request, MISS_OF_GET, &entry);
	leave(cache);
	if (err)
		return explain(request, err);
	*reg = &entry->reg;
	return 0;
}

/*
 * Gives the entry that covers the start of @rest and reaches furthest. If there
 * is none, it shortens @rest to the gap before the next.
 */
static struct entry *find_piece(const struct kind *kind, struct usrcache_request *rest)
{
	uintptr_t start = (uintptr_t)rest->addr, end = start + rest->len;
	struct entry *entry, *best = NULL;

	if (rest->flags & USRCACHE_GET_PRIVATE)
		return NULL;
	tree_for_each(entry, kind->tree, start, end) {
		if (!entry_allows(entry, rest->access))
			continue;
		if (entry_start(entry) > start) {
			rest->len = entry_start(entry) - start;
			break;
		}
		if (!best || entry_end(entry) > entry_end(best))
			best = entry;
	}
	return best;
}

/* Keeps the first half of the pages. False if there is only one. */
static bool halve(struct usrcache_request *gap)
{
	size_t page = usrc_page_size(), offset = (uintptr_t)gap->addr % page;
	size_t pages = (offset + gap->len + page - 1) / page;

	if (pages < 2)
		return false;
	gap->len = pages / 2 * page - offset;
	return true;
}

/* Holds an entry for the start of @all. Sets *@last if the device ran short. */
static int get_piece(struct usrcache *cache, struct usrcache_request *all, struct entry **entry,
		     bool *last)
{
	size_t page = usrc_page_size(), most = settings_of(cache)->driver.max_reg_len;
	struct usrcache_request rest = *all;
	int err;

	*entry = find_piece(&cache->host, &rest);
	while (!*entry && (*entry = find_piece(&cache->device, &rest)))
		if (!hold_if_current(cache, *entry))
			*entry = NULL;
	if (most >= page)
		rest.len = min_size(rest.len, most / page * page - (uintptr_t)rest.addr % page);
	err = hit_or_miss(cache, &rest, MISS_OF_PIECE, entry);
	*last = is_shortage(err);
	while (is_shortage(err) && halve(&rest))
		err = miss(cache, &rest, MISS_OF_HALF, entry);
	all->provider = rest.provider;
	return err;
}

int usrcache_get_pieces(struct usrcache *cache, const struct usrcache_request *request,
			const struct usrcache_reg **regs, size_t *count, size_t *covered)
{
	struct usrcache_request rest;
	size_t n = 0, done = 0;
	bool last = false;
	int err;

	if (!cache || !regs || !count || !covered)
		return fail_null("cache, regs, count or covered");
	if (!*count)
		return usrc_fail(-EINVAL, "*count is 0: set it to the number of elements in regs.");
	err = request_copy_in(&rest, request) ?: prepare(cache, &rest) ?: enter(cache, NULL);
	if (err)
		return err;

	while (rest.len && n < *count && !last) {
		struct entry *entry;
		size_t step;

		err = get_piece(cache, &rest, &entry, &last);
		if (err)
			break;
		regs[n++] = &entry->reg;
		step = min_size(rest.len, entry_end(entry) - (uintptr_t)rest.addr);
		rest.addr = (char *)rest.addr + step;
		rest.len -= step;
		done += step;
	}
	leave(cache);

	if (err && !(n && (last || rest.flags & USRCACHE_GET_LOOKUP))) {
		while (n)
			usrcache_put(cache, regs[--n]);
		return explain(&rest, err);
	}
	*count = n;
	*covered = done;
	return 0;
}
