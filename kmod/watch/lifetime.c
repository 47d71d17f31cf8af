// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making and destroying watches.
 *
 * A watch is charged before anything is allocated in proportion to it, is in the
 * notifier's tree before it pins, and is published last. Teardown cannot fail and
 * needs no memory.
 *
 * A watch's struct is in its open's table for as long as it is allocated, and the low
 * half of its id is its index there. A full cache ends one watch for each that it makes,
 * so the open keeps one struct spare, which saves both the allocation and the index.
 */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "core/charge.h"
#include "watch/borrower.h"
#include "watch/lifetime.h"
#include "watch/trace.h"

static struct kmem_cache *watch_cache;

/**
 * usrcache_watch_init() - Make the slab cache of watches
 *
 * Return: 0 or -ENOMEM.
 */
int __init usrcache_watch_init(void)
{
	watch_cache = KMEM_CACHE(usrcache_watch, SLAB_ACCOUNT);
	return watch_cache ? 0 : -ENOMEM;
}

/**
 * usrcache_watch_exit() - Undo usrcache_watch_init()
 */
void usrcache_watch_exit(void)
{
	kmem_cache_destroy(watch_cache);
}

/* Returns a struct that is zero but for its index, or NULL. */
static struct usrcache_watch *watch_alloc(struct usrcache_context *ctx)
{
	struct usrcache_watch *watch = xchg(&ctx->spare_watch, NULL);
	u32 index;

	if (watch) {
		index = lower_32_bits(watch->id);
		memset(watch, 0, sizeof(*watch));
	} else {
		watch = kmem_cache_zalloc(watch_cache, GFP_KERNEL);
		if (!watch)
			return NULL;
		if (xa_alloc(&ctx->watches, &index, watch, xa_limit_32b, GFP_KERNEL_ACCOUNT)) {
			kmem_cache_free(watch_cache, watch);
			return NULL;
		}
	}
	watch->id = index;
	return watch;
}

/* Makes @watch the open's spare, and frees the one that was. Either may be NULL. */
static void replace_spare(struct usrcache_context *ctx, struct usrcache_watch *watch)
{
	watch = xchg(&ctx->spare_watch, watch);
	if (!watch)
		return;
	xa_erase(&ctx->watches, lower_32_bits(watch->id));
	kmem_cache_free(watch_cache, watch);
}

/* Unpins and uncharges the pages, unless that was done. Its borrowers must have ended. */
static void watch_unpin(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	if (!watch->pages.pinned)
		return;
	usrcache_pages_unpin(&watch->pages);
	usrcache_uncharge_pages(ctx->space, watch->pages.nr);
	usrcache_count(&ctx->counts, USRCACHE_PINNED_BYTES, -((s64)watch->pages.nr << PAGE_SHIFT));
}

/* Frees a watch that is not published. */
static void watch_free(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	watch_unpin(watch);
	usrcache_uncharge_watch(ctx->space, &watch->range);
	usrcache_count(&ctx->counts, USRCACHE_WATCHES, -1);
	replace_spare(ctx, watch);
}

static struct usrcache_watch *watch_create(struct usrcache_context *ctx,
					   const struct usrcache_ioc_watch *arg)
{
	struct usrcache_watch *watch;
	int err;

	watch = watch_alloc(ctx);
	if (!watch)
		return ERR_PTR(-ENOMEM);
	/*
	 * Indexes are reused. A serial number in the id's upper half stops a stale id from
	 * naming a newer watch, in this open or in another of the address space.
	 */
	watch->id |= (u64)(u32)atomic_inc_return(&ctx->space->serial) << 32;
	watch->ctx = ctx;
	watch->cookie = arg->cookie;
	watch->pages.start = arg->addr;
	watch->pages.nr = arg->len >> PAGE_SHIFT;
	watch->pages.write = arg->flags & USRCACHE_WATCH_WRITE;
	watch->range.start = arg->addr;
	watch->range.last = arg->addr + arg->len - 1;
	INIT_LIST_HEAD(&watch->borrowers);
	INIT_LIST_HEAD(&watch->queue);

	err = usrcache_charge_watch(ctx->space, &watch->range);
	if (err)
		goto err_free;
	/*
	 * An invalidation that began before the watch was in the tree could take pages away
	 * unreported, so let those end. Any later one, our own faults included, marks it.
	 */
	spin_lock(&ctx->space->lock);
	err = usrcache_space_wait(ctx->space, &watch->range, ctx->space->seq);
	spin_unlock(&ctx->space->lock);
	if (!err)
		err = usrcache_pages_pin(&watch->pages);
	if (err)
		goto err_uncharge;

	usrcache_count(&ctx->counts, USRCACHE_WATCHES, 1);
	usrcache_count(&ctx->counts, USRCACHE_PINNED_BYTES, arg->len);
	return watch;

err_uncharge:
	usrcache_uncharge_pages(ctx->space, watch->pages.nr);
	usrcache_uncharge_watch(ctx->space, &watch->range);
err_free:
	replace_spare(ctx, watch);
	return ERR_PTR(err);
}

