// SPDX-License-Identifier: GPL-2.0-only
/*
 * Charging watches and their pages against an address space's limits.
 * All of its opens share them, so opening the device again gains nothing.
 *
 * Pins have a budget of their own, the size of RLIMIT_MEMLOCK. The kernel's
 * counters will not do: pinned_vm would halve what verbs may register,
 * locked_vm makes mmap() fail under mlockall(), and the user's counter is
 * shared by all ranks of a job.
 */
#include <linux/capability.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/sched/signal.h>

#include "core/charge.h"

unsigned int usrcache_max_watches = 1 << 20;
module_param_named(max_watches, usrcache_max_watches, uint, 0644);
MODULE_PARM_DESC(max_watches, "Watches that one address space may have (default 1048576)");

unsigned int usrcache_max_overlap = 1024;
module_param_named(max_overlap, usrcache_max_overlap, uint, 0644);
MODULE_PARM_DESC(max_overlap, "Watches that may cover one address (default 1024)");

static int check_pages(struct usrcache_space *space, unsigned long nr_pages)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	if (nr_pages > totalram_pages())
		return -EFBIG;
	if (atomic_long_read(&space->nr_pages) + nr_pages <= limit || capable(CAP_IPC_LOCK))
		return 0;
	return nr_pages > limit ? -EFBIG : -EDQUOT;
}

/* Counts the watches that cover an address. */
static unsigned int depth_at(struct usrcache_space *space, unsigned long addr)
{
	struct interval_tree_node *node = interval_tree_iter_first(&space->ranges, addr, addr);
	unsigned int depth = 0;

	for (; node; node = interval_tree_iter_next(node, addr, addr))
		depth++;
	return depth;
}

/*
 * Refuses a range if max_overlap watches cover any address in it. Each of them is
 * work in every invalidation there, which may be another user's truncate() or kswapd's.
 */
static int check_overlap(struct usrcache_space *space, const struct interval_tree_node *range)
{
	unsigned int limit = READ_ONCE(usrcache_max_overlap), bound = 0;
	struct usrcache_walk walk = { .first = range->start, .last = range->last };
	unsigned long counted = ULONG_MAX;
	struct interval_tree_node *node;

	lockdep_assert_held(&space->charge_lock);
	lockdep_assert_held(&space->lock);

	/* The depth rises by at most one with each range, so count it only near the limit. */
	for (node = interval_tree_iter_first(&space->ranges, walk.first, walk.last); node;
	     node = usrcache_space_next(space, node, &walk)) {
		unsigned long addr = max(node->start, walk.first);

		if (addr == counted || ++bound < limit)
			continue;
		counted = addr;
		bound = depth_at(space, addr);
		walk.steps += bound;
		if (bound >= limit)
			return -EMLINK;
		if (fatal_signal_pending(current))
			return -EINTR;
	}
	return limit ? 0 : -EMLINK;
}

/**
 * usrcache_charge_watch() - Charge a watch and its pages, and put its range in the tree
 * @space: The current address space.
 * @range: The watch's range. The notifier reports on it from now on.
 *
 * The pages and the watch are uncharged separately, since a dead watch gives up its pins first.
 *
 * Return: 0, -EINTR, or a limit's error as for USRCACHE_IOC_WATCH.
 */
int usrcache_charge_watch(struct usrcache_space *space, struct interval_tree_node *range)
{
	unsigned long nr_pages = ((range->last - range->start) >> PAGE_SHIFT) + 1;
	int err;

	if (mutex_lock_killable(&space->charge_lock))
		return -EINTR;
	err = check_pages(space, nr_pages);
	if (!err && atomic_long_read(&space->nr_watches) >= READ_ONCE(usrcache_max_watches))
		err = -ENOSPC;
	if (err)
		goto out_unlock;

	spin_lock(&space->lock);
	err = check_overlap(space, range);
	if (!err) {
		interval_tree_insert(range, &space->ranges);
		atomic_long_inc(&space->nr_watches);
		atomic_long_add(nr_pages, &space->nr_pages);
	}
	spin_unlock(&space->lock);
out_unlock:
	mutex_unlock(&space->charge_lock);
	return err;
}

/**
 * usrcache_uncharge_pages() - Give back the charge for a watch's pages
 * @space: The address space.
 * @nr_pages: How many pages the watch covers.
 */
void usrcache_uncharge_pages(struct usrcache_space *space, unsigned long nr_pages)
{
	atomic_long_sub(nr_pages, &space->nr_pages);
}

/**
 * usrcache_uncharge_watch() - Give back the charge for a watch, and take it out of the tree
 * @space: The address space.
 * @range: The watch's range. On return the notifier is done with it.
 */
void usrcache_uncharge_watch(struct usrcache_space *space, struct interval_tree_node *range)
{
	spin_lock(&space->lock);
	interval_tree_remove(range, &space->ranges);
	spin_unlock(&space->lock);
	atomic_long_dec(&space->nr_watches);
}
