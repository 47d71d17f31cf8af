// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline bool probe(struct vm_area_struct *vma)
{
#ifndef OLD
	return vma_is_cow_mapping(vma);
#else
	return is_cow_mapping(vma->vm_flags);
#endif
}
