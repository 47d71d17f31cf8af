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
#include <linux/bitmap.h>
#include <linux/poll.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "watch/borrower.h"
#include "watch/compare.h"
#include "watch/match.h"
#include "watch/trace.h"

/*
 * Compares the parts of a range whose blocks are marked. It reads the marks with no lock. Those
 * that it must see were made before it began, and none is cleared meanwhile: one task at a time
 * compares a watch, the holder of the mutex or, before it is published, its maker.
 */
static enum usrcache_verdict compare_marked(struct usrcache_watch *watch, const unsigned long *marks,
					    struct usrcache_comparison *what)
{
	unsigned long end = what->end, base = ALIGN_DOWN(watch->range.start, SZ_2M);
	unsigned long limit = usrcache_block_number(watch, end - 1) + 1;
	enum usrcache_verdict verdict = USRCACHE_SAME;

	while (what->start < end && verdict == USRCACHE_SAME) {
		unsigned long block = find_next_bit(marks, limit, usrcache_block_number(watch, what->start));

		if (block >= limit)
			break;
		what->start = max(what->start, base + block * SZ_2M);
		what->end = min(end, base + (block + 1) * SZ_2M);
		verdict = usrcache_pages_compare(&watch->pages, watch->ctx->mm, what);
	}
	return verdict;
}

/* For a watch that has just stopped being a suspect. */
static void clear_marks(struct usrcache_watch *watch)
{
	unsigned long first = usrcache_block_number(watch, watch->suspect_start);

	if (watch->suspect_blocks && watch->suspect_start < watch->suspect_end)
		bitmap_clear(watch->suspect_blocks, first,
			     usrcache_block_number(watch, watch->suspect_end - 1) - first + 1);
}

/*
 * Compares the suspect range, for the invalidations up to number *@seq. The worker gives up
 * whenever the mmap lock is taken, so it first finishes a comparison that was cut short,
 * and lowers *@seq to that one's. Called with the space's lock, which it drops meanwhile.
 */
static enum usrcache_verdict compare_pages(struct usrcache_watch *watch, enum usrcache_wait wait,
					   u64 *seq)
	__must_hold(&watch->ctx->space->lock)
{
	struct usrcache_context *ctx = watch->ctx;
	struct usrcache_comparison what = {
		.start = watch->suspect_start,
		.end = watch->suspect_end,
		.wait = wait,
		.remapped = watch->unmapped_seq > atomic64_read(&watch->verified_seq),
	};
	const unsigned long *marks = watch->suspect_blocks;
	enum usrcache_verdict verdict;

	if (watch->resume_seq && wait != USRCACHE_WAIT_KILLABLE) {
		what.start = watch->resume_addr;
		*seq = watch->resume_seq;
	}
	spin_unlock(&ctx->space->lock);
	verdict = marks ? compare_marked(watch, marks, &what) :
			  usrcache_pages_compare(&watch->pages, ctx->mm, &what);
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
	if (!usrcache_watch_is_suspect(watch)) {
		list_del_init(&watch->queue);
		clear_marks(watch);
	}
	return seq >= wanted;
}

/**
 * usrcache_compare_unpublished() - Decide about a new watch, if it is a suspect already
 * @watch: The watch, which the current task is making.
 *
 * The faults that pin a range can themselves be invalidations, as when they replace the zero page.
 * For a large range the comparison is long. In read() it would hold the context's mutex, and so
 * keep all of the process's other threads waiting.
 */
void usrcache_compare_unpublished(struct usrcache_watch *watch)
{
	struct usrcache_space *space = watch->ctx->space;

	spin_lock(&space->lock);
	if (usrcache_watch_is_suspect(watch))
		compare_watch(watch, USRCACHE_WAIT_KILLABLE);
	spin_unlock(&space->lock);
}

/* The worker takes page faults only when peers depend on the answer. */
static enum usrcache_wait wait_for(const struct usrcache_watch *watch, bool is_owner)
{
	if (is_owner)
		return USRCACHE_WAIT_KILLABLE;
	return usrcache_watch_has_peers(watch) ? USRCACHE_WAIT_BOUNDED : USRCACHE_WAIT_NEVER;
}

/**
 * usrcache_compare_suspects() - Decide about an open's suspects
 * @ctx: The open, whose mutex is held. Its mm must have a user.
 * @is_owner: The caller is one of the owner's tasks, and may wait for anything.
 *
 * Return: False if trying again later could decide more.
 */
bool usrcache_compare_suspects(struct usrcache_context *ctx, bool is_owner)
{
	bool done = true;
	LIST_HEAD(batch);

	lockdep_assert_held(&ctx->mutex);

	spin_lock(&ctx->space->lock);
	list_splice_init(&ctx->suspects, &batch);
	while (!list_empty(&batch) && !fatal_signal_pending(current)) {
		struct usrcache_watch *watch = list_first_entry(&batch, struct usrcache_watch, queue);

		list_move_tail(&watch->queue, &ctx->suspects);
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
