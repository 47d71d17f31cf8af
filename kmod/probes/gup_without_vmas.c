// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline long probe(struct mm_struct *mm)
{
	return get_user_pages_remote(mm, 0, 0, 0, NULL, NULL);
}
