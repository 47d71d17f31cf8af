/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_CHARGE_H
#define USRCACHE_CHARGE_H

#include "core/space.h"

extern unsigned int usrcache_max_watches;
extern unsigned int usrcache_max_overlap;
extern unsigned int usrcache_max_grants;

int usrcache_charge_watch(struct usrcache_space *space, struct interval_tree_node *range);
void usrcache_uncharge_pages(struct usrcache_space *space, unsigned long nr_pages);
void usrcache_uncharge_watch(struct usrcache_space *space, struct interval_tree_node *range);
int usrcache_charge_grant(struct usrcache_space *space);
void usrcache_uncharge_grant(struct usrcache_space *space);
int usrcache_charge_attachment(struct usrcache_space *space);
void usrcache_uncharge_attachment(struct usrcache_space *space);

#endif
