// SPDX-License-Identifier: MIT
#include "cache/plan.h"
#include "cache/tree.h"
#include "core/pages.h"

/*
 * A merged registration is at most this many times the request or the reach, or this many
 * bytes: about as many pages as double the fixed cost of registering.
 */
#define MERGE_FACTOR 3
#define MERGE_BYTES (128 << 10)

/*
 * The reach is the length of request that merges prepare for. It is REACH_FACTOR times the
 * longest recent miss that overlapped an entry, up to MAX_REACH, and each such miss takes one
 * part in REACH_DECAY off it. It goes unused for REACH_PAUSE of them after a merge was wasted.
 */
#define REACH_FACTOR 3
#define MAX_REACH (1 << 20)
#define REACH_DECAY 64
#define REACH_PAUSE 32

/*
 * Under a window that slides, each merge registers all the pages of the last one again. So after
 * SLIDE_PERIOD misses in a row that have slid, only one in that many merges.
 */
#define SLIDE_PERIOD 8

static uintptr_t first_page(const struct usrcache_request *request)
{
	return (uintptr_t)request->addr & -usrc_page_size();
}

static uintptr_t end_of_pages(const struct usrcache_request *request)
{
	size_t page = usrc_page_size();

	return ((uintptr_t)request->addr + request->len + page - 1) & -page;
}

bool usrc_plan_takes_pages(const struct usrcache *cache, const struct usrcache_request *request)
{
	return !(request->flags & USRCACHE_GET_PRIVATE) &&
	       end_of_pages(request) - first_page(request) <= settings_of(cache)->driver.max_reg_len;
}

struct plan usrc_plan_exact(const struct usrcache *cache, const struct usrcache_request *request)
{
	uintptr_t addr = (uintptr_t)request->addr;
	uintptr_t start = first_page(request), end = end_of_pages(request);
	struct plan plan = {
		.start = addr,
		.end = addr + request->len,
		.access = request->access,
		.not_cacheable = -EFBIG,
	};

	if (!usrc_plan_takes_pages(cache, request))
		return plan;
	plan.start = start;
	plan.end = end;
	/* An entry over page 0 would make a hit of a null pointer. */
	if (!start)
		plan.not_cacheable = -EFAULT;
	else if (cache->mode == USRCACHE_MONITOR_NONE)
		plan.not_cacheable = -ENODEV;
	else if (limits_of(cache)->max_entries && end - start <= limits_of(cache)->max_bytes)
		plan.not_cacheable = 0;
	return plan;
}

static bool add_merged(struct plan *plan, const struct entry *entry)
{
	for (unsigned int i = 0; i < plan->nr_merged; i++)
		if (plan->merged[i].entry == entry)
			return true;
	if (plan->nr_merged == MAX_MERGED)
		return false;
	plan->merged[plan->nr_merged].entry = entry;
	plan->merged[plan->nr_merged++].phase = entry_phase(entry);
	return true;
}

/* Takes rights only from entries over the whole request, so that no page gains one unasked. */
static void add_rights(const struct usrcache *cache, struct plan *plan)
{
	const struct entry *entry;

	tree_for_each(entry, cache->host.tree, plan->start, plan->start + 1)
		if (entry_allows(entry, plan->access & ~RIGHTS) &&
		    entry_end(entry) >= plan->end && entry->reg.access & ~plan->access &&
		    add_merged(plan, entry))
			plan->access |= entry->reg.access;
}

/* Tells whether one entry still covers what the last merge registered. */
static bool last_merge_survives(const struct usrcache *cache)
{
	const struct merge_history *history = &cache->merge_history;
	const struct entry *entry;

	tree_for_each(entry, cache->host.tree, history->start, history->start + 1)
		if (entry_end(entry) >= history->end)
			return true;
	return !history->end;
}

/*
 * Takes note of a miss of @len bytes that overlaps an entry. Returns the length of request that
 * the merge should prepare for, or 0 where a larger entry is likely to be wasted: in memory that
 * keeps being unmapped, as the top of a heap is, and in a cache that is filling up.
 */
static size_t next_reach(struct usrcache *cache, size_t len)
{
	struct merge_history *history = &cache->merge_history;
	size_t reach = history->reach;

	history->reach = max_size(reach - reach / REACH_DECAY,
				  min_size(REACH_FACTOR * min_size(len, MAX_REACH), MAX_REACH));
	if (!last_merge_survives(cache))
		history->pause = REACH_PAUSE;
	else if (history->pause)
		history->pause--;
	if (history->pause || cache->host.bytes > limits_of(cache)->max_bytes / 2)
		return 0;
	return max_size(len, reach & -usrc_page_size());
}

