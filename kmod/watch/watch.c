// SPDX-License-Identifier: GPL-2.0-only
/*
 * What an invalidation does to a watch.
 *
 * An unmap kills it. Most other events cannot be told apart: the kernel says
 * MMU_NOTIFY_CLEAR both for MADV_DONTNEED and for a huge page split. They make the
 * watch a suspect, and compare.c decides once they are over. A watch moves through
 * its context's lists like this:
 *
 *   on none <-> suspects -> dying -> dead -> read()
 *
 * read() frees it, unless it is kept. It is then on no list until its owner removes it.
 */
#include <linux/bitmap.h>
#include <linux/mm.h>
#include <linux/poll.h>

#include "compat.h"
#include "watch/watch.h"

#define CREATE_TRACE_POINTS
#include "watch/trace.h"

/* Puts a dead or suspect watch on the list for such, and wakes the readers. */
static void enqueue(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	lockdep_assert_held(&ctx->space->lock);

	if (!watch->published)
		return;
	if (usrcache_watch_is_dead(watch))
		list_move_tail(&watch->queue, &ctx->dying);
	else if (list_empty(&watch->queue))
		list_add_tail(&watch->queue, &ctx->suspects);
	wake_up_interruptible_poll(&ctx->readers, EPOLLIN | EPOLLRDNORM);
}

/*
 * Advances the counter that user space maps. Whoever sees the new value calls read(),
 * which takes the lock that we hold, and so finds the watch on its list.
 */
static void announce(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	lockdep_assert_held(&ctx->space->lock);

	if (!watch->published)
		return;
	WRITE_ONCE(ctx->page->changes, ctx->page->changes + 1);
	usrcache_run_worker_later(ctx);
}

/**
 * usrcache_watch_kill() - Mark a watch dead, and queue it to be unpinned
 * @watch: A watch that is alive. The space's lock is held.
 * @cause: What read() will report.
 */
void usrcache_watch_kill(struct usrcache_watch *watch, enum usrcache_cause cause)
{
	WRITE_ONCE(watch->cause, cause);
	enqueue(watch);
}

/**
 * usrcache_watch_mark_blocks() - Have the next comparison include the blocks under a range
 * @watch: A watch that has suspect_blocks. The space's lock is held.
 * @start: The first address, in the watch.
 * @end: The address after the last.
 */
void usrcache_watch_mark_blocks(struct usrcache_watch *watch, unsigned long start, unsigned long end)
{
	unsigned long first = usrcache_block_number(watch, start);

	bitmap_set(watch->suspect_blocks, first, usrcache_block_number(watch, end - 1) - first + 1);
}

static void mark_suspect(struct usrcache_watch *watch, unsigned long start, unsigned long end)
{
	start = max(start & PAGE_MASK, watch->range.start);
	end = PAGE_ALIGN(min(end, watch->range.last + 1));
	if (watch->suspect_blocks && start < end)
		usrcache_watch_mark_blocks(watch, start, end);
	if (usrcache_watch_is_suspect(watch)) {
		start = min(start, watch->suspect_start);
		end = max(end, watch->suspect_end);
	}
	watch->suspect_start = start;
	watch->suspect_end = end;
	enqueue(watch);
}

/*
 * Shared hugetlb pages outlive their mapping, and Linux 6.1 says MMU_NOTIFY_UNMAP even
 * for the truncation of their neighbours, so that event only makes a suspect. But two real
 * unmaps with no comparison between them may have put other pages there, and then the
 * first ones back. No comparison could see that, and an RDMA registration that was made
 * meanwhile would have the other pages.
 */
static bool survives_hugetlb_unmap(struct usrcache_watch *watch,
				   const struct usrcache_invalidation *inv)
{
	if (watch->unmapped_seq == inv->seq || !usrcache_space_is_munmap(watch->ctx->space, inv))
		return true;
	if (watch->unmapped_seq > atomic64_read(&watch->verified_seq))
		return false;
	watch->unmapped_seq = inv->seq;
	return true;
}

/*
 * mprotect() raises no event for a range that has no page table. A shared page can lose its
 * table and still be the watch's, so in shared memory the event that removes it must count too.
 */
static bool may_change_protection(const struct usrcache_watch *watch, enum mmu_notifier_event event)
{
	if (event == MMU_NOTIFY_UNMAP)
		return READ_ONCE(watch->pages.shared_hugetlb);
	return event == MMU_NOTIFY_PROTECTION_VMA || READ_ONCE(watch->pages.shared);
}

/* Makes later grants check the range's protection, and tells the owner to ask for one. */
static void note_protection(struct usrcache_watch *watch)
{
	struct usrcache_page *page = watch->ctx->page;

	lockdep_assert_held(&watch->ctx->space->lock);

	WRITE_ONCE(watch->reprotected, true);
	/*
	 * Pairs with the owner's acquire of the count. It trusts a grant that it makes after
	 * seeing the new value, so that grant must see the mark.
	 */
	smp_wmb();
	WRITE_ONCE(page->protections, page->protections + 1);
}

