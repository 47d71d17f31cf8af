// SPDX-License-Identifier: GPL-2.0-only
/*
 * An address space: its MMU notifier, and the invalidations in progress.
 *
 * The notifier passes each invalidation to the watches that it overlaps, and keeps
 * a record of it until it ends. Whoever needs the page tables of a range to hold
 * still can therefore wait for the invalidations of that range alone. An
 * mmu_interval_notifier would have them wait until the whole address space is
 * quiet, which in a busy process is never.
 */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "compat.h"
#include "core/signals.h"
#include "core/space.h"

/* A walk drops the lock after so many steps, since other users' tasks may be spinning on it. */
#define STEPS_PER_HOLD 4096

static atomic_t nr_spaces;

static struct usrcache_space *space_of(struct mmu_notifier *notifier)
{
	return container_of(notifier, struct usrcache_space, notifier);
}

/**
 * usrcache_space_next() - Step through the tree, dropping the lock now and then
 * @space: The address space, whose lock is held, and may be dropped meanwhile.
 * @range: The range that the walk has reached.
 * @walk: The walk.
 *
 * Every range that is in the tree throughout the walk is visited. After the lock
 * has been dropped, those that cover the walk's new first address are visited again.
 *
 * Context: May sleep.
 * Return: The next range, or NULL.
 */
struct interval_tree_node *usrcache_space_next(struct usrcache_space *space,
					       struct interval_tree_node *range,
					       struct usrcache_walk *walk)
{
	range = interval_tree_iter_next(range, walk->first, walk->last);
	/* A restart visits all that cover its address, so it must be at a later one. */
	if (!range || ++walk->steps < STEPS_PER_HOLD || range->start <= walk->first)
		return range;

	walk->first = range->start;
	walk->steps = 0;
	spin_unlock(&space->lock);
	cond_resched();
	spin_lock(&space->lock);
	return interval_tree_iter_first(&space->ranges, walk->first, walk->last);
}

static __always_inline void invalidate_ranges(struct usrcache_space *space,
					      const struct usrcache_invalidation *inv, bool may_sleep)
{
	struct usrcache_walk walk = { .first = inv->start, .last = inv->end - 1 };
	struct interval_tree_node *range;

	range = interval_tree_iter_first(&space->ranges, walk.first, walk.last);
	while (range) {
		space->invalidate(range, inv);
		range = may_sleep ? usrcache_space_next(space, range, &walk) :
				    interval_tree_iter_next(range, walk.first, walk.last);
	}
}

/*
 * Fork, writeback and soft-dirty tracking change only the protection of entries. That
 * matters to a watch only where the next write could then replace a pinned page.
 */
static bool concerns_watches(enum mmu_notifier_event event)
{
	return (event != MMU_NOTIFY_PROTECTION_PAGE && event != MMU_NOTIFY_SOFT_DIRTY) ||
	       cow_can_take_pinned_pages();
}

static bool is_empty(const struct mmu_notifier_range *range)
{
	return range->start >= range->end;
}

/* Returns a record on the active list, or NULL. The notifier must not wait for memory. */
static struct usrcache_invalidation *record_get(struct usrcache_space *space)
{
	struct usrcache_invalidation *inv = space->spare;

	if (likely(inv))
		space->spare = inv->next_spare;
	else
		inv = kmalloc(sizeof(*inv), GFP_NOWAIT | __GFP_NOMEMALLOC | __GFP_NOWARN);
	if (inv)
		list_add_tail(&inv->node, &space->active);
	return inv;
}

static int space_invalidate_start(struct mmu_notifier *notifier,
				  const struct mmu_notifier_range *range)
{
	struct usrcache_space *space = space_of(notifier);
	struct usrcache_invalidation *inv, unrecorded;

	if (is_empty(range))
		return 0;

	spin_lock(&space->lock);
	space->seq++;
	inv = record_get(space);
	if (unlikely(!inv)) {
		inv = &unrecorded;
		if (!space->nr_unrecorded++)
			space->unrecorded_seq = space->seq;
	}
	inv->range = range;
	inv->task = current;
	inv->start = range->start;
	inv->end = range->end;
	inv->seq = space->seq;
	inv->event = range->event;
	if (concerns_watches(inv->event))
		invalidate_ranges(space, inv, mmu_notifier_range_blockable(range));
	if (space->sharer)
		space->sharer_ops->invalidate(space->sharer, inv, mmu_notifier_range_blockable(range));
	spin_unlock(&space->lock);
	return 0;
}

static void add_spare(struct usrcache_space *space, struct usrcache_invalidation *inv)
{
	inv->next_spare = space->spare;
	space->spare = inv;
}

