// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hugetlb.h>

static inline void probe(void)
{
#ifndef OLD
	(void)follow_hugetlb_page;
#endif
}
