// SPDX-License-Identifier: GPL-2.0-only
/*
 * From an MMU notifier event to a death that the owner reads.
 *
 * An unmap kills a watch. Most other events cannot be told apart: the kernel
 * says MMU_NOTIFY_CLEAR both for MADV_DONTNEED and for a huge page split. They
 * make the watch a suspect, and to "settle" is to compare each suspect's pins
 * with the page tables once the event is over, and to unpin the dead.
 *
 *   alive <-> ctx->suspects -> ctx->dying -> ctx->dead -> read()
 *
 * read() settles the suspects that it finds on entry, and no later ones. An
 * event during a comparison queues the watch anew and advances the counter, so
 * the owner will come back for it. Nothing is retried, so a storm of harmless
 * events can neither starve the reader nor cost a watch its life.
 */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "events.h"
#include "grant.h"
#include "trace.h"

/* Long enough for a busy owner to get there first, and spare us the wake-up. */
#define WORK_DELAY msecs_to_jiffies(10)

static void schedule_settle(struct usrcache_context *ctx)
{
	queue_delayed_work(usrcache_wq, &ctx->work, WORK_DELAY);
}

/* For a peer that waits to hear about a suspect. */
void usrcache_settle_now(struct usrcache_context *ctx)
{
	mod_delayed_work(usrcache_wq, &ctx->work, 0);
}

static void enqueue(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	lockdep_assert_held(&ctx->lock);

	if (!watch->published)
		return;
	if (watch->state == USRCACHE_WATCH_DEAD)
		list_move_tail(&watch->queue, &ctx->dying);
	else if (list_empty(&watch->queue))
		list_add_tail(&watch->queue, &ctx->suspects);
	wake_up_interruptible_poll(&ctx->readers, EPOLLIN | EPOLLRDNORM);
}

static void mark_dead(struct usrcache_watch *watch, enum usrcache_cause cause)
{
	WRITE_ONCE(watch->state, USRCACHE_WATCH_DEAD);
	watch->cause = cause;
	enqueue(watch);
}

static void mark_suspect(struct usrcache_watch *watch, unsigned long start, unsigned long end)
{
	if (watch->state == USRCACHE_WATCH_SUSPECT) {
		start = min(start, watch->suspect_start);
		end = max(end, watch->suspect_end);
	}
	watch->suspect_start = max(start & PAGE_MASK, watch->pages.start);
	watch->suspect_end = PAGE_ALIGN(min(end, usrcache_pages_end(&watch->pages)));
	WRITE_ONCE(watch->state, USRCACHE_WATCH_SUSPECT);
	enqueue(watch);
}

/* Follows the queueing: whoever sees the new count takes the lock, and finds the watch. */
static void announce(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	lockdep_assert_held(&ctx->lock);

	if (!watch->published)
		return;
	WRITE_ONCE(ctx->page->changes, ctx->page->changes + 1);
	schedule_settle(ctx);
}

static bool is_harmless(const struct usrcache_watch *watch, enum mmu_notifier_event event)
{
	/* mprotect() can unshare a hugetlb page table, and so unmap its pages. */
	if (event == MMU_NOTIFY_PROTECTION_VMA)
		return !READ_ONCE(watch->pages.shared_hugetlb);
	return event == MMU_NOTIFY_PROTECTION_PAGE || event == MMU_NOTIFY_SOFT_DIRTY;
}

/*
 * Linux 6.1 says MMU_NOTIFY_UNMAP whenever it zaps hugetlb, and widens the range
 * if page tables are shared. A shared page survives that, so it must be compared.
 */
static bool is_fatal(const struct usrcache_watch *watch, enum mmu_notifier_event event)
{
	if (event == MMU_NOTIFY_UNMAP)
		return !READ_ONCE(watch->pages.shared_hugetlb);
	return event == MMU_NOTIFY_RELEASE;
}

