// SPDX-License-Identifier: GPL-2.0-only
/* What is done for an open whose owner does not read, or has gone. */
#include <linux/sched/mm.h>

#include "compat.h"
#include "watch/compare.h"
#include "watch/lifetime.h"
#include "watch/unpin.h"
#include "watch/worker.h"

static void look_at_watches(struct usrcache_context *ctx)
{
	lockdep_assert_held(&ctx->mutex);

	if (mmget_not_zero(ctx->mm)) {
		if (!usrcache_compare_suspects(ctx, false))
			usrcache_run_worker_later(ctx);
		mmput_async(ctx->mm);
		usrcache_unpin_dying(ctx);
	} else {
		/* The owner has gone, so nobody can read, whoever still holds the descriptor. */
		usrcache_watch_destroy_all(ctx);
	}
}

/**
 * usrcache_worker() - Compare an open's suspects, and unpin the dead
 * @work: The open's work item.
 *
 * All users share the workers, so it waits for nothing whose length the owner controls.
 * A suspect that needs a page fault is left for read(), unless it has peers.
 */
void usrcache_worker(struct work_struct *work)
{
	struct usrcache_context *ctx = container_of(work, struct usrcache_context, work.work);

	if (mutex_trylock(&ctx->mutex)) {
		look_at_watches(ctx);
		mutex_unlock(&ctx->mutex);
	} else {
		usrcache_run_worker_later(ctx);
	}
	usrcache_unpin_for_worker(ctx);
}
