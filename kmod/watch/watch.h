/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_WATCH_H
#define USRCACHE_WATCH_H

#include "core/context.h"
#include "watch/pages.h"

/**
 * struct usrcache_watch - A pinned range whose invalidations are reported
 * @range: In the address space's tree.
 * @pages: Its pins. The context's mutex guards them, until @unpins_later is set. While the
 *         watch is published and alive they do not change, so the space's lock is then enough
 *         to read them.
 * @ctx: The open that owns it.
 * @id: What user space names it by.
 * @cookie: What user space wants back when it dies.
 * @borrowers: Who uses its pins: see borrower.h. The context's mutex guards the list.
 * @queue: In one of the context's lists, or empty. The space's lock guards this and
 *         all that follows.
 * @suspect_start: While it is a suspect, the first address that must be compared.
 * @suspect_end: And the address after the last.
 * @suspect_blocks: In a large watch, a bit for each 2 MiB: between those two addresses, only the
 *                  blocks whose bit is set must be compared. It is NULL in a small watch, and until
 *                  a large one is pinned. A comparison reads the bits with no lock.
 * @invalidated_seq: The number of the latest invalidation that touched it.
 * @verified_seq: No invalidation up to this number has replaced any of its pages.
 * @unmapped_seq: The number of the latest unmap that only made it a suspect.
 * @resume_seq: If not 0, a comparison for the invalidations up to this number was cut short.
 * @resume_addr: It had found no difference below this address.
 * @unpin_node: In the space's queue, or empty. It takes the place of those two once @unpins_later
 *              is set, since a dead watch is never compared.
 * @cause: Why it died, or 0 while it lives.
 * @reprotected: The protection of its range may have changed since it was pinned.
 * @published: User space knows of it. Until then it is never queued or found. It changes
 *             only with the context's mutex held too.
 * @kept: It was made with %USRCACHE_WATCH_KEEP. This is constant.
 * @unpins_later: It is dead, and its pins were left to the space's queue. This too is set
 *                with the context's mutex held.
 *
 * Once it is published, the context's mutex keeps it from being freed. Peers read
 * @invalidated_seq, @verified_seq and @cause with only their grant's lock, and a new
 * grant reads @reprotected with only the mutex.
 */
struct usrcache_watch {
	struct interval_tree_node range;
	struct usrcache_pages pages;
	struct usrcache_context *ctx;
	u64 id;
	u64 cookie;
	struct list_head borrowers;

	struct list_head queue;
	unsigned long suspect_start;
	unsigned long suspect_end;
	unsigned long *suspect_blocks;
	atomic64_t invalidated_seq;
	atomic64_t verified_seq;
	u64 unmapped_seq;
	union {
		struct {
			u64 resume_seq;
			unsigned long resume_addr;
		};
		struct list_head unpin_node;
	};
	enum usrcache_cause cause;
	bool reprotected;
	bool published;
	bool kept;
	bool unpins_later;
};

static inline bool usrcache_watch_is_dead(const struct usrcache_watch *watch)
{
	return READ_ONCE(watch->cause);
}

/* A suspect is a watch with an invalidation that no comparison has yet found harmless. */
static inline bool usrcache_watch_is_suspect(const struct usrcache_watch *watch)
{
	return atomic64_read(&watch->invalidated_seq) != atomic64_read(&watch->verified_seq);
}

/* The number of the bit in suspect_blocks for an address in the watch. */
static inline unsigned long usrcache_block_number(const struct usrcache_watch *watch, unsigned long addr)
{
	return addr / SZ_2M - watch->range.start / SZ_2M;
}

void usrcache_watch_mark_blocks(struct usrcache_watch *watch, unsigned long start, unsigned long end);
void usrcache_watch_invalidate(struct interval_tree_node *range,
			       const struct usrcache_invalidation *inv);
void usrcache_watch_kill(struct usrcache_watch *watch, enum usrcache_cause cause);

void usrcache_watch_publish(struct usrcache_watch *watch);
void usrcache_watch_unpublish(struct usrcache_watch *watch);
struct usrcache_watch *usrcache_watch_find(struct usrcache_context *ctx, u64 id);
struct usrcache_watch *usrcache_watch_first(struct usrcache_context *ctx, struct list_head *list);

#endif
