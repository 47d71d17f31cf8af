// SPDX-License-Identifier: GPL-2.0-only
/*
 * Deciding about suspects, by comparing their pins with the page tables.
 *
 * A comparison answers only for the invalidations that had ended when it began: one
 * still in progress may be about to take the pages away. The owner's read() waits for
 * those that overlap the suspect. The worker, which all users share, never does: it
 * answers for as many as have ended, and comes back for the rest.
 *
 * Only the suspects that are queued on entry are compared. A later invalidation queues
 * the watch again and advances the counter, so the owner will come back for it. Nothing
 * is retried, so a storm of harmless events neither starves a reader nor kills a watch.
 */
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "watch/borrower.h"
#include "watch/compare.h"
#include "watch/lifetime.h"
#include "watch/trace.h"

/*
 * Compares the suspect range, for the invalidations up to number *@seq. The worker gives up
 * whenever the mmap lock is taken, so it first finishes a comparison that was cut short,
 * and lowers *@seq to that one's. Called with the space's lock, which it drops meanwhile.
 */
static enum usrcache_verdict compare_pages(struct usrcache_watch *watch, enum usrcache_wait wait,
					   u64 *seq)
{
	struct usrcache_context *ctx = watch->ctx;
	struct usrcache_comparison what = {
		.start = watch->suspect_start,
		.end = watch->suspect_end,
		.wait = wait,
		.remapped = watch->unmapped_seq > atomic64_read(&watch->verified_seq),
	};
	enum usrcache_verdict verdict;

	if (watch->resume_seq && wait != USRCACHE_WAIT_KILLABLE) {
		what.start = watch->resume_addr;
		*seq = watch->resume_seq;
	}
	spin_unlock(&ctx->space->lock);
	verdict = usrcache_pages_compare(&watch->pages, ctx->mm, &what);
	trace_usrcache_compare(watch, verdict);
	spin_lock(&ctx->space->lock);

	watch->resume_seq = verdict == USRCACHE_BUSY ? *seq : 0;
	watch->resume_addr = what.start;
	return verdict;
}

/*
 * Decides about a suspect as far as @wait allows, and moves it to the list where it then
 * belongs. Called with the space's lock, which it drops meanwhile. Returns false if
 * trying again later could decide more.
 */
static bool compare_watch(struct usrcache_watch *watch, enum usrcache_wait wait)
{
	u64 wanted = atomic64_read(&watch->invalidated_seq), seq;
	struct usrcache_context *ctx = watch->ctx;
	enum usrcache_verdict verdict = USRCACHE_BUSY;

	list_move_tail(&watch->queue, &ctx->suspects);
	if (wait == USRCACHE_WAIT_KILLABLE && usrcache_space_wait(ctx->space, &watch->range, wanted))
		return false;

	seq = min_t(u64, usrcache_space_ended_seq(ctx->space, &watch->range),
		    atomic64_read(&watch->invalidated_seq));
	if (!usrcache_watch_is_dead(watch) && seq > atomic64_read(&watch->verified_seq))
		verdict = compare_pages(watch, wait, &seq);

	if (usrcache_watch_is_dead(watch))
		return true;
	if (verdict == USRCACHE_DIFFERENT)
		usrcache_watch_kill(watch, USRCACHE_CAUSE_REPLACED);
	if (verdict != USRCACHE_SAME)
		return verdict != USRCACHE_BUSY;

	atomic64_set(&watch->verified_seq, seq);
	if (!usrcache_watch_is_suspect(watch))
		list_del_init(&watch->queue);
	return seq >= wanted;
}

/* The worker takes page faults only when peers depend on the answer. */
static enum usrcache_wait wait_for(const struct usrcache_watch *watch, bool is_owner)
{
	if (is_owner)
		return USRCACHE_WAIT_KILLABLE;
	return usrcache_watch_has_peers(watch) ? USRCACHE_WAIT_BOUNDED : USRCACHE_WAIT_NEVER;
}

/* Returns false if trying again later could decide more. The mm must have a user. */
static bool compare_suspects(struct usrcache_context *ctx, bool is_owner)
{
	bool done = true;
	LIST_HEAD(batch);

	lockdep_assert_held(&ctx->mutex);

	spin_lock(&ctx->space->lock);
	list_splice_init(&ctx->suspects, &batch);
	while (!list_empty(&batch) && !fatal_signal_pending(current)) {
		struct usrcache_watch *watch = list_first_entry(&batch, struct usrcache_watch, queue);

		done &= compare_watch(watch, wait_for(watch, is_owner));
		spin_unlock(&ctx->space->lock);
		usrcache_borrowers_wake(watch);
		cond_resched();
		spin_lock(&ctx->space->lock);
	}
	list_splice(&batch, &ctx->suspects);
	/* A poll() that came while they were on our list saw none, and may be asleep. */
	if (!list_empty(&ctx->suspects))
		wake_up_interruptible_poll(&ctx->readers, EPOLLIN | EPOLLRDNORM);
	spin_unlock(&ctx->space->lock);
	return done;
}

/**
 * usrcache_compare_for_owner() - Decide about every suspect, and unpin the dead
 * @ctx: An open of the current address space, whose mutex is held.
 *
 * Afterwards every watch that an earlier invalidation killed is on the dead list,
 * unless the caller is being killed.
 */
void usrcache_compare_for_owner(struct usrcache_context *ctx)
{
	compare_suspects(ctx, true);
	usrcache_unpin_dying(ctx);
}

/**
 * usrcache_compare_work() - The worker: compares and unpins when the owner does not read
 * @work: An open's work item.
 *
 * All users share the workers, so it waits for nothing whose length the owner controls.
 * A suspect that needs a page fault is left for read(), unless it has peers.
 */
void usrcache_compare_work(struct work_struct *work)
{
	struct usrcache_context *ctx = container_of(work, struct usrcache_context, work.work);

	if (!mutex_trylock(&ctx->mutex)) {
		usrcache_run_worker_later(ctx);
		return;
	}
	if (mmget_not_zero(ctx->mm)) {
		if (!compare_suspects(ctx, false))
			usrcache_run_worker_later(ctx);
		mmput_async(ctx->mm);
		usrcache_unpin_dying(ctx);
	} else {
		/* The owner has gone, so nobody can read, whoever still holds the descriptor. */
		usrcache_watch_destroy_all(ctx);
	}
	mutex_unlock(&ctx->mutex);
}
