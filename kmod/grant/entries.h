/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_ENTRIES_H
#define USRCACHE_ENTRIES_H

#include <linux/fs.h>
#include <linux/mm_types.h>

int usrcache_entries_mmap(struct file *file, struct vm_area_struct *vma,
			  const struct vm_operations_struct *ops);
int usrcache_entries_prepare(struct vm_area_struct *vma, unsigned long addr);
void usrcache_entries_set(struct vm_area_struct *vma, unsigned long addr, struct page *const *pages,
			  u64 which, u64 writable);

#endif
