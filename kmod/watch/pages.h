/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_PAGES_H
#define USRCACHE_PAGES_H

#include "watch/pins.h"

/**
 * struct usrcache_pages - A range, and the pages that were there when it was pinned
 * @start: Its first address.
 * @nr: How many pages it has.
 * @pins: The pages, while they are pinned.
 * @write: They are pinned for writing.
 * @private: Some are in a private mapping.
 * @hugetlb: Some are in a hugetlb mapping.
 * @shared: Some are in a shared mapping. It is set before such a page is pinned, and
 *          the notifier reads it with no lock.
 * @shared_hugetlb: The same, for a shared hugetlb mapping.
 * @forked: The process may have forked since. Only older kernels set it, in the notifier.
 */
struct usrcache_pages {
	unsigned long start;
	unsigned long nr;
	struct usrcache_pins pins;
	bool write;
	bool private;
	bool hugetlb;
	bool shared;
	bool shared_hugetlb;
	bool forked;
};

static inline unsigned long usrcache_pages_end(const struct usrcache_pages *pages)
{
	return pages->start + (pages->nr << PAGE_SHIFT);
}

/* A large range is kept in blocks. */
static inline bool usrcache_pages_are_large(const struct usrcache_pages *pages)
{
	return pages->nr >= USRCACHE_BLOCK_PAGES;
}

bool usrcache_is_usable_hugetlb(struct vm_area_struct *vma, bool write);
int usrcache_check_protection(unsigned long addr, unsigned long end, bool write);
int usrcache_pages_pin(struct usrcache_pages *pages);
void usrcache_pages_share(struct usrcache_pages *pages, const struct usrcache_pages *twin);
void usrcache_pages_unpin(struct usrcache_pages *pages);

#endif