static void record_put(struct usrcache_space *space, const struct mmu_notifier_range *range)
{
	struct usrcache_invalidation *inv;

	list_for_each_entry_reverse(inv, &space->active, node) {
		if (inv->range == range) {
			list_del(&inv->node);
			add_spare(space, inv);
			return;
		}
	}
	if (space->nr_unrecorded)
		space->nr_unrecorded--;
}

/*
 * If another notifier refuses a non-blocking start, older kernels never call this,
 * and the record stays. Only the reaping of a killed process starts so. Its tasks
 * wait killably, and space_release() ends the watches that peers wait for.
 */
static void space_invalidate_end(struct mmu_notifier *notifier,
				 const struct mmu_notifier_range *range)
{
	struct usrcache_space *space = space_of(notifier);

	if (is_empty(range))
		return;

	spin_lock(&space->lock);
	record_put(space, range);
	/* A waiter joins the queue before it takes the lock to look, so it cannot be missed. */
	if (waitqueue_active(&space->ended))
		wake_up_all(&space->ended);
	spin_unlock(&space->lock);
}

/* The address space is ending, at exit or exec. */
static void space_release(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct usrcache_invalidation all = { .end = ULONG_MAX, .event = MMU_NOTIFY_RELEASE };
	struct usrcache_space *space = space_of(notifier);

	spin_lock(&space->lock);
	all.seq = ++space->seq;
	invalidate_ranges(space, &all, true);
	if (space->sharer)
		space->sharer_ops->invalidate(space->sharer, &all, true);
	spin_unlock(&space->lock);
}

/* Reclaim asks whether anything but the address space's own page tables has used a range. */
static mmu_young_t space_clear_young(struct mmu_notifier *notifier, struct mm_struct *mm,
				     unsigned long start, unsigned long end)
{
	struct usrcache_space *space = space_of(notifier);
	/* Pairs with the release in usrcache_sharer_get(). */
	struct usrcache_sharer *sharer = smp_load_acquire(&space->sharer);

	return sharer && space->sharer_ops->clear_young(sharer, start, end);
}

static struct mmu_notifier *space_alloc(struct mm_struct *mm)
{
	struct usrcache_space *space = kzalloc(sizeof(*space), GFP_KERNEL_ACCOUNT);
	int i;

	if (!space)
		return ERR_PTR(-ENOMEM);
	space->mm = mm;
	spin_lock_init(&space->lock);
	space->ranges = RB_ROOT_CACHED;
	INIT_LIST_HEAD(&space->active);
	for (i = 0; i < ARRAY_SIZE(space->builtin); i++)
		add_spare(space, &space->builtin[i]);
	init_waitqueue_head(&space->ended);
	INIT_LIST_HEAD(&space->unpin_queue);
	mutex_init(&space->charge_lock);
	mutex_init(&space->unpin_lock);
	atomic_inc(&nr_spaces);
	return &space->notifier;
}

/* Runs once no callback can be running any more, which may be after the last close. */
static void space_free(struct mmu_notifier *notifier)
{
	struct usrcache_space *space = space_of(notifier);
	struct usrcache_invalidation *inv, *next;

	WARN_ON_ONCE(atomic_long_read(&space->nr_watches) || atomic_long_read(&space->nr_pages) ||
		     atomic_long_read(&space->nr_grants));
	if (space->sharer)
		space->sharer_ops->free(space->sharer);

	/* An invalidation that was active when the notifier was removed never ends. */
	list_for_each_entry_safe(inv, next, &space->active, node)
		add_spare(space, inv);
	for (inv = space->spare; inv; inv = next) {
		next = inv->next_spare;
		if (inv < space->builtin || inv >= space->builtin + ARRAY_SIZE(space->builtin))
			kfree(inv);
	}
	kfree(space);
	if (atomic_dec_and_test(&nr_spaces))
		wake_up_var(&nr_spaces);
}

static const struct mmu_notifier_ops space_ops = {
	.invalidate_range_start = space_invalidate_start,
	.invalidate_range_end = space_invalidate_end,
	.clear_flush_young = space_clear_young,
	.clear_young = space_clear_young,
	.release = space_release,
	.alloc_notifier = space_alloc,
	.free_notifier = space_free,
};

/**
 * usrcache_space_exit() - Wait until the module's code is no longer needed
 *
 * Every reference must have been dropped. mmu_notifier_synchronize() waits for a grace
 * period, but not for the callbacks that other processors have queued, which free spaces.
 */
void usrcache_space_exit(void)
{
	mmu_notifier_synchronize();
	wait_var_event(&nr_spaces, !atomic_read(&nr_spaces));
	/* Such a callback runs with bottom halves off, so this waits for the last to return. */
	synchronize_rcu();
}

