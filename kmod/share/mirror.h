/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_MIRROR_H
#define USRCACHE_MIRROR_H

#include "grant/window_set.h"
#include "share/chunk.h"

/**
 * struct usrcache_mirror - The attachments to one share, and the entries that they have
 * @chunks: Those entries.
 * @closed: No entry may be made any more. It is set under the lock of the owner's space.
 * @node: In the owner's list of mirrors. The owner's mirror lock guards this and @links.
 * @links: A &struct usrcache_window_link for each attachment.
 */
struct usrcache_mirror {
	struct usrcache_chunk_list chunks;
	bool closed;
	struct list_head node;
	struct list_head links;
};

static inline struct usrcache_space *usrcache_mirror_space(const struct usrcache_mirror *mirror)
{
	return mirror->chunks.owner->space;
}

static inline bool usrcache_mirror_is_closed(const struct usrcache_mirror *mirror)
{
	return READ_ONCE(mirror->closed) || READ_ONCE(mirror->chunks.owner->dying);
}

/* The owner's side. */
void usrcache_mirror_add(struct usrcache_mirror *mirror, struct usrcache_sharer *owner,
			 struct usrcache_counts *counts);
void usrcache_mirror_close(struct usrcache_mirror *mirror);
void usrcache_mirror_remove(struct usrcache_mirror *mirror);
void usrcache_mirrors_close(struct usrcache_sharer *owner);

/* The peer's side. */
void usrcache_mirror_link(struct usrcache_mirror *mirror, struct usrcache_window_link *link);
void usrcache_mirror_unlink(struct usrcache_mirror *mirror, struct usrcache_window_link *link);

#endif
