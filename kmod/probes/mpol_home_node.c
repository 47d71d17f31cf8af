// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mempolicy.h>

static inline void probe(struct mempolicy *policy)
{
#ifndef OLD
	policy->home_node = 0;
#endif
}
