/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_ANCHOR_H
#define USRCACHE_ANCHOR_H

#include <linux/refcount.h>
#include <linux/xarray.h>

#include "share/sharer.h"

/**
 * struct usrcache_anchor - A page of a peer's whose lock keeps it from gaining a notifier
 * @peer: The address space. We hold a reference to its space.
 * @ref: The anchor's file has one, and so has each attachment.
 * @addr: Where it is mapped. This and the next two fields are constant.
 * @is_last: Nothing can be mapped above it.
 * @lock: Its anon_vma's lock. Once @is_gone is set, only zaps that had begun may use it.
 * @is_gone: It is being unmapped, so its attachments get no more entries. It is set under the
 *           lock of the peer's space.
 * @unrelated: The ids of owners that are known to have no anon_vma in common with the peer.
 */
struct usrcache_anchor {
	struct usrcache_sharer *peer;
	refcount_t ref;
	unsigned long addr;
	bool is_last;
	struct rw_semaphore *lock;
	bool is_gone;
	struct xarray unrelated;
};

struct usrcache_anchor *usrcache_anchor_get(struct usrcache_sharer *peer);
void usrcache_anchor_put(struct usrcache_anchor *anchor);
int usrcache_anchor_admit(struct usrcache_anchor *anchor, struct usrcache_sharer *owner,
			  unsigned long start, unsigned long end);
void usrcache_anchor_zap(const struct usrcache_anchor *anchor, struct vm_area_struct *vma,
			 unsigned long addr, unsigned long len);

/* Tells whether the peer may map the page at @addr of an owner that has been admitted. */
static inline bool usrcache_anchor_allows(const struct usrcache_anchor *anchor,
					  const struct usrcache_sharer *owner, unsigned long addr)
{
	return !READ_ONCE(anchor->is_gone) && (owner != anchor->peer || addr < anchor->addr);
}

#endif
