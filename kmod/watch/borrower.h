/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How a watch deals with those that lend its pinned pages to peers, without knowing
 * what they are. Each grant is one.
 */
#ifndef USRCACHE_BORROWER_H
#define USRCACHE_BORROWER_H

#include "watch/watch.h"

/**
 * struct usrcache_borrower - Something that uses a watch's pins
 * @node: In the watch's list of borrowers, under the mutex of the watch's context.
 * @ops: What the watch calls, with that mutex held.
 */
struct usrcache_borrower {
	struct list_head node;
	const struct usrcache_borrower_ops *ops;
};

/**
 * struct usrcache_borrower_ops - What a watch asks of a borrower
 * @has_peers: Tells whether a peer can reach the pages at present. It must not sleep.
 * @compared: Says that the watch has been compared, for which peers may be waiting.
 * @end: Stops all use of the pages, and leaves the list. It cannot fail.
 */
struct usrcache_borrower_ops {
	bool (*has_peers)(const struct usrcache_borrower *borrower);
	void (*compared)(struct usrcache_borrower *borrower);
	void (*end)(struct usrcache_borrower *borrower);
};

static inline bool usrcache_watch_has_peers(const struct usrcache_watch *watch)
{
	const struct usrcache_borrower *borrower;

	lockdep_assert_held(&watch->ctx->mutex);

	list_for_each_entry(borrower, &watch->borrowers, node)
		if (borrower->ops->has_peers(borrower))
			return true;
	return false;
}

static inline void usrcache_borrowers_wake(struct usrcache_watch *watch)
{
	struct usrcache_borrower *borrower;

	lockdep_assert_held(&watch->ctx->mutex);

	list_for_each_entry(borrower, &watch->borrowers, node) {
		borrower->ops->compared(borrower);
		cond_resched();
	}
}

/* Afterwards the watch's pages may be unpinned. */
static inline void usrcache_borrowers_end(struct usrcache_watch *watch)
{
	struct usrcache_borrower *borrower, *next;

	lockdep_assert_held(&watch->ctx->mutex);

	list_for_each_entry_safe(borrower, next, &watch->borrowers, node) {
		borrower->ops->end(borrower);
		cond_resched();
	}
}

#endif
