/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_ACCOUNT_H
#define USRCACHE_ACCOUNT_H

#include <linux/interval_tree.h>
#include <linux/mm_types.h>

struct usrcache_account;

extern unsigned int usrcache_max_watches;
extern unsigned int usrcache_max_overlap;

struct usrcache_account *usrcache_account_get(struct mm_struct *mm);
void usrcache_account_put(struct usrcache_account *account);

int usrcache_account_charge(struct usrcache_account *account, struct interval_tree_node *range);
void usrcache_account_uncharge_pages(struct usrcache_account *account, unsigned long nr_pages);
void usrcache_account_uncharge_watch(struct usrcache_account *account,
				     struct interval_tree_node *range);
int usrcache_account_charge_grant(struct usrcache_account *account);
void usrcache_account_uncharge_grant(struct usrcache_account *account);

#endif
