// SPDX-License-Identifier: GPL-2.0-only
/* read() and poll(), by which the owner learns of dead watches. */
#include <linux/sched/signal.h>

#include "watch/compare.h"
#include "watch/lifetime.h"
#include "watch/read.h"
#include "watch/unpin.h"

/* Ends a watch whose death has been reported, or leaves that to its owner. */
static void dismiss(struct usrcache_watch *watch)
{
	struct usrcache_space *space = watch->ctx->space;

	if (!watch->kept) {
		usrcache_watch_destroy(watch);
		return;
	}
	spin_lock(&space->lock);
	list_del_init(&watch->queue);
	spin_unlock(&space->lock);
}

/* Copies deaths to user space. Returns bytes, or an error. */
static ssize_t report_dead(struct usrcache_context *ctx, char __user *buf, size_t count)
{
	struct usrcache_death death = {};
	struct usrcache_watch *watch;
	ssize_t done = 0;

	while (count - done >= sizeof(death) && (watch = usrcache_watch_first(ctx, &ctx->dead))) {
		death.id = watch->id;
		death.cookie = watch->cookie;
		death.cause = watch->cause;
		if (fatal_signal_pending(current))
			return done ?: -EINTR;
		if (copy_to_user(buf + done, &death, sizeof(death)))
			return done ?: -EFAULT;
		dismiss(watch);
		done += sizeof(death);
		cond_resched();
	}
	return done;
}

static bool has_events(struct usrcache_context *ctx)
{
	bool ret;

	spin_lock(&ctx->space->lock);
	ret = !list_empty(&ctx->suspects) || !list_empty(&ctx->dying) || !list_empty(&ctx->dead);
	spin_unlock(&ctx->space->lock);
	return ret;
}

/**
 * usrcache_read() - Decide about the suspects, and report the dead
 * @file: The open.
 * @buf: Receives a &struct usrcache_death for each.
 * @count: Its size.
 * @pos: Not used.
 *
 * Return: How many bytes it wrote, or an error.
 */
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
		usrcache_compare_suspects(ctx, true);
		usrcache_unpin_dying(ctx);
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

/**
 * usrcache_poll() - Tell whether read() has anything to report or to decide about
 * @file: The open.
 * @wait: The caller's table.
 *
 * Return: The events that are ready.
 */
__poll_t usrcache_poll(struct file *file, poll_table *wait)
{
	struct usrcache_context *ctx = file->private_data;

	poll_wait(file, &ctx->readers, wait);
	return has_events(ctx) ? EPOLLIN | EPOLLRDNORM : 0;
}
