/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_GRANT_H
#define USRCACHE_GRANT_H

#include <linux/refcount.h>
#include <linux/uidgid.h>

#include "watch.h"

struct usrcache_windows;

/*
 * Bytes of a watch that peers may use. A reference keeps only this struct; the
 * watch and its pages last while the lock is held and the watch is not NULL.
 */
struct usrcache_grant {
	/* Constant. */
	struct usrcache_grant_token token;
	unsigned long offset;		/* from the start of the watch */
	unsigned long len;
	u32 rights;
	kuid_t uid;
	struct usrcache_windows *windows;	/* with USRCACHE_GRANT_MAP */

	refcount_t ref;
	struct rcu_head rcu;
	struct list_head node;		/* the owner's ctx->mutex */
	wait_queue_head_t verdicts;

	/* It spins, so that no peer can sleep, stop or be preempted in the owner's way. */
	rwlock_t lock;
	struct usrcache_watch *watch;	/* lock; NULL once the grant has ended */
};

/* The grant's watch, or NULL if peers may no longer use it. */
static inline struct usrcache_watch *usrcache_grant_watch(const struct usrcache_grant *grant)
{
	struct usrcache_watch *watch = grant->watch;

	lockdep_assert_held(&grant->lock);

	return watch && READ_ONCE(watch->state) != USRCACHE_WATCH_DEAD ? watch : NULL;
}

static inline bool usrcache_watch_in_doubt(const struct usrcache_watch *watch)
{
	return READ_ONCE(watch->suspicions) != READ_ONCE(watch->cleared);
}

u32 usrcache_rights_offered(void);

/* The owner's side, under ctx->mutex. */
void usrcache_grants_end(struct usrcache_watch *watch);
void usrcache_grants_wake(struct usrcache_watch *watch);

/* The peer's side. */
struct usrcache_grant *usrcache_grant_get(const struct usrcache_grant_token *token, u32 right);
void usrcache_grant_put(struct usrcache_grant *grant);
int usrcache_grant_confirm(struct usrcache_grant *grant);

int usrcache_ioctl_grant(const struct usrcache_call *call);
int usrcache_ioctl_revoke(const struct usrcache_call *call);
int usrcache_ioctl_copy(const struct usrcache_call *call);

#endif
