// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>

#include "core/pages.h"
#include "entries.h"
#include "report/tallies.h"
#include "watch/device.h"
#include "watch/fork.h"

#define NO_MODULE \
	USRC_OBSTACLE(MODULE, "the module could not be used: run 'usrcache status' in the job")
#define LOST_DEVICE \
	USRC_OBSTACLE(CLOSED_DEVICE, "the program closed usrcache's descriptor of " USRCACHE_DEVICE)
#define OVER_LIMIT \
	USRC_OBSTACLE(LIMIT, "the module would not watch a registration: raise 'ulimit -l', or its max_watches")

struct entry {
	struct usrc_node by_key, by_handle;
	struct usrc_node by_page;		/* by its first, until its pages have been pinned */
	struct usrc_range range;
	enum usrc_runtime runtime;
	uint64_t time;				/* when it was added */
	const struct usrc_range *pinning;	/* the registration that is under way for it */
	struct usrc_guard_watch *watch;
	bool counted;
};

/* The guard's lock. A forked child finds this zero, and its inherited caches unknown. */
static struct {
	struct usrc_table by_key, by_handle, by_page;
	struct usrc_spares spares;
	uint64_t now;				/* read atomically */
	bool is_reported[USRC_NR_RUNTIMES], is_tallied[USRC_NR_RUNTIMES];
} *entries;

/* The guard's lock. A child inherits these, as it does the hooks. */
static char versions[USRC_NR_RUNTIMES][sizeof(((struct usrc_found_cache *)0)->version)];
static bool any_found;

__thread const struct usrc_range *usrc_upper_range __initial_exec;

/* The stale entry that this thread last found in a cache with no other above it. */
static __thread struct usrc_range last_counted __initial_exec;

bool usrc_entries_init(void)
{
	return usrc_watches_init() && usrc_fork_singleton((void **)&entries, sizeof(*entries));
}

/* Returns errno, for unlock() to restore. */
static int lock(void)
{
	usrc_guard_lock();
	return errno;
}

static void unlock(int saved_errno)
{
	usrc_guard_unlock();
	errno = saved_errno;
}

static void report(enum usrc_runtime runtime, const struct usrc_obstacle *why_not)
{
	usrc_report_cache(runtime, versions[runtime], why_not);
	entries->is_reported[runtime] = true;
}

/* If deaths have gone unreported, no runtime's entries can be trusted. */
static void collect(void)
{
	if (usrc_watches_collect())
		return;
	for (int i = 0; i < USRC_NR_RUNTIMES; i++)
		if (entries->is_reported[i])
			report(i, LOST_DEVICE);
}

static bool lacks_module(void)
{
	return access(USRCACHE_DEVICE, R_OK) || usrc_module_is_too_old();
}

void usrc_cache_found(enum usrc_runtime runtime, const char *version)
{
	int saved_errno = lock();

	snprintf(versions[runtime], sizeof(versions[runtime]), "%s", version ?: "");
	WRITE_ONCE(any_found, true);
	report(runtime, lacks_module() ? NO_MODULE : NULL);
	unlock(saved_errno);
}

bool usrc_any_cache_found(void)
{
	return READ_ONCE(any_found);
}

uint64_t usrc_entries_now(void)
{
	return load_acquire(&entries->now);
}

static uintptr_t first_page(const struct usrc_range *range)
{
	return (uintptr_t)range->addr & -usrc_page_size();
}

static uintptr_t end_of_pages(const struct usrc_range *range)
{
	return ((uintptr_t)range->addr + range->len + usrc_page_size() - 1) & -usrc_page_size();
}

static struct entry *find(const void *key)
{
	struct usrc_node *node = usrc_table_find(&entries->by_key, (uintptr_t)key, NULL);

	return node ? container_of(node, struct entry, by_key) : NULL;
}

