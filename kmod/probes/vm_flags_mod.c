// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline void probe(struct vm_area_struct *vma)
{
	vm_flags_mod(vma, 0, 0);
}
