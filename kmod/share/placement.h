/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_PLACEMENT_H
#define USRCACHE_PLACEMENT_H

#include <linux/mempolicy.h>
#include <linux/pid.h>

/**
 * struct usrcache_placement - An owner's memory policy, which a peer's task has borrowed
 * @borrowed: The copy that the task has for now.
 * @own: The policy that it gets back.
 */
struct usrcache_placement {
	struct mempolicy borrowed;
	struct mempolicy *own;
};

#ifdef CONFIG_NUMA
void usrcache_placement_begin(struct usrcache_placement *placement, struct pid *owner);
void usrcache_placement_end(struct usrcache_placement *placement);
#else
static inline void usrcache_placement_begin(struct usrcache_placement *placement, struct pid *owner) {}
static inline void usrcache_placement_end(struct usrcache_placement *placement) {}
#endif

#endif
