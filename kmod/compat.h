/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes older kernels look like the newest. Kbuild's probes define HAVE_*. */
#ifndef USRCACHE_COMPAT_H
#define USRCACHE_COMPAT_H

#include <linux/mm.h>
#include <linux/page_table_check.h>
#include <linux/uio.h>

#include "probes.h"

#ifndef CONFIG_MMU_NOTIFIER
#error "usrcache needs CONFIG_MMU_NOTIFIER: build the kernel with an option that selects it, such as INFINIBAND_ON_DEMAND_PAGING or KVM"
#endif

#ifndef HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#ifndef HAVE_VMA_IS_COW_MAPPING
static inline bool vma_is_cow_mapping(const struct vm_area_struct *vma)
{
	return is_cow_mapping(vma->vm_flags);
}
#endif

#ifndef HAVE_GUP_WITHOUT_VMAS
#define get_user_pages_remote(mm, start, nr_pages, flags, pages, locked) \
	get_user_pages_remote(mm, start, nr_pages, flags, pages, NULL, locked)
#endif

#ifndef ITER_DEST
#define ITER_DEST READ
#define ITER_SOURCE WRITE
#endif

/* It allows an anonymous page only one writable mapping, on pain of a BUG(). */
static inline bool page_table_check_is_on(void)
{
#ifdef CONFIG_PAGE_TABLE_CHECK
	return !static_branch_likely(&page_table_check_disabled);
#else
	return false;
#endif
}

#endif
