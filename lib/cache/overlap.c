// SPDX-License-Identifier: MIT
#include "cache/overlap.h"
#include "core/pages.h"

/*
 * A pile is a new entry, and those with the same rights that overlap it. At most MAX_DEPTH of them
 * may cover its first byte, or its last.
 *
 * Where requests differ in the adapter's own access bits, as the launcher's exact ranges do, no entry
 * serves another's request. So a pile with three or more sets of those bits must also stay within
 * PILE_FACTOR times its longest entry, or MAX_DEPTH pages if that is more.
 */
#define MAX_DEPTH 16
#define PILE_FACTOR 4

struct pile {
	size_t bytes;
	size_t first_depth, last_depth;	/* at the new entry's two ends */
	const struct entry *longest;
	unsigned int second_access;	/* the new entry's, until another is found */
	bool has_third_access;
};

/* A span competes only with other spans. An entry over the limit takes no room, and ends by itself. */
static bool competes(const struct entry *entry, const struct entry *with)
{
	return entry->state == ENTRY_LIVE && entry_is_span(entry) == entry_is_span(with) &&
	       !cold_of(entry)->over_limit;
}

static bool has_same_rights(const struct entry *entry, const struct entry *as)
{
	return !((entry->reg.access ^ as->reg.access) & RIGHTS);
}

static void add_to_pile(struct pile *pile, const struct entry *entry, const struct entry *top)
{
	pile->bytes += entry->reg.len;
	pile->first_depth += entry_start(entry) <= entry_start(top);
	pile->last_depth += entry_end(entry) >= entry_end(top);
	if (entry->reg.len > pile->longest->reg.len)
		pile->longest = entry;
	if (pile->second_access == top->reg.access)
		pile->second_access = entry->reg.access;
	else if (entry->reg.access != top->reg.access && entry->reg.access != pile->second_access)
		pile->has_third_access = true;
}

/* Retires the entries that @by makes useless, and measures those that remain. */
static struct pile retire_covered(struct ranges *ranges, const struct entry *by, bool exact)
{
	struct pile pile = {
		.bytes = by->reg.len,
		.first_depth = 1,
		.last_depth = 1,
		.longest = by,
		.second_access = by->reg.access,
	};
	struct entry *entry;

	tree_for_each(entry, kind_of(ranges, by)->tree, entry_start(by), entry_end(by)) {
		if (!competes(entry, by) || (exact && entry->reg.len != by->reg.len))
			continue;
		if (access_allows(by->reg.access, entry->reg.access) &&
		    entry_covers(by, entry_start(entry), entry->reg.len)) {
			usrc_retire(ranges, entry);
			ranges->merges++;
		} else if (has_same_rights(entry, by)) {
			add_to_pile(&pile, entry, by);
		}
	}
	return pile;
}

static bool is_too_high(const struct pile *pile)
{
	return pile->first_depth > MAX_DEPTH || pile->last_depth > MAX_DEPTH ||
	       (pile->has_third_access && pile->bytes / PILE_FACTOR > pile->longest->reg.len &&
		pile->bytes > MAX_DEPTH * usrc_page_size());
}

/* It evicts in address order, which for a window that slides forward is the order of age. */
void usrc_displace(struct ranges *ranges, const struct entry *by, bool exact)
{
	struct pile pile = retire_covered(ranges, by, exact);
	struct entry *entry;

	if (likely(!is_too_high(&pile)) || exact)
		return;
	tree_for_each(entry, kind_of(ranges, by)->tree, entry_start(by), entry_end(by)) {
		if (!competes(entry, by) || !has_same_rights(entry, by) ||
		    entry == pile.longest || entry_is_held(&ranges->holders, entry))
			continue;
		usrc_evict_entry(ranges, entry);
		pile.bytes -= entry->reg.len;
		pile.first_depth -= entry_start(entry) <= entry_start(by);
		pile.last_depth -= entry_end(entry) >= entry_end(by);
		if (!is_too_high(&pile))
			return;
	}
}