/* Pages come only from entries with the very same access, so that none gains a right unasked. */
static bool can_give_pages(const struct entry *entry, const struct plan *plan)
{
	return entry->state == ENTRY_LIVE && entry->reg.access == plan->access;
}

/* Extends the plan over @low to @high, a part of @entry, if it stays within @most bytes. */
static void extend(struct plan *plan, const struct entry *entry, uintptr_t low, uintptr_t high,
		   size_t most)
{
	low = min_size(plan->start, low);
	high = max_size(plan->end, high);
	if (can_give_pages(entry, plan) && high - low > plan->end - plan->start &&
	    high - low <= most && add_merged(plan, entry)) {
		plan->start = low;
		plan->end = high;
	}
}

/*
 * Extends the plan far enough into the entries at its two ends that any later request of up to
 * @reach bytes across the join lies wholly in one entry or the other. It then hits, just as if
 * they had been made one, however large.
 */
static void overlap_neighbours(const struct usrcache *cache, struct plan *plan, size_t reach,
			       size_t most)
{
	uintptr_t start = plan->start, end = plan->end;
	const struct entry *entry;

	tree_for_each(entry, cache->host.tree, start, end) {
		size_t part = min_size(entry->reg.len, reach - usrc_page_size());

		if (entry_start(entry) < start)
			extend(plan, entry, entry_end(entry) - part, entry_end(entry), most);
		else
			extend(plan, entry, entry_start(entry), entry_start(entry) + part, most);
	}
}

static bool has_neighbour(const struct usrcache *cache, const struct plan *plan)
{
	const struct entry *entry;

	tree_for_each(entry, cache->host.tree, plan->start, plan->end)
		if (can_give_pages(entry, plan))
			return true;
	return false;
}

static size_t distance(size_t a, size_t b)
{
	return a > b ? a - b : b - a;
}

/* Takes note of a miss that has a neighbour. Returns whether it is a step that should not merge. */
static bool is_sliding(struct merge_history *history, const struct plan *plan)
{
	size_t len = plan->end - plan->start;

	/* The same number of bytes can touch one page more or fewer. */
	if (distance(plan->start, history->window) < len &&
	    distance(len, history->window_len) <= usrc_page_size())
		history->slides++;
	else
		history->slides = 0;
	history->window = plan->start;
	history->window_len = len;
	return history->slides > SLIDE_PERIOD && history->slides % SLIDE_PERIOD;
}

/* Takes the parts of overlapping entries that matter most, and then as many whole ones as fit. */
static void add_pages(struct usrcache *cache, struct plan *plan, size_t asked)
{
	uintptr_t start = plan->start, end = plan->end;
	size_t reach = next_reach(cache, end - start);
	size_t most = min_size(max_size(MERGE_FACTOR * max_size(asked, reach), MERGE_BYTES),
			       min_size(limits_of(cache)->max_bytes,
					settings_of(cache)->driver.max_reg_len));
	const struct entry *entry;

	if (is_sliding(&cache->merge_history, plan))
		return;
	if (reach)
		overlap_neighbours(cache, plan, reach, most);
	tree_for_each(entry, cache->host.tree, start, end)
		extend(plan, entry, entry_start(entry), entry_end(entry), most);
	cache->merge_history.start = plan->start;
	cache->merge_history.end = plan->end;
}

bool usrc_plan_widen(struct usrcache *cache, struct plan *plan, size_t asked)
{
	bool binds = limits_of(cache)->memlock_binds;
	size_t len = plan->end - plan->start;

	add_rights(cache, plan);
	if (!(attr_of(cache)->flags & USRCACHE_NO_MERGE) && !(binds && cache->was_full) &&
	    has_neighbour(cache, plan))
		add_pages(cache, plan, asked);
	plan->must_fit = binds && plan->end - plan->start > len;
	return plan->nr_merged;
}

bool usrc_plan_is_current(const struct plan *plan)
{
	for (unsigned int i = 0; i < plan->nr_merged; i++)
		if (entry_phase(plan->merged[i].entry) != plan->merged[i].phase)
			return false;
	return true;
}
