// SPDX-License-Identifier: MIT
#include "cache/plan.h"
#include "core/pages.h"

void usrc_plan_least(struct plan *plan, const struct cache_config *config,
		     const struct usrcache_request *request, const struct bounds *bounds)
{
	uintptr_t addr = (uintptr_t)request->addr, mask = usrc_page_size() - 1;
	uintptr_t start = addr & ~mask, end = (addr + request->len + mask) & ~mask;

	*plan = (struct plan) {
		.start = addr,
		.end = addr + request->len,
		.access = request->access,
		.not_cacheable = -EFBIG,
		.may_evict = true,
	};
	if (request->flags & USRCACHE_GET_PRIVATE || end - start > config->driver.max_reg_len)
		return;
	plan->start = max_size(start, bounds->low);
	plan->end = min_size(end, bounds->high);
	/* An entry over page 0 would make a hit of a null pointer. */
	if (!plan->start)
		plan->not_cacheable = -EFAULT;
	else if (!bounds->is_followed)
		plan->not_cacheable = -ENODEV;
	else if (config->settings.max_entries && plan_len(plan) <= bounds->max_bytes)
		plan->not_cacheable = 0;
}

bool usrc_plan_add_merged(struct plan *plan, const struct entry *entry)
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

/* An entry must cover all of the plan, so that no page gains a right that nobody asked for. */
void usrc_plan_add_rights(struct plan *plan, const struct kind *kind)
{
	const struct entry *entry;

	tree_for_each(entry, kind->tree, plan->start, plan->start + 1)
		if (entry_allows(entry, plan->access & ~RIGHTS) && entry_end(entry) >= plan->end &&
		    entry->reg.access & ~plan->access && usrc_plan_add_merged(plan, entry))
			plan->access |= entry->reg.access;
}

bool usrc_plan_is_current(const struct plan *plan)
{
	for (unsigned int i = 0; i < plan->nr_merged; i++)
		if (entry_phase(plan->merged[i].entry) != plan->merged[i].phase)
			return false;
	return true;
}
