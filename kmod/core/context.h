/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_CONTEXT_H
#define USRCACHE_CONTEXT_H

#include <linux/mutex.h>
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <linux/usrcache.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "core/space.h"
#include "core/stats.h"

struct usrcache_watch;

/**
 * struct usrcache_context - One open of the device, which owns its watches, grants and shares
 * @space: The address space that opened it, which is called its owner.
 * @mm: The same, held by @space.
 * @owner: The process that opened it, for fdinfo and tracing alone.
 * @counts: What fdinfo shows.
 * @work: Compares and unpins for an owner that does not read, and for peers.
 * @free_work: Frees the context after a last close by some other process.
 * @readers: Who waits in read() or poll().
 * @id: Unlike @number, it is never used again, and never zero.
 * @number: What tokens find it by, under RCU.
 * @rcu: Delays its freeing for them.
 * @mutex: Held to publish, compare, unpin or unlink a watch, a grant or a share.
 * @watches: Its watches, published or not, by the low half of their id.
 * @spare_watch: NULL, or an unused struct that is still in that table. It is exchanged atomically.
 * @grants: Its grants. Peers read it under RCU.
 * @gates: Its page of gates, or NULL until that is needed. @mutex guards the pointer.
 *         The owner can write to the page at any time, so nothing in it is trusted.
 * @gates_index: Its place in the table of all opens that have gates.
 * @shares: Its shares.
 * @page: What mmap() shows. Its count of changes is written under the space's lock.
 * @suspects: Watches that must be compared. The space's lock guards the three lists.
 * @dying: Watches that are dead, and still pinned.
 * @dead: Watches that are unpinned or queued for that, and wait for read().
 *
 * Locks nest in this order: @mutex, the mmap lock, whatever the notifier's caller
 * holds, the space's lock. @mutex is held while waiting for the address space, so only
 * the owner's own tasks wait for it. The worker merely tries to take it.
 */
struct usrcache_context {
	struct usrcache_space *space;
	struct mm_struct *mm;
	struct pid *owner;
	struct usrcache_counts counts;
	struct delayed_work work;
	struct work_struct free_work;
	wait_queue_head_t readers;
	u64 id;
	u32 number;
	struct rcu_head rcu;

	struct mutex mutex;	/* see above */
	struct xarray watches;
	struct usrcache_watch *spare_watch;
	struct xarray grants;
	struct usrcache_gate *gates;
	u32 gates_index;
	struct list_head shares;

	struct usrcache_page *page;
	struct list_head suspects;
	struct list_head dying;
	struct list_head dead;
};

/**
 * struct usrcache_call - An ioctl in progress
 * @ctx: The open through which it came.
 * @arg: The kernel's copy of its struct.
 * @user: The caller's copy.
 * @size: How many bytes the two have in common.
 */
struct usrcache_call {
	struct usrcache_context *ctx;
	void *arg;
	void __user *user;
	u32 size;
};

extern struct workqueue_struct *usrcache_wq;

static inline bool usrcache_is_owner(const struct usrcache_context *ctx)
{
	return current->mm == ctx->mm;
}

/* Copies an ioctl's struct back to the caller. */
static inline int usrcache_respond(const struct usrcache_call *call)
{
	return copy_to_user(call->user, call->arg, call->size) ? -EFAULT : 0;
}

int usrcache_context_init(void);
void usrcache_context_exit(void);

int usrcache_context_add(struct usrcache_context *ctx);
void usrcache_context_remove(struct usrcache_context *ctx);
struct usrcache_context *usrcache_context_find(u32 number);

void usrcache_run_worker_later(struct usrcache_context *ctx);
void usrcache_run_worker_now(struct usrcache_context *ctx);

#endif