/* Runs before the page tables change, in any task, and perhaps unable to sleep. */
static bool watch_invalidate(struct mmu_interval_notifier *notifier,
			     const struct mmu_notifier_range *range, unsigned long seq)
{
	struct usrcache_watch *watch = container_of(notifier, struct usrcache_watch, notifier);
	struct usrcache_context *ctx = watch->ctx;

	spin_lock(&ctx->lock);
	mmu_interval_set_seq(notifier, seq);
	if (watch->state != USRCACHE_WATCH_DEAD && !is_harmless(watch, range->event)) {
		trace_usrcache_event(watch, range);
		WRITE_ONCE(watch->suspicions, watch->suspicions + 1);
		if (is_fatal(watch, range->event))
			mark_dead(watch, USRCACHE_CAUSE_UNMAPPED);
		else
			mark_suspect(watch, range->start, range->end);
		announce(watch);
	} else if (range->event == MMU_NOTIFY_RELEASE) {
		schedule_settle(ctx);
	}
	spin_unlock(&ctx->lock);
	return true;
}

const struct mmu_interval_notifier_ops usrcache_notifier_ops = {
	.invalidate = watch_invalidate,
};

/* Delivers whatever happened to the watch while it was being made. */
void usrcache_events_publish(struct usrcache_watch *watch)
{
	spin_lock(&watch->ctx->lock);
	watch->published = true;
	if (watch->state != USRCACHE_WATCH_ALIVE) {
		enqueue(watch);
		announce(watch);
	}
	spin_unlock(&watch->ctx->lock);
}

void usrcache_events_withdraw(struct usrcache_watch *watch)
{
	spin_lock(&watch->ctx->lock);
	watch->published = false;
	list_del_init(&watch->queue);
	spin_unlock(&watch->ctx->lock);
}

/* Called with ctx->lock, which it drops meanwhile. */
static enum usrcache_verdict compare(struct usrcache_watch *watch, bool is_owner)
{
	unsigned long start = watch->suspect_start, end = watch->suspect_end;
	enum usrcache_asker asker = is_owner ? USRCACHE_FOR_OWNER :
		list_empty(&watch->grants) ? USRCACHE_FOR_NOBODY : USRCACHE_FOR_PEERS;
	unsigned long suspicions = watch->suspicions;
	struct usrcache_context *ctx = watch->ctx;
	enum usrcache_verdict verdict;

	WRITE_ONCE(watch->state, USRCACHE_WATCH_COMPARING);
	list_del_init(&watch->queue);
	spin_unlock(&ctx->lock);

	/* Wait for those events to end, or we would say "same" just before the pages go. */
	mmu_interval_read_begin(&watch->notifier);
	verdict = usrcache_pages_compare(&watch->pages, ctx->mm, start, end, asker);
	trace_usrcache_compare(watch, verdict);
	if (verdict == USRCACHE_SAME) {
		WRITE_ONCE(watch->cleared, suspicions);
		usrcache_grants_wake(watch);
	}

	spin_lock(&ctx->lock);
	if (watch->state == USRCACHE_WATCH_DEAD)
		return USRCACHE_DIFFERENT;
	if (verdict == USRCACHE_DIFFERENT)
		mark_dead(watch, USRCACHE_CAUSE_REPLACED);
	else if (verdict != USRCACHE_SAME)
		mark_suspect(watch, start, end);
	else if (watch->state == USRCACHE_WATCH_COMPARING)
		WRITE_ONCE(watch->state, USRCACHE_WATCH_ALIVE);
	return verdict;
}

/* Returns false if it is worth trying again later. The mm must have a user. */
static bool compare_suspects(struct usrcache_context *ctx, bool is_owner)
{
	bool done = true;
	LIST_HEAD(batch);

	lockdep_assert_held(&ctx->mutex);

	spin_lock(&ctx->lock);
	list_splice_init(&ctx->suspects, &batch);
	while (done && !list_empty(&batch))
		done = compare(list_first_entry(&batch, struct usrcache_watch, queue),
			       is_owner) != USRCACHE_BUSY && !fatal_signal_pending(current);
	list_splice(&batch, &ctx->suspects);
	spin_unlock(&ctx->lock);
	return done;
}

