// SPDX-License-Identifier: GPL-2.0-only
/* Ending a share for its peers: telling them, and taking its pages away. */
#include "share/mirror.h"

/**
 * usrcache_mirror_add() - Set a new share's mirror up
 * @mirror: The mirror, which is all zero.
 * @owner: The current address space.
 * @counts: Those of the open that makes the share.
 */
void usrcache_mirror_add(struct usrcache_mirror *mirror, struct usrcache_sharer *owner,
			 struct usrcache_counts *counts)
{
	mirror->chunks.owner = owner;
	mirror->chunks.counts = counts;
	INIT_LIST_HEAD(&mirror->chunks.head);
	INIT_LIST_HEAD(&mirror->links);

	mutex_lock(&owner->mirror_lock);
	list_add(&mirror->node, &owner->mirrors);
	mutex_unlock(&owner->mirror_lock);
}

/* Forbids new entries, and tells the peers and their waiting faults, unless that has been done. */
static void announce_end(struct usrcache_mirror *mirror)
{
	struct usrcache_space *space = usrcache_mirror_space(mirror);

	lockdep_assert_held(&mirror->chunks.owner->mirror_lock);

	if (mirror->closed)
		return;
	spin_lock(&space->lock);
	WRITE_ONCE(mirror->closed, true);
	spin_unlock(&space->lock);
	wake_up_all(&space->ended);
	usrcache_announce_revocation(&mirror->links);
}

/**
 * usrcache_mirror_close() - Take a share's pages out of every peer, for good
 * @mirror: The share's mirror, which may be closed already.
 */
void usrcache_mirror_close(struct usrcache_mirror *mirror)
{
	struct usrcache_sharer *owner = mirror->chunks.owner;

	mutex_lock(&owner->mirror_lock);
	announce_end(mirror);
	mutex_unlock(&owner->mirror_lock);

	spin_lock(&owner->space->lock);
	usrcache_chunks_unmap_list(&mirror->chunks);
	spin_unlock(&owner->space->lock);
}

/**
 * usrcache_mirror_remove() - Close a mirror, and undo usrcache_mirror_add()
 * @mirror: The mirror. Attachments may go on using it, and find it closed.
 */
void usrcache_mirror_remove(struct usrcache_mirror *mirror)
{
	struct usrcache_sharer *owner = mirror->chunks.owner;

	usrcache_mirror_close(mirror);
	mutex_lock(&owner->mirror_lock);
	list_del(&mirror->node);
	mutex_unlock(&owner->mirror_lock);
}

/**
 * usrcache_mirrors_close() - Close every mirror of an address space that is ending
 * @owner: The address space, whose lock is held, and is dropped meanwhile.
 */
void usrcache_mirrors_close(struct usrcache_sharer *owner)
	__must_hold(&owner->space->lock)
{
	struct usrcache_mirror *mirror;

	WRITE_ONCE(owner->dying, true);
	spin_unlock(&owner->space->lock);
	mutex_lock(&owner->mirror_lock);
	list_for_each_entry(mirror, &owner->mirrors, node) {
		announce_end(mirror);
		cond_resched();
	}
	mutex_unlock(&owner->mirror_lock);
	spin_lock(&owner->space->lock);
	usrcache_chunks_unmap(owner, 0, ULONG_MAX);
}

/**
 * usrcache_mirror_link() - Note a new attachment
 * @mirror: The share's mirror.
 * @link: Through it the peer hears if the mirror is closed from now on.
 */
void usrcache_mirror_link(struct usrcache_mirror *mirror, struct usrcache_window_link *link)
{
	mutex_lock(&mirror->chunks.owner->mirror_lock);
	list_add(&link->node, &mirror->links);
	mutex_unlock(&mirror->chunks.owner->mirror_lock);
}

/**
 * usrcache_mirror_unlink() - Undo usrcache_mirror_link()
 * @mirror: The share's mirror.
 * @link: That of an attachment that is no longer mapped.
 */
void usrcache_mirror_unlink(struct usrcache_mirror *mirror, struct usrcache_window_link *link)
{
	mutex_lock(&mirror->chunks.owner->mirror_lock);
	list_del(&link->node);
	mutex_unlock(&mirror->chunks.owner->mirror_lock);
}
