// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline void probe(struct vm_area_struct *vma)
{
#ifndef OLD
	vm_flags_mod(vma, 0, 0);
#else
	vma->vm_flags = 0;
#endif
}
