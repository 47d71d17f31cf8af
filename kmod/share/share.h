/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_SHARE_H
#define USRCACHE_SHARE_H

#include <linux/refcount.h>
#include <linux/rhashtable.h>

#include "core/context.h"
#include "share/mirror.h"

/**
 * struct usrcache_share - Addresses of the owner's that peers may attach
 * @id: Random. It is constant, as are the next six fields.
 * @start: The first address.
 * @len: How many bytes.
 * @rights: A combination of &enum usrcache_grant_rights.
 * @owner: The process that made it.
 * @cred: That process's credentials at the time.
 * @cred_can_change: With those, one of its threads can take others by itself.
 * @mirror: What peers have mapped. We hold a reference to the owner's space.
 * @cred_work: Checks the credentials while anything is mapped.
 * @ref: Keeps this struct. The table has one, and so has each attachment.
 * @rcu: Delays its freeing for peers that look it up.
 * @hash: In the table of all shares.
 * @ctx: The open that made it. Its mutex guards the rest, which last until the share is removed.
 * @node: In that open's list.
 */
struct usrcache_share {
	u64 id;
	unsigned long start;
	unsigned long len;
	u32 rights;
	struct pid *owner;
	const struct cred *cred;
	bool cred_can_change;

	struct usrcache_mirror mirror;
	struct delayed_work cred_work;
	refcount_t ref;
	struct rcu_head rcu;
	struct rhash_head hash;

	struct usrcache_context *ctx;
	struct list_head node;
};

int usrcache_share_init(void);
void usrcache_share_exit(void);

/* The owner's side. */
int usrcache_ioctl_share(const struct usrcache_call *call);
int usrcache_ioctl_unshare(const struct usrcache_call *call);
void usrcache_shares_remove(struct usrcache_context *ctx);

/* The peer's side. */
struct usrcache_share *usrcache_share_get(u64 id);
void usrcache_share_put(struct usrcache_share *share);
int usrcache_share_check(struct usrcache_share *share, u32 rights);
void usrcache_share_mapped(struct usrcache_share *share);

#endif