static int check_range(u64 addr, u64 len)
{
	if (!len || !PAGE_ALIGNED(addr | len) || addr + len < addr)
		return -EINVAL;
	/* This also refuses tagged addresses, which no notifier would name. */
	if (addr + len > TASK_SIZE_MAX)
		return -EFAULT;
	/* kvmalloc() would warn about an array of more pages than this. */
	return len >> PAGE_SHIFT > INT_MAX / sizeof(struct page *) ? -EFBIG : 0;
}

/* Writes the two outputs. That is cheaper than copying the whole struct back. */
static int describe(const struct usrcache_call *call, const struct usrcache_watch *watch)
{
	struct usrcache_ioc_watch __user *user = call->user;
	const struct usrcache_ioc_watch *arg = call->arg;

	if (arg->flags & USRCACHE_WATCH_SHARED && watch->pages.private &&
	    put_user(arg->flags & ~USRCACHE_WATCH_SHARED, &user->flags))
		return -EFAULT;
	return put_user(watch->id, &user->out_id);
}

/**
 * usrcache_ioctl_watch() - Carry out USRCACHE_IOC_WATCH
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_watch(const struct usrcache_call *call)
{
	const struct usrcache_ioc_watch *arg = call->arg;
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_watch *watch;
	int err;

	if (arg->flags & ~(USRCACHE_WATCH_WRITE | USRCACHE_WATCH_SHARED))
		return -EINVAL;
	err = check_range(arg->addr, arg->len);
	if (err)
		return err;

	watch = watch_create(ctx, arg);
	if (IS_ERR(watch))
		return PTR_ERR(watch);
	err = describe(call, watch) ?: mutex_lock_killable(&ctx->mutex);
	if (err) {
		watch_free(watch);
		return err;
	}
	usrcache_watch_publish(watch);
	mutex_unlock(&ctx->mutex);
	return 0;
}

/**
 * usrcache_ioctl_unwatch() - Carry out USRCACHE_IOC_UNWATCH
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_unwatch(const struct usrcache_call *call)
{
	const struct usrcache_ioc_unwatch *arg = call->arg;
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_watch *watch;

	if (arg->flags)
		return -EINVAL;
	if (mutex_lock_killable(&ctx->mutex))
		return -EINTR;
	watch = usrcache_watch_find(ctx, arg->id);
	if (!watch) {
		mutex_unlock(&ctx->mutex);
		return -ENOENT;
	}
	usrcache_borrowers_end(watch);
	usrcache_watch_unpublish(watch);
	mutex_unlock(&ctx->mutex);

	watch_free(watch);
	return 0;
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
		watch_unpin(watch);
		usrcache_count(&ctx->counts, USRCACHE_INVALIDATIONS, 1);

		spin_lock(&ctx->space->lock);
		list_move_tail(&watch->queue, &ctx->dead);
		spin_unlock(&ctx->space->lock);
		cond_resched();
	}
}

/**
 * usrcache_watch_destroy() - Free a watch, with its borrowers and pins
 * @watch: The watch, dead or alive. Its context's mutex is held.
 */
void usrcache_watch_destroy(struct usrcache_watch *watch)
{
	usrcache_borrowers_end(watch);
	usrcache_watch_unpublish(watch);
	watch_free(watch);
}

/**
 * usrcache_watch_destroy_all() - Free every watch of an open
 * @ctx: The open, whose mutex is held. It is closed or its owner has gone, so no ioctl
 *       is making or ending a watch.
 */
void usrcache_watch_destroy_all(struct usrcache_context *ctx)
{
	struct usrcache_watch *watch;
	unsigned long index;

	xa_for_each(&ctx->watches, index, watch) {
		if (watch->published)
			usrcache_watch_destroy(watch);
		cond_resched();
	}
	replace_spare(ctx, NULL);
}
