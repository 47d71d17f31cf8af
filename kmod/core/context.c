// SPDX-License-Identifier: GPL-2.0-only
/* What all opens share: the table in which tokens find them, and the workqueue. */
#include "core/context.h"

/* Long enough for a busy owner to read first, which leaves the worker nothing to do. */
#define WORK_DELAY msecs_to_jiffies(10)

struct workqueue_struct *usrcache_wq;

static DEFINE_XARRAY_ALLOC(contexts);
static atomic64_t last_id;

/**
 * usrcache_context_init() - Make the workqueue
 *
 * Return: 0 or -ENOMEM.
 */
int __init usrcache_context_init(void)
{
	usrcache_wq = alloc_workqueue("usrcache", WQ_UNBOUND, WQ_MAX_ACTIVE);
	return usrcache_wq ? 0 : -ENOMEM;
}

/**
 * usrcache_context_exit() - Wait until every closed open has been freed
 */
void usrcache_context_exit(void)
{
	/* A context that waits to be freed may have a timer, which still needs the queue. */
	flush_workqueue(usrcache_wq);
	destroy_workqueue(usrcache_wq);
	/* A failed xa_alloc() can leave an empty node behind. */
	xa_destroy(&contexts);
}

/**
 * usrcache_context_add() - Give an open its id and its number
 * @ctx: The open. Peers may look in its table of grants from now on.
 *
 * Return: 0 or -ENOMEM.
 */
int usrcache_context_add(struct usrcache_context *ctx)
{
	ctx->id = atomic64_inc_return(&last_id);
	return xa_alloc(&contexts, &ctx->number, ctx, xa_limit_32b, GFP_KERNEL) ? -ENOMEM : 0;
}

/**
 * usrcache_context_remove() - Undo usrcache_context_add()
 * @ctx: The open, which may be freed after an RCU grace period.
 */
void usrcache_context_remove(struct usrcache_context *ctx)
{
	xa_erase(&contexts, ctx->number);
}

/**
 * usrcache_context_find() - Find an open by its number
 * @number: From a token, so it may be anything.
 *
 * Return: The open, which lasts until rcu_read_unlock(), or NULL.
 */
struct usrcache_context *usrcache_context_find(u32 number)
{
	return xa_load(&contexts, number);
}

/**
 * usrcache_run_worker_later() - Have the worker look at an open, unless it is due to
 * @ctx: The open.
 */
void usrcache_run_worker_later(struct usrcache_context *ctx)
{
	queue_delayed_work(usrcache_wq, &ctx->work, WORK_DELAY);
}

/**
 * usrcache_run_worker_now() - Have the worker look at an open at once
 * @ctx: The open.
 */
void usrcache_run_worker_now(struct usrcache_context *ctx)
{
	mod_delayed_work(usrcache_wq, &ctx->work, 0);
}
