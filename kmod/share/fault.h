/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_FAULT_H
#define USRCACHE_FAULT_H

#include <linux/mm.h>

#include "share/share.h"

/**
 * struct usrcache_attachment - What the pieces of one mapping have in common
 * @share: The share, to which we hold a reference.
 * @anchor: That of the address space that it is mapped in. We hold a reference to that too.
 * @start: The owner's address of its first byte.
 * @len: Its length, without any padding.
 * @tag: The peer's to choose.
 * @rights: Those of the share that it depends on.
 * @low: No piece lies below this address. The mmap lock guards it and @high.
 * @high: Nor at or above this one. It is zero until the attachment is mapped.
 * @ref: Keeps the struct itself, but nothing that it points to. The file has one.
 * @by_tag: In the peer's tree of tags, until it has been detached by tag or released.
 * @shrunk: Empty, or in the peer's list of that name.
 * @failed: The last access that failed while the mmap lock was dropped: see failure_of().
 * @link: Tells the peer's open when the share ends. We hold a reference to its page.
 */
struct usrcache_attachment {
	struct usrcache_share *share;
	struct usrcache_anchor *anchor;
	unsigned long start;
	unsigned long len;
	u64 tag;
	u32 rights;

	unsigned long low;
	unsigned long high;
	refcount_t ref;
	struct interval_tree_node by_tag;
	struct list_head shrunk;
	atomic_long_t failed;
	struct usrcache_window_link link;
};

/* Returns the end of a piece without its padding. That is its start if it is all padding. */
static inline unsigned long usrcache_piece_end(const struct vm_area_struct *vma)
{
	const struct usrcache_attachment *attachment = vma->vm_file->private_data;
	unsigned long left = attachment->len - min(attachment->len, vma->vm_pgoff << PAGE_SHIFT);

	return vma->vm_start + min(left, vma->vm_end - vma->vm_start);
}

extern const struct vm_operations_struct usrcache_attachment_vm_ops;

/* Returns the attachment that a mapping is a piece of, or NULL. */
static inline struct usrcache_attachment *usrcache_attachment_of(const struct vm_area_struct *vma)
{
	return vma && vma->vm_ops == &usrcache_attachment_vm_ops ? vma->vm_file->private_data : NULL;
}

#endif
