/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_CHARGE_H
#define USRCACHE_CHARGE_H

#include "core/space.h"

extern unsigned int usrcache_max_watches;
extern unsigned int usrcache_max_overlap;

int usrcache_charge_watch(struct usrcache_space *space, struct interval_tree_node *range);
void usrcache_uncharge_pages(struct usrcache_space *space, unsigned long nr_pages);
void usrcache_uncharge_watch(struct usrcache_space *space, struct interval_tree_node *range);

#endif
