/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Shares: how peers' page tables are kept in step with an owner's.
 *
 * A peer has an entry for a page only while the owner has one too. So the peer needs no pin
 * and no reference. The kernel may swap, move or free the page as ever, and the owner's
 * notifier first takes it out of every peer, which is called a zap.
 *
 * Each file here uses only those that come before it:
 *
 *   page_tables	reading and ageing entries with no lock
 *   placement		allocating pages where their owner would
 *   reaper		keeping the OOM reaper away from an owner
 *   anchor		the lock that makes a zap safe beside other drivers
 *   chunk		which pages a peer has mapped, and zapping them
 *   mirror		all the chunks of one share
 *   batch, lookup	pages on their way to a peer; finding them
 *   notifier		what an invalidation does to all of those
 *   share, sharing	addresses that peers may attach; whether the node offers that
 *   fault		a peer's touch of an attachment
 *   detach, attachment	removing attachments; making them
 *
 * Locks nest in this order:
 *
 *   a sharer's mutex
 *     an mmap lock. A fault that holds the peer's only tries the owner's.
 *       whatever the caller of a notifier holds: page locks, i_mmap and anon_vma locks
 *         a chunk's users, for which the peer waits before it unmaps the chunk
 *           the peer's anchor, for reading
 *             the locks that other drivers take in the peer's notifiers; a sharer's mirror lock
 *               a space's lock; a sharer's list lock
 *                 the peer's page table lock
 *
 * A zap holds none of the owner's locks in this module, so one that has to wait for a peer delays
 * only those who want the same pages. It never waits for an mmap lock, or for user space.
 */
#ifndef USRCACHE_SHARER_H
#define USRCACHE_SHARER_H

#include <linux/fs.h>

#include "core/space.h"

/**
 * struct usrcache_sharer - An address space's part in shares, as an owner and as a peer
 * @space: The address space, which this struct lasts as long as.
 * @id: Differs from that of every other sharer that there has been.
 * @shared_chunks: What peers have mapped of it. The space's lock guards this and the next four.
 * @batches: The lookups of its pages that peers have in progress.
 * @dying: It has ended, so peers get no more pages.
 * @attached_chunks: What it has mapped of others.
 * @anchor: NULL before its first attach, and after the program has unmapped the anchor.
 * @chunk_idle: Woken when one of @shared_chunks loses its last user.
 * @mirror_lock: Guards @mirrors, and their lists of attachments.
 * @mirrors: One for each of its shares.
 * @reaper_guard: NULL unless it has a share. Only reaper.c looks at it.
 * @mutex: Held to attach and to detach. Only the address space's own ioctls wait for it.
 * @list_lock: Guards @tags and @shrunk.
 * @tags: Its attachments, by their tags.
 * @shrunk: Attachments of which the program has unmapped a piece, and so perhaps left only padding.
 * @mapping: Shared by its attachments' files, so that they use no lock of the whole node.
 */
struct usrcache_sharer {
	struct usrcache_space *space;
	unsigned long id;

	struct rb_root_cached shared_chunks;
	struct list_head batches;
	bool dying;
	struct rb_root_cached attached_chunks;
	struct usrcache_anchor *anchor;
	wait_queue_head_t chunk_idle;

	struct mutex mirror_lock;	/* see above */
	struct list_head mirrors;
	struct usrcache_reaper_guard *reaper_guard;

	struct mutex mutex;	/* see above */
	spinlock_t list_lock;	/* see above */
	struct rb_root_cached tags;
	struct list_head shrunk;
	struct address_space mapping;
};

#endif
