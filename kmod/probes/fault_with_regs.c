// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline void probe(struct vm_area_struct *vma)
{
#ifndef OLD
	handle_mm_fault(vma, 0, 0, NULL);
#else
	handle_mm_fault(vma, 0, 0);
#endif
}
