/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_PAGE_TABLES_H
#define USRCACHE_PAGE_TABLES_H

#include <linux/mm_types.h>

/**
 * struct usrcache_entry_masks - What up to 64 page table entries say, with a bit for each
 * @absent: It is empty.
 * @present: It maps an ordinary page or the zero page. An entry in neither mask is for GUP to judge.
 * @writable: It is present, and allows writing.
 * @dirty: It is present, and dirty.
 */
struct usrcache_entry_masks {
	u64 absent;
	u64 present;
	u64 writable;
	u64 dirty;
};

struct usrcache_entry_masks usrcache_page_tables_read(struct mm_struct *mm, unsigned long addr,
						      unsigned int from, unsigned int to,
						      struct page **pages);
bool usrcache_page_tables_clear_young(struct mm_struct *mm, unsigned long addr, unsigned int nr);

#endif