/**
 * usrcache_space_get() - Find or make the current address space's object
 * @invalidate: The callback for its ranges, which must be the same in every call.
 *
 * Return: A reference, or an ERR_PTR(): -ENOMEM, or -ERESTARTNOINTR after a signal.
 */
struct usrcache_space *usrcache_space_get(usrcache_invalidate_fn invalidate)
{
	struct mmu_notifier *notifier;
	sigset_t mask;

	usrcache_signals_block(&mask);
	notifier = mmu_notifier_get(&space_ops, current->mm);
	usrcache_signals_restore(&mask);
	/* Registering still gives up if the task is to stop, but open() is not expected to fail. */
	if (IS_ERR(notifier))
		return PTR_ERR(notifier) == -EINTR ? ERR_PTR(-ERESTARTNOINTR) : ERR_CAST(notifier);
	/* It is not called until there is a range, and those are added under the lock. */
	WRITE_ONCE(space_of(notifier)->invalidate, invalidate);
	return space_of(notifier);
}

/**
 * usrcache_space_hold() - Take another reference
 * @space: The current address space, to which the caller has one.
 *
 * Context: Takes the mmap lock.
 * Return: @space.
 */
struct usrcache_space *usrcache_space_hold(struct usrcache_space *space)
{
	/* The notifier is registered, so this only finds it, and cannot fail. */
	mmu_notifier_get(&space_ops, space->mm);
	return space;
}

/**
 * usrcache_space_put() - Drop a reference, without waiting for anything
 * @space: The address space. The caller's ranges must have left its tree.
 */
void usrcache_space_put(struct usrcache_space *space)
{
	mmu_notifier_put(&space->notifier);
}

/**
 * usrcache_space_ended_seq() - Tell up to which number a range's invalidations are over
 * @space: The address space, whose lock is held.
 * @range: The range.
 *
 * Return: A number such that every invalidation up to it has ended, or does not
 * overlap @range.
 */
u64 usrcache_space_ended_seq(struct usrcache_space *space, const struct interval_tree_node *range)
{
	u64 seq = space->nr_unrecorded ? space->unrecorded_seq - 1 : space->seq;
	const struct usrcache_invalidation *inv;

	lockdep_assert_held(&space->lock);

	list_for_each_entry(inv, &space->active, node)
		if (inv->start <= range->last && inv->end > range->start)
			return min(seq, inv->seq - 1);
	return seq;
}

static bool has_ended(struct usrcache_space *space, const struct interval_tree_node *range, u64 seq)
{
	bool ended;

	spin_lock(&space->lock);
	ended = usrcache_space_ended_seq(space, range) >= seq;
	spin_unlock(&space->lock);
	return ended;
}

/**
 * usrcache_space_wait() - Wait for the earlier invalidations of a range to end
 * @space: The address space, whose lock is held, and is dropped while waiting.
 * @range: The range, which the caller must keep from being freed.
 * @seq: The number of the last invalidation to wait for.
 *
 * Later invalidations are not waited for, so a stream of them starves nobody.
 *
 * Context: May sleep for as long as the owner likes, so only its own tasks call it.
 * Return: 0, or -EINTR if the caller is being killed.
 */
int usrcache_space_wait(struct usrcache_space *space, const struct interval_tree_node *range,
			u64 seq)
	__must_hold(&space->lock)
{
	int err;

	if (usrcache_space_ended_seq(space, range) >= seq)
		return 0;
	spin_unlock(&space->lock);
	err = wait_event_killable(space->ended, has_ended(space, range, seq));
	spin_lock(&space->lock);
	return err ? -EINTR : 0;
}

/**
 * usrcache_space_is_munmap() - Tell whether an invalidation may be removing a mapping
 * @space: The address space, whose lock is held.
 * @inv: An invalidation that the current task is starting.
 *
 * Up to Linux 6.1, hugetlb says MMU_NOTIFY_UNMAP whenever it clears page tables.
 *
 * Return: False only if @inv is known to leave the mappings as they are.
 */
bool usrcache_space_is_munmap(struct usrcache_space *space,
			      const struct usrcache_invalidation *inv)
{
	const struct usrcache_invalidation *outer;

	lockdep_assert_held(&space->lock);

	/* Truncation does not hold the mmap lock, and the removal of a mapping always does. */
	if (inv->event != MMU_NOTIFY_UNMAP || !rwsem_is_locked(&space->mm->mmap_lock))
		return false;
	/* Inside MADV_DONTNEED or munmap(), the outer invalidation has said which it is. */
	list_for_each_entry(outer, &space->active, node)
		if (outer != inv && outer->task == current)
			return false;
	return true;
}
