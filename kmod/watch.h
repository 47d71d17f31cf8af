/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_WATCH_H
#define USRCACHE_WATCH_H

#include <linux/mmu_notifier.h>

#include "context.h"
#include "pages.h"

enum usrcache_watch_state {
	USRCACHE_WATCH_ALIVE,
	USRCACHE_WATCH_SUSPECT,		/* something happened that may have replaced a page */
	USRCACHE_WATCH_COMPARING,	/* the holder of ctx->mutex is finding out */
	USRCACHE_WATCH_DEAD,		/* for good */
};

/* A pinned, monitored range. Once published, it is ctx->mutex that keeps it in being. */
struct usrcache_watch {
	struct mmu_interval_notifier notifier;
	struct interval_tree_node charged;	/* in the account */
	struct usrcache_pages pages;		/* ctx->mutex */
	struct usrcache_context *ctx;
	u64 id;
	u64 cookie;
	struct list_head grants;		/* ctx->mutex */
	unsigned long cleared;			/* ctx->mutex: suspicions proved idle */

	/* ctx->lock. Peers read the state, suspicions and cleared with no lock of ours. */
	struct list_head queue;		/* its own node, so that queueing cannot fail */
	unsigned long suspect_start;
	unsigned long suspect_end;
	unsigned long suspicions;	/* events that made it a suspect */
	enum usrcache_watch_state state;
	enum usrcache_cause cause;
	bool published;			/* until then it is never queued */
};

int usrcache_watch_init(void);
void usrcache_watch_exit(void);

int usrcache_ioctl_watch(const struct usrcache_call *call);
int usrcache_ioctl_unwatch(const struct usrcache_call *call);

struct usrcache_watch *usrcache_watch_find(struct usrcache_context *ctx, u64 id);
void usrcache_watch_unpin(struct usrcache_watch *watch);
void usrcache_watch_destroy(struct usrcache_watch *watch);
void usrcache_watch_destroy_all(struct usrcache_context *ctx);

#endif
