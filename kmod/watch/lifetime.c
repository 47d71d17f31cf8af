// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making watches, and destroying them.
 *
 * A watch is charged before anything is allocated in proportion to it, is in the
 * notifier's tree before it pins, and is published last. Teardown cannot fail and
 * needs no memory.
 *
 * A watch's struct is in its open's table for as long as it is allocated, and the low
 * half of its id is its index there. A full cache ends one watch for each that it makes,
 * so the open keeps one struct spare, which saves both the allocation and the index.
 */
#include <linux/bitmap.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "core/charge.h"
#include "watch/borrower.h"
#include "watch/compare.h"
#include "watch/lifetime.h"
#include "watch/unpin.h"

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

static void leave_tree(struct usrcache_watch *watch)
{
	usrcache_uncharge_watch(watch->ctx->space, &watch->range);
	/* The notifier marks blocks for as long as the watch is in the tree. */
	if (usrcache_pages_are_large(&watch->pages))
		kvfree(watch->suspect_blocks);
}

/* Frees a watch that is not published. */
static void watch_free(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	usrcache_watch_unpin(watch);
	leave_tree(watch);
	usrcache_count(&ctx->counts, USRCACHE_WATCHES, -1);
	replace_spare(ctx, watch);
}

/*
 * A watch is unpinned only after it has died or been unpublished, both of which need the space's
 * lock. If it is not even a suspect, its pins are of the pages that are mapped now.
 */
static bool can_share_pins(const struct usrcache_watch *other, const struct usrcache_watch *watch)
{
	if (!other->published || usrcache_watch_is_dead(other) || usrcache_watch_is_suspect(other))
		return false;
	/* A new pin might take pages back from a child, or find that a file's mapping has changed. */
	if (other->pages.forked || (other->pages.shared && other->reprotected))
		return false;
	return other->range.start == watch->range.start && other->range.last == watch->range.last &&
	       other->pages.write == watch->pages.write;
}

/* A pool is often registered with several adapters. Its later watches use the first one's pins. */
static bool share_pins(struct usrcache_space *space, struct usrcache_watch *watch)
{
	unsigned long start = watch->range.start;
	struct interval_tree_node *node;

	lockdep_assert_held(&space->lock);

	for (node = interval_tree_iter_first(&space->ranges, start, start); node;
	     node = interval_tree_iter_next(node, start, start)) {
		struct usrcache_watch *other = container_of(node, struct usrcache_watch, range);

		if (can_share_pins(other, watch)) {
			usrcache_pages_share(&watch->pages, &other->pages);
			return true;
		}
	}
	return false;
}

/* Gives a large watch its suspect_blocks, and its pins. */
static int set_up_large(struct usrcache_watch *watch)
{
	unsigned long blocks = usrcache_block_number(watch, watch->range.last) + 1, *marks;
	struct usrcache_space *space = watch->ctx->space;
	bool shares;
	int err;

	marks = kvcalloc(BITS_TO_LONGS(blocks), sizeof(*marks), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!marks)
		return -ENOMEM;

	spin_lock(&space->lock);
	watch->suspect_blocks = marks;
	/* A watch that was killed outright is a suspect too, with an empty range. */
	if (usrcache_watch_is_suspect(watch) && watch->suspect_start < watch->suspect_end)
		usrcache_watch_mark_blocks(watch, watch->suspect_start, watch->suspect_end);
	shares = share_pins(space, watch);
	spin_unlock(&space->lock);
	if (!shares)
		return usrcache_pages_pin(&watch->pages);

	err = usrcache_check_protection(watch->range.start, watch->range.last + 1, watch->pages.write);
	if (err)
		usrcache_pages_unpin(&watch->pages);
	return err == -ESTALE ? -EFAULT : err;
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
	watch->kept = arg->flags & USRCACHE_WATCH_KEEP;
	watch->pages.start = arg->addr;
	watch->pages.nr = arg->len >> PAGE_SHIFT;
	watch->pages.write = arg->flags & USRCACHE_WATCH_WRITE;
	watch->range.start = arg->addr;
	watch->range.last = arg->addr + arg->len - 1;
	INIT_LIST_HEAD(&watch->borrowers);
	INIT_LIST_HEAD(&watch->queue);

	err = usrcache_charge_watch(ctx->space, &watch->range);
	if (unlikely(err == -EDQUOT)) {
		/* The pins of the dead must not keep a new watch out. */
		usrcache_unpin_queued(ctx->space);
		err = usrcache_charge_watch(ctx->space, &watch->range);
	}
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
		err = usrcache_pages_are_large(&watch->pages) ? set_up_large(watch) :
								usrcache_pages_pin(&watch->pages);
	if (err)
		goto err_uncharge;

	usrcache_count(&ctx->counts, USRCACHE_WATCHES, 1);
	usrcache_count(&ctx->counts, USRCACHE_PINNED_BYTES, arg->len);
	return watch;

err_uncharge:
	usrcache_uncharge_pages(ctx->space, watch->pages.nr);
	leave_tree(watch);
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
	/* kvmalloc() would warn about an array of many more blocks than this. */
	return len / SZ_2M > INT_MAX / 16 ? -EFBIG : 0;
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

	if (arg->flags & ~(USRCACHE_WATCH_WRITE | USRCACHE_WATCH_SHARED | USRCACHE_WATCH_KEEP))
		return -EINVAL;
	if (arg->open_id && arg->open_id != ctx->id)
		return -EBADF;
	err = check_range(arg->addr, arg->len);
	if (err)
		return err;

	watch = watch_create(ctx, arg);
	if (IS_ERR(watch))
		return PTR_ERR(watch);
	if (usrcache_pages_are_large(&watch->pages))
		usrcache_compare_unpublished(watch);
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