static void set_unpinned(struct entry *entry, bool is_unpinned)
{
	union usrc_mark *mark = usrc_mark_of(usrc_marks, (uintptr_t)entry->range.addr);

	if (is_unpinned == !!entry->by_page.link)
		return;
	if (is_unpinned)
		usrc_table_add(&entries->by_page, &entry->by_page, first_page(&entry->range));
	else
		usrc_table_remove(&entries->by_page, &entry->by_page);
	WRITE_ONCE(mark->unpinned_entries, mark->unpinned_entries + (is_unpinned ? 1 : -1));
}

/* This may drop the lock, once the entry is gone. */
static void destroy(struct entry *entry)
{
	struct usrc_guard_watch *watch = entry->watch;

	usrc_table_remove(&entries->by_key, &entry->by_key);
	usrc_table_remove(&entries->by_handle, &entry->by_handle);
	set_unpinned(entry, false);
	usrc_record_free(&entries->spares, entry);
	if (watch)
		usrc_watch_put(watch);
}

void usrc_entry_add(enum usrc_runtime runtime, const void *key, const void *handle,
		    struct usrc_range range)
{
	int saved_errno = lock();
	struct entry *entry = find(key);

	/* The runtime has freed that record with no deregistration, and is using it again. */
	if (entry)
		destroy(entry);
	entry = usrc_record_alloc(&entries->spares, sizeof(*entry));
	if (!entry || !entries->is_reported[runtime])
		report(runtime, entry ? NULL : USRC_OUT_OF_MEMORY);
	if (entry) {
		entry->range = range;
		entry->runtime = runtime;
		entry->time = entries->now + 1;
		WRITE_ONCE(entries->now, entry->time);
		usrc_table_add(&entries->by_key, &entry->by_key, (uintptr_t)key);
		usrc_table_add(&entries->by_handle, &entry->by_handle, (uintptr_t)handle);
		set_unpinned(entry, true);
	}
	unlock(saved_errno);
}

void usrc_entry_remove(const void *handle)
{
	int saved_errno = lock();
	struct usrc_node *node = usrc_table_find(&entries->by_handle, (uintptr_t)handle, NULL);

	if (node)
		destroy(container_of(node, struct entry, by_handle));
	unlock(saved_errno);
}

/* A runtime may round a range out to whole pages, or register a huge one in pieces. */
static bool is_for(const struct usrc_range *registered, const struct entry *entry)
{
	return entry->range.addr == registered->addr ||
	       end_of_pages(&entry->range) <= end_of_pages(registered);
}

/* Finds an entry that @registered is for, and whose registration under way is @pinning. */
static struct entry *find_unpinned_in(const struct usrc_range *registered,
				      const struct usrc_range *pinning)
{
	struct usrc_node *node = NULL;

	while ((node = usrc_table_find(&entries->by_page, first_page(registered), node))) {
		struct entry *entry = container_of(node, struct entry, by_page);

		if (entry->pinning == pinning && is_for(registered, entry))
			return entry;
	}
	return NULL;
}

/* A lower cache may register more than the upper one has asked for. */
static struct entry *find_unpinned(const struct usrc_range *range, const struct usrc_range *pinning)
{
	return find_unpinned_in(range, pinning) ?:
	       usrc_upper_range ? find_unpinned_in(usrc_upper_range, pinning) : NULL;
}

static void begin_pinning(const struct usrc_range *range, bool write)
{
	struct entry *entry;

	while ((entry = find_unpinned(range, NULL))) {
		const struct entry before = *entry;
		struct usrc_guard_watch *watch;

		entry->pinning = range;
		watch = usrc_watch_get(first_page(&before.range), end_of_pages(&before.range), write);
		/* The lock was dropped, and an entry that only shares our pages may have gone. */
		entry = find((void *)(uintptr_t)before.by_key.key);
		if (entry && entry->time == before.time)
			entry->watch = watch;
		else if (watch)
			usrc_watch_put(watch);
	}
}

