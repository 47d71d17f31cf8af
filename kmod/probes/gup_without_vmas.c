// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline long probe(struct mm_struct *mm)
{
#ifndef OLD
	return get_user_pages_remote(mm, 0, 0, 0, NULL, NULL);
#else
	return get_user_pages_remote(mm, 0, 0, 0, NULL, NULL, NULL);
#endif
}
