// SPDX-License-Identifier: MIT
#include <sys/resource.h>

#include "cache/dereg.h"
#include "cache/get.h"
#include "cache/identity.h"
#include "cache/miss.h"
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

	request->size = sizeof(*request);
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
	usrc_cache_enter(cache);
	if (cache->forked && attr_of(cache)->flags & USRCACHE_NO_FORK) {
		usrc_cache_unlock(cache);
		return usrc_fail(-EPERM,
				 "Cache '%s' belongs to the parent process: open the device again in the child, and make a new cache.",
				 limits_of(cache)->name);
	}
	cache->ranges.holders.calling_front = front;
	return 0;
}

static void leave(struct usrcache *cache)
{
	extend_own_refs(&cache->ranges);
	usrc_cache_leave(cache);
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

/* Holds an entry and counts the hit, unless it is of device memory that has gone. It may drop the lock. */
static bool hold_if_current(struct usrcache *cache, struct entry *entry)
{
	cold_of(entry)->locked_refs.gets++;
	if (entry->provider && !usrc_identity_check(cache, entry)) {
		cold_of(entry)->locked_refs.puts++;
		usrc_settle(&cache->ranges, entry, false);
		return false;
	}
	cache->stats.hits++;
	cache->stats.device_hits += !!entry->provider;
	return true;
}

static int miss(struct usrcache *cache, struct usrcache_request *request, enum miss_of of,
		struct entry **entry)
{
	cache->stats.misses++;
	return request->flags & USRCACHE_GET_LOOKUP ? -ENOENT : usrc_miss(cache, request, of, entry);
}

/* Tells whether an entry over the request may be used for it. If that may not register, any span will do. */
static bool is_usable(const struct entry *entry, const struct usrcache_request *request)
{
	return entry_allows(entry, request->access) &&
	       (!entry_is_span(entry) || request->flags & USRCACHE_GET_LOOKUP ||
		span_suits(entry->identity.span, (uintptr_t)request->addr, request->len));
}

/* Gives a span that serves the request, unchecked. */
static struct entry *find_span(const struct kind *device, const struct usrcache_request *request)
{
	uintptr_t start = (uintptr_t)request->addr;
	struct entry *entry;

	tree_for_each(entry, device->tree, start, start + 1)
		if (entry_is_span(entry) && entry_covers(entry, start, request->len) &&
		    is_usable(entry, request))
			return entry;
	return NULL;
}

/* Holds an entry that covers the whole request, or returns NULL. */
static struct entry *hold_whole(struct usrcache *cache, const struct usrcache_request *request)
{
	const struct lookup lookup = {
		(uintptr_t)request->addr, request->len, request->access, config_of(cache)->pins_only
	};
	struct index_probe probe = {};
	struct entry *entry;

	if (request->flags & USRCACHE_GET_PRIVATE)
		return NULL;
	do {
		entry = usrc_index_find(&cache->ranges.index, &probe, UINT32_MAX, &lookup) ?:
			find_span(&cache->ranges.device, request);
	} while (entry && !hold_if_current(cache, entry));
	return entry;
}

/* This is called with the lock, and releases it. */
static int get_whole(struct usrcache *cache, struct usrcache_request *request,
		     const struct usrcache_reg **reg)
{
	struct entry *entry = hold_whole(cache, request);
	int err = entry ? 0 : miss(cache, request, MISS_OF_GET, &entry);

	leave(cache);
	if (!err)
		*reg = &entry->reg;
	return err;
}

int usrc_find_or_register(struct usrcache *cache, struct usrcache_request *request,
			  const struct usrcache_reg **reg)
{
	return enter(cache, NULL) ?: get_whole(cache, request, reg);
}

int usrc_get_locked(struct usrcache *cache, const struct front *front, struct usrcache_request *request,
		    const struct usrcache_reg **reg)
{
	int err = prepare(cache, request) ?: enter(cache, front);

	if (err)
		return err;
	err = get_whole(cache, request, reg);
	return err ? explain(request, err) : 0;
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
		if (!is_usable(entry, rest))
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

/* Holds an entry for the start of @all. Sets *@last if the adapter ran short. */
static int get_piece(struct usrcache *cache, struct usrcache_request *all, struct entry **entry,
		     bool *last)
{
	size_t page = usrc_page_size(), most = driver_of(cache)->max_reg_len;
	struct usrcache_request rest = *all;
	int err;

	do {
		*entry = find_piece(&cache->ranges.host, &rest) ?: find_piece(&cache->ranges.device, &rest);
	} while (*entry && !hold_if_current(cache, *entry));
	if (*entry)
		return 0;
	if (most >= page)
		rest.len = min_size(rest.len, most / page * page - (uintptr_t)rest.addr % page);
	err = miss(cache, &rest, MISS_OF_PIECE, entry);
	*last = is_shortage(err);
	while (is_shortage(err) && halve(&rest))
		err = usrc_miss(cache, &rest, MISS_OF_HALF, entry);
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

/* Retires or deregisters an entry if need be, after a put. It needs the lock, and releases it. */
static void after_put(struct usrcache *cache, struct entry *entry, bool evict)
{
	usrc_settle(&cache->ranges, entry, evict);
	if (attr_of(cache)->flags & USRCACHE_DEFER_DEREG)
		usrc_cache_unlock(cache);
	else
		usrc_cache_leave(cache);
}

void usrc_put_locked(struct usrcache *cache, const struct usrcache_reg *reg, bool evict)
{
	struct entry *entry = entry_of(reg);

	usrc_thread_attach();
	usrc_cache_enter(cache);
	extend_own_refs(&cache->ranges);
	if (!is_inherited(&cache->ranges.pool, entry))
		cold_of(entry)->locked_refs.puts++;
	after_put(cache, entry, evict);
}

void usrc_check_some_identities(struct usrcache *cache, size_t count)
{
	usrc_cache_enter(cache);
	usrc_identity_check_in_turn(cache, count);
	usrc_cache_leave(cache);
}

void usrc_finish_put(struct usrcache *cache, const struct usrcache_reg *reg, struct cache_thread *thread)
{
	usrc_cache_enter(cache);
	if (thread)
		local_inc(thread->puts_done);
	after_put(cache, entry_of(reg), false);
}
