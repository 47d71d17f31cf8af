// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping the OOM reaper away from an address space that has a share.
 *
 * Its invalidations may not sleep, and taking pages out of a peer does. So they are refused,
 * and the owner's exit frees the memory instead.
 *
 * After a refusal from an ordinary notifier, most kernels never end the invalidation for the
 * interval notifiers, which then cannot be removed. So the guard is itself an interval notifier,
 * and refuses always: those are asked first, and then no other driver's refusal can strand it.
 */
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/oom.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "compat.h"
#include "core/signals.h"
#include "share/reaper.h"

struct usrcache_reaper_guard {
	struct mmu_interval_notifier notifier;
	struct work_struct remove_work;
	unsigned long users;
};

/* Held to use any slot, or the count of users of the guard in it. */
static DEFINE_SPINLOCK(slots_lock);

/* A removal waits until its address space has no invalidation at all, so nothing else runs here. */
static struct workqueue_struct *remove_wq;

/**
 * usrcache_reaper_init() - Make the queue on which guards are removed
 *
 * Return: 0 or -ENOMEM.
 */
int __init usrcache_reaper_init(void)
{
	remove_wq = alloc_workqueue("usrcache-guards", WQ_UNBOUND, WQ_MAX_ACTIVE);
	return remove_wq ? 0 : -ENOMEM;
}

/**
 * usrcache_reaper_exit() - Wait for the removal of every guard, once all have been dropped
 */
void usrcache_reaper_exit(void)
{
	destroy_workqueue(remove_wq);
}

static bool guard_invalidate(struct mmu_interval_notifier *notifier,
			     const struct mmu_notifier_range *range, unsigned long seq)
{
	return mmu_notifier_range_blockable(range);
}

static const struct mmu_interval_notifier_ops guard_ops = {
	.invalidate = guard_invalidate,
};

static void guard_remove(struct work_struct *work)
{
	struct usrcache_reaper_guard *guard = container_of(work, typeof(*guard), remove_work);
	struct mm_struct *mm = guard->notifier.mm;

	mmgrab(mm);
	mmu_interval_notifier_remove(&guard->notifier);
	/* Up to RHEL 8.7 and 9.1 that can return while the kernel is unlinking it, under this call's lock. */
	mmu_interval_read_begin(&guard->notifier);
	mmdrop(mm);
	kfree(guard);
}

/* Adds a user to the slot's guard, if it has one. */
static struct usrcache_reaper_guard *guard_get(struct usrcache_reaper_guard **slot)
{
	struct usrcache_reaper_guard *guard;

	spin_lock(&slots_lock);
	guard = *slot;
	if (guard)
		guard->users++;
	spin_unlock(&slots_lock);
	return guard;
}

/* Fills an empty slot. The caller's mmap lock keeps others from doing so too. */
static struct usrcache_reaper_guard *guard_create(struct mm_struct *mm,
						  struct usrcache_reaper_guard **slot)
{
	struct usrcache_reaper_guard *guard;
	sigset_t mask;
	int err;

	/* The reaper has been here, and may have left an invalidation that never ends. */
	if (check_stable_address_space(mm))
		return ERR_PTR(-ENOMEM);
	guard = kzalloc(sizeof(*guard), GFP_KERNEL_ACCOUNT);
	if (!guard)
		return ERR_PTR(-ENOMEM);
	INIT_WORK(&guard->remove_work, guard_remove);
	guard->users = 1;
	usrcache_signals_block(&mask);
	err = mmu_interval_notifier_insert_locked(&guard->notifier, mm, 0, ULONG_MAX, &guard_ops);
	usrcache_signals_restore(&mask);
	if (err) {
		kfree(guard);
		return ERR_PTR(err == -EINTR ? -ERESTARTNOINTR : err);
	}
	spin_lock(&slots_lock);
	*slot = guard;
	spin_unlock(&slots_lock);
	return guard;
}

/**
 * usrcache_reaper_guard() - Guard the current address space, until usrcache_reaper_unguard()
 * @slot: Holds its guard, or NULL. Calls on one slot are counted.
 *
 * Return: 0, -ENOMEM, or -ERESTARTNOINTR after a signal.
 */
int usrcache_reaper_guard(struct usrcache_reaper_guard **slot)
{
	struct usrcache_reaper_guard *guard;
	struct mm_struct *mm = current->mm;

	if (mmap_write_lock_killable(mm))
		return -ERESTARTNOINTR;
	guard = guard_get(slot) ?: guard_create(mm, slot);
	mmap_write_unlock(mm);
	if (IS_ERR(guard))
		return PTR_ERR(guard);
	/* The kernel may put an insertion off while invalidations are in progress. This waits for it. */
	mmu_interval_read_begin(&guard->notifier);
	return 0;
}

/**
 * usrcache_reaper_unguard() - Undo one usrcache_reaper_guard()
 * @slot: As given to that.
 *
 * Context: Any task. It does not wait: after the last call a worker removes the guard.
 */
void usrcache_reaper_unguard(struct usrcache_reaper_guard **slot)
{
	struct usrcache_reaper_guard *guard;

	spin_lock(&slots_lock);
	guard = *slot;
	if (!--guard->users) {
		*slot = NULL;
		queue_work(remove_wq, &guard->remove_work);
	}
	spin_unlock(&slots_lock);
}
