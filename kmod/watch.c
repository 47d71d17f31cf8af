// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making and destroying watches.
 *
 * A watch is charged before anything is allocated in proportion to it, listens
 * before it pins, and is published last. Teardown cannot fail and needs no memory.
 */
#include <linux/mm.h>
#include <linux/slab.h>

#include "account.h"
#include "events.h"
#include "grant.h"
#include "trace.h"
#include "watch.h"

static struct kmem_cache *watch_cache;

int __init usrcache_watch_init(void)
{
	watch_cache = KMEM_CACHE(usrcache_watch, SLAB_ACCOUNT);
	return watch_cache ? 0 : -ENOMEM;
}

void usrcache_watch_exit(void)
{
	kmem_cache_destroy(watch_cache);
}

struct usrcache_watch *usrcache_watch_find(struct usrcache_context *ctx, u64 id)
{
	struct usrcache_watch *watch = xa_load(&ctx->watches, lower_32_bits(id));

	lockdep_assert_held(&ctx->mutex);

	return watch && watch->id == id ? watch : NULL;
}

/* Its grants must have ended. */
void usrcache_watch_unpin(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	if (!watch->pages.pinned)
		return;
	usrcache_pages_unpin(&watch->pages);
	usrcache_account_uncharge_pages(ctx->account, watch->pages.nr);
	usrcache_count(ctx, USRCACHE_PINNED_BYTES, -((s64)watch->pages.nr << PAGE_SHIFT));
}

/* The watch must be out of everyone's reach but the notifier's. */
static void watch_free(struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	usrcache_watch_unpin(watch);
	mmu_interval_notifier_remove(&watch->notifier);
	usrcache_account_uncharge_watch(ctx->account, &watch->charged);
	usrcache_count(ctx, USRCACHE_WATCHES, -1);
	kmem_cache_free(watch_cache, watch);
}

static struct usrcache_watch *watch_create(struct usrcache_context *ctx,
					   const struct usrcache_ioc_watch *arg)
{
	struct usrcache_watch *watch;
	int err;

	watch = kmem_cache_zalloc(watch_cache, GFP_KERNEL);
	if (!watch)
		return ERR_PTR(-ENOMEM);
	watch->ctx = ctx;
	watch->cookie = arg->cookie;
	watch->pages.start = arg->addr;
	watch->pages.nr = arg->len >> PAGE_SHIFT;
	watch->pages.write = arg->flags & USRCACHE_WATCH_WRITE;
	watch->charged.start = arg->addr;
	watch->charged.last = arg->addr + arg->len - 1;
	INIT_LIST_HEAD(&watch->grants);
	INIT_LIST_HEAD(&watch->queue);

	err = usrcache_account_charge(ctx->account, &watch->charged);
	if (err)
		goto err_free;
	err = mmu_interval_notifier_insert(&watch->notifier, ctx->mm, arg->addr, arg->len,
					   &usrcache_notifier_ops);
	if (err) {
		/* An address space's first insert gives up at any signal. */
		err = err == -EINTR ? -ERESTARTNOINTR : err;
		goto err_uncharge;
	}
	/*
	 * Inserted during an invalidation, the notifier hears nothing until that
	 * ends. Whatever comes later, our own faults included, marks the watch.
	 */
	mmu_interval_read_begin(&watch->notifier);
	err = usrcache_pages_pin(&watch->pages);
	if (err)
		goto err_remove;

	usrcache_count(ctx, USRCACHE_WATCHES, 1);
	usrcache_count(ctx, USRCACHE_PINNED_BYTES, arg->len);
	return watch;

err_remove:
	mmu_interval_notifier_remove(&watch->notifier);
err_uncharge:
	usrcache_account_uncharge_pages(ctx->account, watch->pages.nr);
	usrcache_account_uncharge_watch(ctx->account, &watch->charged);
err_free:
	kmem_cache_free(watch_cache, watch);
	return ERR_PTR(err);
}

static int check_range(u64 addr, u64 len)
{
	if (!len || !PAGE_ALIGNED(addr | len) || addr + len < addr)
		return -EINVAL;
	/* This also refuses tagged addresses, which no notifier would name. */
	if (addr + len > TASK_SIZE_MAX)
		return -EFAULT;
	/* kvmalloc() would warn. */
	return len >> PAGE_SHIFT > INT_MAX / sizeof(struct page *) ? -EFBIG : 0;
}

int usrcache_ioctl_watch(const struct usrcache_call *call)
{
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_ioc_watch *arg = call->arg;
	struct usrcache_watch *watch;
	u32 index;
	int err;

	if (arg->flags & ~USRCACHE_WATCH_WRITE)
		return -EINVAL;
	err = check_range(arg->addr, arg->len);
	if (err)
		return err;

	watch = watch_create(ctx, arg);
	if (IS_ERR(watch))
		return PTR_ERR(watch);
	err = xa_alloc(&ctx->watches, &index, NULL, xa_limit_32b, GFP_KERNEL_ACCOUNT);
	if (err)
		goto err_free;
	/* Indexes are reused at once; the serial keeps a late unwatch off the heir. */
	watch->id = (u64)(u32)atomic_inc_return(&ctx->serial) << 32 | index;
	arg->out_id = watch->id;
	err = usrcache_respond(call) ?: mutex_lock_killable(&ctx->mutex);
	if (err)
		goto err_release;

	/* The slot is reserved, so this cannot fail. */
	xa_store(&ctx->watches, index, watch, GFP_NOWAIT);
	trace_usrcache_watch(watch);
	usrcache_events_publish(watch);
	mutex_unlock(&ctx->mutex);
	return 0;

err_release:
	xa_erase(&ctx->watches, index);
err_free:
	watch_free(watch);
	return err;
}

static void watch_unlink(struct usrcache_watch *watch)
{
	lockdep_assert_held(&watch->ctx->mutex);

	trace_usrcache_unwatch(watch);
	usrcache_grants_end(watch);
	xa_erase(&watch->ctx->watches, lower_32_bits(watch->id));
	usrcache_events_withdraw(watch);
}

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
	watch_unlink(watch);
	mutex_unlock(&ctx->mutex);

	watch_free(watch);
	return 0;
}

void usrcache_watch_destroy(struct usrcache_watch *watch)
{
	watch_unlink(watch);
	watch_free(watch);
}

void usrcache_watch_destroy_all(struct usrcache_context *ctx)
{
	struct usrcache_watch *watch;
	unsigned long index;

	xa_for_each(&ctx->watches, index, watch) {
		usrcache_watch_destroy(watch);
		cond_resched();
	}
}
