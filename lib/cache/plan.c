// SPDX-License-Identifier: MIT
#include "cache/plan.h"
#include "cache/tree.h"
#include "core/pages.h"

/*
 * A merged registration is at most this many times the request, or this many
 * bytes: about as many pages as double the fixed cost of registering.
 */
#define MERGE_FACTOR 3
#define MERGE_BYTES (128 << 10)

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
	if (plan->nr_merged == MAX_MERGED)
		return false;
	plan->merged[plan->nr_merged].entry = entry;
	plan->merged[plan->nr_merged++].generation = entry->generation;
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

/* Takes pages only from overlapping entries with the very same access, for the same reason. */
static void add_pages(const struct usrcache *cache, struct plan *plan, size_t asked)
{
	size_t most = min_size(max_size(MERGE_FACTOR * asked, MERGE_BYTES),
			       min_size(limits_of(cache)->max_bytes,
					settings_of(cache)->driver.max_reg_len));
	uintptr_t start = plan->start, end = plan->end;
	const struct entry *entry;

	tree_for_each(entry, cache->host.tree, start, end) {
		uintptr_t low = min_size(plan->start, entry_start(entry));
		uintptr_t high = max_size(plan->end, entry_end(entry));

		if (entry->state == ENTRY_LIVE && entry->reg.access == plan->access &&
		    high - low > plan->end - plan->start && high - low <= most &&
		    add_merged(plan, entry)) {
			plan->start = low;
			plan->end = high;
		}
	}
}

bool usrc_plan_widen(const struct usrcache *cache, struct plan *plan, size_t asked)
{
	add_rights(cache, plan);
	if (!(attr_of(cache)->flags & USRCACHE_NO_MERGE))
		add_pages(cache, plan, asked);
	return plan->nr_merged;
}

bool usrc_plan_is_current(const struct plan *plan)
{
	for (unsigned int i = 0; i < plan->nr_merged; i++)
		if (plan->merged[i].entry->generation != plan->merged[i].generation)
			return false;
	return true;
}