/* Returns NULL if the entry, whose pages are now pinned, is guarded or is not ours to guard. */
static const struct usrc_obstacle *why_unguarded(const struct entry *entry)
{
	int err = entry->watch ? entry->watch->error : -ENOMEM;

	if (!err || usrc_is_device_memory(err))
		return NULL;
	return err == -EBADF ? NO_MODULE : err == -ENOMEM ? USRC_OUT_OF_MEMORY : OVER_LIMIT;
}

/* Not when the cache is found, since a process that registers nothing never opens the device. */
static void tally_guarded(enum usrc_runtime runtime)
{
	if (!entries->is_tallied[runtime])
		usrc_watches_tally(usrc_tally_number(runtime, USRC_TALLY_GUARDED));
	entries->is_tallied[runtime] = true;
}

static void end_pinning(const struct usrc_range *range, bool succeeded)
{
	struct entry *entry;

	collect();
	while ((entry = find_unpinned(range, range))) {
		struct usrc_guard_watch *watch = entry->watch;
		const struct usrc_obstacle *why_not = succeeded ? why_unguarded(entry) : NULL;

		entry->pinning = NULL;
		if (why_not)
			report(entry->runtime, why_not);
		else if (succeeded)
			tally_guarded(entry->runtime);
		set_unpinned(entry, !succeeded);
		if (watch && (!succeeded || watch->error)) {
			entry->watch = NULL;
			usrc_watch_put(watch);
		}
	}
}

void usrc_pinning_begin(const struct usrc_range *range, bool write)
{
	int saved_errno = lock();

	begin_pinning(range, write);
	unlock(saved_errno);
}

void usrc_pinning_end(const struct usrc_range *range, bool succeeded)
{
	int saved_errno = lock();

	end_pinning(range, succeeded);
	unlock(saved_errno);
}

void usrc_pinned(struct usrc_range range)
{
	usrc_pinning_begin(&range, true);
	usrc_pinning_end(&range, true);
}

static struct entry *find_stale(const void *key)
{
	struct entry *entry = find(key);

	collect();
	return entry && entry->watch && entry->watch->cause ? entry : NULL;
}

bool usrc_entry_is_stale(const void *key)
{
	int saved_errno = lock();
	bool is_stale = find_stale(key);

	unlock(saved_errno);
	return is_stale;
}

static bool overlap(const struct usrc_range *a, const struct usrc_range *b)
{
	return first_page(a) < end_of_pages(b) && first_page(b) < end_of_pages(a);
}

static void count(struct entry *entry, bool has_upper)
{
	const struct usrc_stale_hit hit = {
		.address = (uintptr_t)entry->range.addr,
		.length = entry->range.len,
		.cause = entry->watch->cause,
		.runtime = entry->runtime,
	};

	/* An upper entry that we have just counted was this same registration. */
	if (!entry->counted && !(has_upper && overlap(&entry->range, &last_counted))) {
		usrc_report_stale_hit(&hit);
		usrc_watches_tally(usrc_tally_number(entry->runtime, USRC_TALLY_STALE_HITS));
	}
	entry->counted = true;
	if (!has_upper)
		last_counted = entry->range;
}

const void *usrc_entry_reject(const void *key, uint64_t asked)
{
	int saved_errno = lock();
	const struct entry *lower = usrc_upper_range ? find(key) : NULL;
	bool has_upper = lower && lower->watch && find_unpinned(usrc_upper_range, NULL);
	const void *start = NULL;
	struct entry *entry;

	/* Watch the upper entry, and then check the lower: if that is good, both have the same pages. */
	if (has_upper) {
		begin_pinning(usrc_upper_range, true);
		end_pinning(usrc_upper_range, true);
	}
	entry = find_stale(key);
	if (entry && entry->time <= asked) {
		if (entry->watch->cause != USRC_CAUSE_CROWDED)
			count(entry, has_upper);
		start = entry->range.addr;
	}
	unlock(saved_errno);
	return start;
}
