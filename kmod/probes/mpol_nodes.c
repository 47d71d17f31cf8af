// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mempolicy.h>

static inline void probe(struct mempolicy *policy)
{
#ifndef OLD
	nodes_clear(policy->nodes);
#elif defined(CONFIG_NUMA)
	policy->v.preferred_node = 0;
#endif
}
