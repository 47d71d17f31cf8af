// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched/mm.h>

static inline void probe(struct mm_struct *mm)
{
#ifndef OLD
	mm_get_unmapped_area(mm, NULL, 0, 0, 0, 0);
#endif
}
