// SPDX-License-Identifier: MIT
#include "cache/merge.h"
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

/* Tells whether one entry still covers what the last merge registered. */
static bool last_merge_survives(const struct merge_history *history, const struct kind *host)
{
	const struct entry *entry;

	tree_for_each(entry, host->tree, history->start, history->start + 1)
		if (entry_end(entry) >= history->end)
			return true;
	return !history->end;
}

/*
 * Takes note of a miss of @len bytes that overlaps an entry. Returns the length of request that
 * the merge should prepare for, or 0 where a larger entry is likely to be wasted: in memory that
 * keeps being unmapped, as the top of a heap is, and in a cache that is filling up.
 */
static size_t next_reach(struct merge_history *history, const struct kind *host, size_t len)
{
	size_t reach = history->reach;

	history->reach = max_size(reach - reach / REACH_DECAY,
				  min_size(REACH_FACTOR * min_size(len, MAX_REACH), MAX_REACH));
	if (!last_merge_survives(history, host))
		history->pause = REACH_PAUSE;
	else if (history->pause)
		history->pause--;
	if (history->pause || host->bytes > host->max_bytes / 2)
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
	if (can_give_pages(entry, plan) && high - low > plan_len(plan) &&
	    high - low <= most && usrc_plan_add_merged(plan, entry)) {
		plan->start = low;
		plan->end = high;
	}
}

/*
 * Extends the plan far enough into the entries at its two ends that any later request of up to
 * @reach bytes across the join lies wholly in one entry or the other. It then hits, just as if
 * they had been made one, however large.
 */
static void overlap_neighbours(const struct kind *host, struct plan *plan, size_t reach,
			       size_t most)
{
	uintptr_t start = plan->start, end = plan->end;
	const struct entry *entry;

	tree_for_each(entry, host->tree, start, end) {
		size_t part = min_size(entry->reg.len, reach - usrc_page_size());

		if (entry_start(entry) < start)
			extend(plan, entry, entry_end(entry) - part, entry_end(entry), most);
		else
			extend(plan, entry, entry_start(entry), entry_start(entry) + part, most);
	}
}

static bool has_neighbour(const struct kind *host, const struct plan *plan)
{
	const struct entry *entry;

	tree_for_each(entry, host->tree, plan->start, plan->end)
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
	size_t len = plan_len(plan);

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
void usrc_merge(struct merge_history *history, const struct kind *host, struct plan *plan,
		size_t asked, size_t longest)
{
	uintptr_t start = plan->start, end = plan->end;
	const struct entry *entry;
	size_t reach, most;

	if (!has_neighbour(host, plan))
		return;
	reach = next_reach(history, host, end - start);
	most = min_size(max_size(MERGE_FACTOR * max_size(asked, reach), MERGE_BYTES), longest);
	if (is_sliding(history, plan))
		return;
	if (reach)
		overlap_neighbours(host, plan, reach, most);
	tree_for_each(entry, host->tree, start, end)
		extend(plan, entry, entry_start(entry), entry_end(entry), most);
	history->start = plan->start;
	history->end = plan->end;
}