/**
 * usrcache_watch_invalidate() - Kill a watch, or make it a suspect
 * @range: The watch's range.
 * @inv: An invalidation that overlaps it, and has yet to change the page tables.
 *
 * Context: Any task, with the space's lock held.
 */
void usrcache_watch_invalidate(struct interval_tree_node *range,
			       const struct usrcache_invalidation *inv)
{
	struct usrcache_watch *watch = container_of(range, struct usrcache_watch, range);
	bool shared_hugetlb = READ_ONCE(watch->pages.shared_hugetlb);

	if (usrcache_watch_is_dead(watch)) {
		/* Nobody will read it now, so the worker has to free it. */
		if (inv->event == MMU_NOTIFY_RELEASE)
			usrcache_run_worker_later(watch->ctx);
		return;
	}
	if (may_change_protection(watch, inv->event))
		note_protection(watch);
	/*
	 * mprotect() leaves pages mapped, except that it drops a shared hugetlb page table. But
	 * on older kernels it leaves a private page such that the next write may replace it.
	 */
	if (inv->event == MMU_NOTIFY_PROTECTION_VMA && !shared_hugetlb &&
	    !cow_can_take_pinned_pages())
		return;

	trace_usrcache_event(watch, inv);
	if (inv->event == MMU_NOTIFY_PROTECTION_PAGE)
		WRITE_ONCE(watch->pages.forked, true);
	if (inv->event == MMU_NOTIFY_RELEASE || (inv->event == MMU_NOTIFY_UNMAP && !shared_hugetlb))
		usrcache_watch_kill(watch, USRCACHE_CAUSE_UNMAPPED);
	else if (inv->event == MMU_NOTIFY_UNMAP && !survives_hugetlb_unmap(watch, inv))
		usrcache_watch_kill(watch, USRCACHE_CAUSE_REPLACED);
	else
		mark_suspect(watch, inv->start, inv->end);
	/* A later invalidation can get here first while a long walk has dropped the lock. */
	if (inv->seq > atomic64_read(&watch->invalidated_seq))
		atomic64_set(&watch->invalidated_seq, inv->seq);
	announce(watch);
}

/**
 * usrcache_watch_publish() - Let a new watch be found, and report what has happened to it
 * @watch: The watch.
 *
 * Context: The context's mutex is held.
 */
void usrcache_watch_publish(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	lockdep_assert_held(&ctx->mutex);

	trace_usrcache_watch(watch);

	spin_lock(&ctx->space->lock);
	watch->published = true;
	if (usrcache_watch_is_dead(watch) || usrcache_watch_is_suspect(watch)) {
		enqueue(watch);
		announce(watch);
	}
	spin_unlock(&ctx->space->lock);
}

/**
 * usrcache_watch_unpublish() - Keep a watch from being found, and take it off its context's lists
 * @watch: The watch, which only the notifier can reach afterwards.
 *
 * Context: The context's mutex is held.
 */
void usrcache_watch_unpublish(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	lockdep_assert_held(&ctx->mutex);

	trace_usrcache_unwatch(watch);

	spin_lock(&ctx->space->lock);
	watch->published = false;
	list_del_init(&watch->queue);
	spin_unlock(&ctx->space->lock);
}

/**
 * usrcache_watch_find() - Find a watch by its id
 * @ctx: The open, whose mutex is held.
 * @id: From user space, so it may be anything.
 *
 * Return: The watch, dead or alive, or NULL.
 */
struct usrcache_watch *usrcache_watch_find(struct usrcache_context *ctx, u64 id)
{
	struct usrcache_watch *watch;

	lockdep_assert_held(&ctx->mutex);

	/* An unpublished struct is freed without the mutex, but only once it has left the table. */
	xa_lock(&ctx->watches);
	watch = xa_load(&ctx->watches, lower_32_bits(id));
	if (watch && (!READ_ONCE(watch->published) || watch->id != id))
		watch = NULL;
	xa_unlock(&ctx->watches);
	return watch;
}

/**
 * usrcache_watch_first() - Look at the head of a list of dead watches
 * @ctx: The open, whose mutex is held.
 * @list: Its dying or its dead list.
 *
 * Return: The first watch, or NULL. Only the holder of the mutex takes it off the list.
 */
struct usrcache_watch *usrcache_watch_first(struct usrcache_context *ctx, struct list_head *list)
{
	struct usrcache_watch *watch;

	lockdep_assert_held(&ctx->mutex);

	spin_lock(&ctx->space->lock);
	watch = list_first_entry_or_null(list, struct usrcache_watch, queue);
	spin_unlock(&ctx->space->lock);
	return watch;
}
