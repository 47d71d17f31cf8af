// SPDX-License-Identifier: GPL-2.0-only
/*
 * Unmapping attachments. The program may have unmapped or moved parts of one, and put other
 * memory in their place, so each piece is looked for first.
 *
 * Every function here needs the peer's mutex, which keeps an attachment from being freed.
 */
#include <linux/sched/signal.h>

#include "compat.h"
#include "share/detach.h"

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

static int unmap_if_only_padding(const struct usrcache_attachment *attachment)
{
	struct vm_area_struct *vma;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = next_piece(attachment, 0);
	while (vma && usrcache_piece_end(vma) == vma->vm_start)
		vma = next_piece(attachment, vma->vm_end);
	mmap_read_unlock(current->mm);
	return vma ? 0 : unmap_pieces(attachment);
}

static struct usrcache_attachment *take_shrunk(struct usrcache_sharer *peer)
{
	struct usrcache_attachment *attachment;

	spin_lock(&peer->list_lock);
	attachment = list_first_entry_or_null(&peer->shrunk, struct usrcache_attachment, shrunk);
	if (attachment)
		list_del_init(&attachment->shrunk);
	spin_unlock(&peer->list_lock);
	return attachment;
}

/**
 * usrcache_detach_padding() - Unmap the attachments of which munmap() has left only padding
 * @peer: The current address space.
 *
 * Return: 0, or an error of munmap().
 */
int usrcache_detach_padding(struct usrcache_sharer *peer)
{
	struct usrcache_attachment *attachment;
	int err = 0;

	lockdep_assert_held(&peer->mutex);

	while (!err && (attachment = take_shrunk(peer)))
		err = unmap_if_only_padding(attachment);
	return err;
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

	lockdep_assert_held(&peer->mutex);

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = vma_lookup(current->mm, addr);
	attachment = usrcache_attachment_of(vma);
	if (attachment && addr >= usrcache_piece_end(vma))
		attachment = NULL;
	mmap_read_unlock(current->mm);
	return attachment ? unmap_pieces(attachment) : -ENOENT;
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
	struct interval_tree_node *node = interval_tree_iter_first(&peer->tags, tag, tag);
	int err = 0;

	lockdep_assert_held(&peer->mutex);

	for (; node && !err; node = interval_tree_iter_next(node, tag, tag)) {
		const struct usrcache_attachment *attachment = container_of(node, typeof(*attachment), by_tag);

		/* The tree has only as many of a tag's bits as a long does. */
		if (attachment->tag == tag)
			err = unmap_pieces(attachment);
	}
	return err;
}
