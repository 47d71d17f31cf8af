// SPDX-License-Identifier: GPL-2.0-only
/* Giving up the pins of watches that have died, or are being destroyed. */
#include <linux/sched/signal.h>

#include "core/charge.h"
#include "watch/borrower.h"
#include "watch/trace.h"
#include "watch/unpin.h"

/**
 * usrcache_watch_unpin() - Unpin and uncharge a watch's pages, unless that was done
 * @watch: The watch, whose borrowers have ended.
 */
void usrcache_watch_unpin(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	if (!usrcache_pins_exist(&watch->pages.pins))
		return;
	usrcache_pages_unpin(&watch->pages);
	usrcache_uncharge_pages(ctx->space, watch->pages.nr);
	usrcache_count(&ctx->counts, USRCACHE_PINNED_BYTES, -((s64)watch->pages.nr << PAGE_SHIFT));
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
		trace_usrcache_death(watch);
		usrcache_borrowers_end(watch);
		usrcache_watch_unpin(watch);
		usrcache_count(&ctx->counts, USRCACHE_INVALIDATIONS, 1);

		spin_lock(&ctx->space->lock);
		list_move_tail(&watch->queue, &ctx->dead);
		spin_unlock(&ctx->space->lock);
		cond_resched();
	}
}
