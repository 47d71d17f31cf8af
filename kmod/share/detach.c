// SPDX-License-Identifier: GPL-2.0-only
/*
 * Unmapping attachments. The program may have unmapped or moved parts of one, and put other
 * memory in their place, so each piece is looked for first.
 *
 * The mmap lock cannot be held from finding a piece until it is unmapped. The peer's mutex is,
 * so that no other detach unmaps it meanwhile and lets other memory take its place.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "share/detach.h"

/**
 * usrcache_detach_add() - Let a new attachment be found by its tag
 * @peer: The current address space.
 * @attachment: The attachment, which gets its first reference.
 */
void usrcache_detach_add(struct usrcache_sharer *peer, struct usrcache_attachment *attachment)
{
	refcount_set(&attachment->ref, 1);
	INIT_LIST_HEAD(&attachment->shrunk);
	attachment->by_tag.start = attachment->tag;
	attachment->by_tag.last = attachment->tag;

	spin_lock(&peer->list_lock);
	interval_tree_insert(&attachment->by_tag, &peer->tags);
	spin_unlock(&peer->list_lock);
}

static void attachment_put(struct usrcache_attachment *attachment)
{
	if (refcount_dec_and_test(&attachment->ref))
		kfree(attachment);
}

/**
 * usrcache_detach_remove() - Stop an attachment from being found, and drop a reference to it
 * @peer: The address space that it was mapped in.
 * @attachment: The attachment, of which no piece is left.
 */
void usrcache_detach_remove(struct usrcache_sharer *peer, struct usrcache_attachment *attachment)
{
	spin_lock(&peer->list_lock);
	if (!RB_EMPTY_NODE(&attachment->by_tag.rb))
		interval_tree_remove(&attachment->by_tag, &peer->tags);
	RB_CLEAR_NODE(&attachment->by_tag.rb);
	list_del_init(&attachment->shrunk);
	spin_unlock(&peer->list_lock);
	attachment_put(attachment);
}

/* Returns an attachment's first piece that ends after @addr, or NULL. It needs the mmap lock. */
static struct vm_area_struct *next_piece(const struct usrcache_attachment *attachment, unsigned long addr)
{
	struct vm_area_struct *vma;

	for (addr = max(addr, attachment->low); addr < attachment->high; addr = vma->vm_end) {
		vma = find_vma(current->mm, addr);
		if (!vma || usrcache_attachment_of(vma) == attachment)
			return vma;
		cond_resched();
	}
	return NULL;
}

static int unmap_pieces(const struct usrcache_attachment *attachment)
{
	unsigned long start = 0, end = 0;
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	bool more;
	int err;

	do {
		if (fatal_signal_pending(current) || mmap_read_lock_killable(mm))
			return -EINTR;
		vma = next_piece(attachment, end);
		if (vma) {
			start = vma->vm_start;
			end = vma->vm_end;
		}
		more = vma && end < attachment->high;
		mmap_read_unlock(mm);

		err = vma ? vm_munmap(start, end - start) : 0;
		cond_resched();
	} while (!err && more);
	return err;
}

static void unmap_if_only_padding(const struct usrcache_attachment *attachment)
{
	struct vm_area_struct *vma;

	if (mmap_read_lock_killable(current->mm))
		return;
	vma = next_piece(attachment, 0);
	while (vma && usrcache_piece_end(vma) == vma->vm_start)
		vma = next_piece(attachment, vma->vm_end);
	mmap_read_unlock(current->mm);
	if (!vma)
		unmap_pieces(attachment);
}

static struct usrcache_attachment *take_shrunk(struct usrcache_sharer *peer)
{
	struct usrcache_attachment *attachment;

	spin_lock(&peer->list_lock);
	attachment = list_first_entry_or_null(&peer->shrunk, struct usrcache_attachment, shrunk);
	if (attachment) {
		list_del_init(&attachment->shrunk);
		refcount_inc(&attachment->ref);
	}
	spin_unlock(&peer->list_lock);
	return attachment;
}

/**
 * usrcache_detach_padding() - Unmap the attachments of which munmap() has left only padding
 * @peer: The current address space.
 *
 * Padding that cannot be unmapped stays, since that is no reason to fail the caller's request.
 */
void usrcache_detach_padding(struct usrcache_sharer *peer)
{
	struct usrcache_attachment *attachment;

	lockdep_assert_held(&peer->mutex);

	while (!fatal_signal_pending(current) && (attachment = take_shrunk(peer))) {
		unmap_if_only_padding(attachment);
		attachment_put(attachment);
	}
}

/**
 * usrcache_detach_at() - Unmap the attachment that covers an address
 * @peer: The current address space.
 * @addr: The address.
 *
 * Return: 0, -ENOENT if there is none, or an error of munmap().
 */
int usrcache_detach_at(struct usrcache_sharer *peer, unsigned long addr)
{
	struct usrcache_attachment *attachment;
	struct vm_area_struct *vma;
	int err;

	lockdep_assert_held(&peer->mutex);

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = vma_lookup(current->mm, addr);
	attachment = usrcache_attachment_of(vma);
	if (attachment && addr < usrcache_piece_end(vma))
		refcount_inc(&attachment->ref);
	else
		attachment = NULL;
	mmap_read_unlock(current->mm);
	if (!attachment)
		return -ENOENT;

	err = unmap_pieces(attachment);
	attachment_put(attachment);
	return err;
}

static struct usrcache_attachment *get_by_tag(struct usrcache_sharer *peer, u64 tag)
{
	struct usrcache_attachment *attachment = NULL;
	struct interval_tree_node *node;

	spin_lock(&peer->list_lock);
	node = interval_tree_iter_first(&peer->tags, tag, tag);
	/* The tree has only as many of a tag's bits as a long does. */
	while (node && container_of(node, struct usrcache_attachment, by_tag)->tag != tag)
		node = interval_tree_iter_next(node, tag, tag);
	if (node) {
		attachment = container_of(node, struct usrcache_attachment, by_tag);
		refcount_inc(&attachment->ref);
	}
	spin_unlock(&peer->list_lock);
	return attachment;
}

/**
 * usrcache_detach_tag() - Unmap every attachment that has a tag
 * @peer: The current address space.
 * @tag: The tag.
 *
 * Return: 0, or an error of munmap().
 */
int usrcache_detach_tag(struct usrcache_sharer *peer, u64 tag)
{
	struct usrcache_attachment *attachment;
	int err;

	lockdep_assert_held(&peer->mutex);

	while ((attachment = get_by_tag(peer, tag))) {
		err = unmap_pieces(attachment);
		if (err) {
			attachment_put(attachment);
			return err;
		}
		/* Its file is released only on the way back to user space. */
		usrcache_detach_remove(peer, attachment);
	}
	return 0;
}
