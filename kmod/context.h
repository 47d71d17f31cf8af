/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_CONTEXT_H
#define USRCACHE_CONTEXT_H

#include <linux/fs.h>
#include <linux/mutex.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/usrcache.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "stats.h"

/*
 * One open of the device. It owns its watches and their grants.
 *
 * Lock order: mutex, the mmap lock, whatever a notifier's caller holds, lock.
 * The mutex is held while waiting for the address space, so only the owner's
 * own tasks wait for it; the worker merely tries.
 */
struct usrcache_context {
	struct mm_struct *mm;			/* mmgrab()ed */
	struct pid *owner;			/* for fdinfo alone */
	struct usrcache_account *account;
	struct usrcache_counts counts;
	struct delayed_work work;		/* settles watches for a quiet owner */
	struct work_struct free_work;
	wait_queue_head_t readers;
	u32 number;				/* by which tokens find it, under RCU */
	struct rcu_head rcu;

	struct mutex mutex;	/* to publish, compare, unpin or unlink a watch or grant */
	struct xarray watches;	/* by the low half of their id */
	atomic_t serial;	/* the high half */
	struct xarray grants;	/* read under RCU too */

	spinlock_t lock;			/* all that the notifier takes */
	struct usrcache_page *page;		/* lock */
	struct list_head suspects;		/* lock */
	struct list_head dying;			/* lock: dead, and still pinned */
	struct list_head dead;			/* lock: unpinned, waiting for read() */
};

/* An ioctl in progress: the kernel's copy of its struct, and the way back. */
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

int usrcache_respond(const struct usrcache_call *call);

struct usrcache_context *usrcache_context_find(u32 number);
void usrcache_context_exit(void);

int usrcache_open(struct inode *inode, struct file *file);
int usrcache_release(struct inode *inode, struct file *file);
int usrcache_mmap(struct file *file, struct vm_area_struct *vma);

#endif
