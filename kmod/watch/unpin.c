// SPDX-License-Identifier: GPL-2.0-only
/*
 * Giving up the pins of watches that have died, or are being destroyed.
 *
 * A dead watch is normally unpinned under its open's mutex, before read() reports it. For a large
 * one that takes milliseconds, which any of the owner's threads may have to spend or to wait for.
 * So the pins of a watch that its owner keeps go on the address space's queue instead. They stay
 * charged, and are released without that mutex by whoever comes first:
 *
 *  - the owner's removal of the watch;
 *  - a new watch that does not fit the memlock limit;
 *  - the worker.
 */
#include <linux/sched/signal.h>

#include "core/charge.h"
#include "watch/borrower.h"
#include "watch/trace.h"
#include "watch/unpin.h"

static void unpin_now(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	if (!usrcache_pins_exist(&watch->pages.pins))
		return;
	usrcache_pages_unpin(&watch->pages);
	usrcache_uncharge_pages(ctx->space, watch->pages.nr);
	usrcache_count(&ctx->counts, USRCACHE_PINNED_BYTES, -((s64)watch->pages.nr << PAGE_SHIFT));
}

/* Takes a watch off the queue. If another task is unpinning it, it waits until that has finished. */
static void take_back(struct usrcache_watch *watch)
{
	struct usrcache_space *space = watch->ctx->space;
	bool taken;

	spin_lock(&space->lock);
	taken = space->unpinning == watch;
	list_del_init(&watch->unpin_node);
	spin_unlock(&space->lock);
	if (taken) {
		mutex_lock(&space->unpin_lock);
		mutex_unlock(&space->unpin_lock);
	}
}

/**
 * usrcache_watch_unpin() - Unpin and uncharge a watch's pages, unless that was done
 * @watch: The watch, which is not published. On return no other task is using it for this.
 */
void usrcache_watch_unpin(struct usrcache_watch *watch)
{
	if (watch->unpins_later)
		take_back(watch);
	unpin_now(watch);
}

/**
 * usrcache_unpin_dying() - End the borrowers and pins of dead watches, and queue them for read()
 * @ctx: The open, whose mutex is held.
 *
 * It stops early if the caller is being killed.
 */
void usrcache_unpin_dying(struct usrcache_context *ctx)
{
	struct usrcache_watch *watch;

	while (!fatal_signal_pending(current) && (watch = usrcache_watch_first(ctx, &ctx->dying))) {
		/* Huge pages are quick to unpin, and their pool may be waiting for them. */
		bool later = watch->kept && !watch->pages.hugetlb;

		trace_usrcache_death(watch);
		usrcache_borrowers_end(watch);
		if (!later)
			unpin_now(watch);
		usrcache_count(&ctx->counts, USRCACHE_INVALIDATIONS, 1);

		spin_lock(&ctx->space->lock);
		list_move_tail(&watch->queue, &ctx->dead);
		if (later) {
			watch->unpins_later = true;
			list_add_tail(&watch->unpin_node, &ctx->space->unpin_queue);
			usrcache_run_worker_later(ctx);
		}
		spin_unlock(&ctx->space->lock);
		cond_resched();
	}
}

/*
 * Unpins the first watch in the queue, and returns false if there is none. The watch may be another
 * open's. Neither can be freed meanwhile, because take_back() waits for the lock that we hold.
 */
static bool unpin_first(struct usrcache_space *space)
{
	struct usrcache_watch *watch;

	lockdep_assert_held(&space->unpin_lock);

	spin_lock(&space->lock);
	watch = list_first_entry_or_null(&space->unpin_queue, struct usrcache_watch, unpin_node);
	if (watch)
		list_del_init(&watch->unpin_node);
	space->unpinning = watch;
	spin_unlock(&space->lock);
	if (!watch)
		return false;

	unpin_now(watch);
	spin_lock(&space->lock);
	space->unpinning = NULL;
	spin_unlock(&space->lock);
	return true;
}

/**
 * usrcache_unpin_queued() - Unpin every watch in the queue, and wait for one that has just left it
 * @space: The current address space.
 *
 * It stops early if the caller is being killed.
 */
void usrcache_unpin_queued(struct usrcache_space *space)
{
	bool more = true;

	while (more && !fatal_signal_pending(current) && !mutex_lock_killable(&space->unpin_lock)) {
		more = unpin_first(space);
		mutex_unlock(&space->unpin_lock);
	}
}

/**
 * usrcache_unpin_for_worker() - Unpin one watch of the queue, and have the worker come back for the rest
 * @ctx: The open whose work this is. Its mutex is not held.
 *
 * An open that has added to the queue thus has work pending until it has seen the queue empty.
 */
void usrcache_unpin_for_worker(struct usrcache_context *ctx)
{
	struct usrcache_space *space = ctx->space;

	if (!mutex_trylock(&space->unpin_lock)) {
		usrcache_run_worker_later(ctx);
		return;
	}
	if (unpin_first(space))
		usrcache_run_worker_now(ctx);
	mutex_unlock(&space->unpin_lock);
}
