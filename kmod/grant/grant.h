/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_GRANT_H
#define USRCACHE_GRANT_H

#include <linux/refcount.h>
#include <linux/uidgid.h>

#include "grant/gate.h"
#include "grant/window_set.h"
#include "watch/borrower.h"

/**
 * struct usrcache_grant - Bytes of a watch that peers may use
 * @token: What a peer must show. It is constant, as are the next six fields.
 * @offset: Of the first byte, from the start of the watch.
 * @len: How many bytes.
 * @rights: A combination of &enum usrcache_grant_rights.
 * @uid: The owner's effective uid.
 * @windows: Peers' mappings of it, if it has %USRCACHE_GRANT_MAP.
 * @gates: If it is gated, its open's page of gates, to which it has a reference. It then
 *         covers the whole watch, and is the first in that watch's list.
 * @ref: Keeps this struct, but not the watch or its pages.
 * @rcu: Delays its freeing for peers that look it up.
 * @borrower: Its place in the watch's list.
 * @verdicts: Woken when the watch has been compared, or the grant has ended.
 * @lock: Guards @watch, and keeps that watch and its pages from being freed. It spins,
 *        so that a peer cannot sleep, stop or be preempted while the owner waits for it.
 * @watch: The watch, or NULL once the grant has ended.
 */
struct usrcache_grant {
	struct usrcache_grant_token token;
	unsigned long offset;
	unsigned long len;
	u32 rights;
	kuid_t uid;
	struct usrcache_window_set *windows;
	struct usrcache_gate *gates;

	refcount_t ref;
	struct rcu_head rcu;
	struct usrcache_borrower borrower;
	wait_queue_head_t verdicts;

	rwlock_t lock;
	struct usrcache_watch *watch;
};

/* The grant's watch, or NULL if peers may no longer use it. */
static inline struct usrcache_watch *usrcache_grant_watch(const struct usrcache_grant *grant)
{
	struct usrcache_watch *watch = grant->watch;

	lockdep_assert_held(&grant->lock);

	return watch && !usrcache_watch_is_dead(watch) ? watch : NULL;
}

u32 usrcache_rights_offered(void);
int usrcache_check_gates_offered(void);
int usrcache_charge_grant(struct usrcache_space *space);
void usrcache_uncharge_grant(struct usrcache_space *space);

/* The owner's side. */
struct usrcache_grant *usrcache_grant_alloc(struct usrcache_context *ctx, u32 rights, u64 tag);
void usrcache_grant_abandon(struct usrcache_context *ctx, struct usrcache_grant *grant);

/* The same, under ctx->mutex. */
void usrcache_grant_publish(struct usrcache_grant *grant, struct usrcache_watch *watch);

/* The peer's side. */
struct usrcache_grant *usrcache_grant_get(const struct usrcache_grant_token *token, u32 right,
					  struct usrcache_terms *terms);
void usrcache_grant_put(struct usrcache_grant *grant);
int usrcache_grant_confirm(struct usrcache_grant *grant, const struct usrcache_terms *terms);

int usrcache_ioctl_grant(const struct usrcache_call *call);
int usrcache_ioctl_revoke(const struct usrcache_call *call);

#endif