/* Only the holder of the mutex takes a dead watch off its list. */
static struct usrcache_watch *first_of(struct usrcache_context *ctx, struct list_head *list)
{
	struct usrcache_watch *watch;

	lockdep_assert_held(&ctx->mutex);

	spin_lock(&ctx->lock);
	watch = list_first_entry_or_null(list, struct usrcache_watch, queue);
	spin_unlock(&ctx->lock);
	return watch;
}

static void unpin_dying(struct usrcache_context *ctx)
{
	struct usrcache_watch *watch;

	while (!fatal_signal_pending(current) && (watch = first_of(ctx, &ctx->dying))) {
		trace_usrcache_death(watch);
		usrcache_grants_end(watch);
		usrcache_watch_unpin(watch);
		usrcache_count(ctx, USRCACHE_INVALIDATIONS, 1);

		spin_lock(&ctx->lock);
		list_move_tail(&watch->queue, &ctx->dead);
		spin_unlock(&ctx->lock);
		cond_resched();
	}
}

/*
 * Workers are shared by all users, so this waits for nothing that the owner
 * can make last for ever. A suspect that needs a page fault is left for read(),
 * unless peers depend on the answer.
 */
void usrcache_settle_work(struct work_struct *work)
{
	struct usrcache_context *ctx = container_of(work, struct usrcache_context, work.work);

	if (!mutex_trylock(&ctx->mutex)) {
		schedule_settle(ctx);
		return;
	}
	if (mmget_not_zero(ctx->mm)) {
		if (!compare_suspects(ctx, false))
			schedule_settle(ctx);
		mmput_async(ctx->mm);
		unpin_dying(ctx);
	} else {
		/* Nobody can read any more, whoever may still hold the descriptor. */
		usrcache_watch_destroy_all(ctx);
	}
	mutex_unlock(&ctx->mutex);
}

static ssize_t report_dead(struct usrcache_context *ctx, char __user *buf, size_t count)
{
	struct usrcache_death death = {};
	struct usrcache_watch *watch;
	ssize_t done = 0;

	while (count - done >= sizeof(death) && (watch = first_of(ctx, &ctx->dead))) {
		death.id = watch->id;
		death.cookie = watch->cookie;
		death.cause = watch->cause;
		if (fatal_signal_pending(current))
			return done ?: -EINTR;
		if (copy_to_user(buf + done, &death, sizeof(death)))
			return done ?: -EFAULT;
		usrcache_watch_destroy(watch);
		done += sizeof(death);
		cond_resched();
	}
	return done;
}

static bool has_events(struct usrcache_context *ctx)
{
	bool ret;

	spin_lock(&ctx->lock);
	ret = !list_empty(&ctx->suspects) || !list_empty(&ctx->dying) || !list_empty(&ctx->dead);
	spin_unlock(&ctx->lock);
	return ret;
}

ssize_t usrcache_read(struct file *file, char __user *buf, size_t count, loff_t *pos)
{
	struct usrcache_context *ctx = file->private_data;
	ssize_t ret;

	if (!usrcache_is_owner(ctx))
		return -EPERM;
	if (count < sizeof(struct usrcache_death))
		return -EINVAL;

	for (;;) {
		if (mutex_lock_killable(&ctx->mutex))
			return -EINTR;
		compare_suspects(ctx, true);
		unpin_dying(ctx);
		ret = fatal_signal_pending(current) ? -EINTR : report_dead(ctx, buf, count);
		mutex_unlock(&ctx->mutex);
		if (ret)
			return ret;

		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(ctx->readers, has_events(ctx)))
			return -ERESTARTSYS;
	}
}

__poll_t usrcache_poll(struct file *file, poll_table *wait)
{
	struct usrcache_context *ctx = file->private_data;

	poll_wait(file, &ctx->readers, wait);
	return has_events(ctx) ? EPOLLIN | EPOLLRDNORM : 0;
}
