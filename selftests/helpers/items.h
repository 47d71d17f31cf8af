/* SPDX-License-Identifier: GPL-2.0-only */
/* Threads that compete for the items of a small free list through handles, judged by an adapter. */
#ifndef SELFTEST_ITEMS_H
#define SELFTEST_ITEMS_H

#include <usrcache/freelist_local.h>

#include "helpers/adapter.h"
#include "tests/dice.h"

#define ITEM_PAYLOAD 2048

/* One thread's. */
struct item_user {
	struct usrcache_freelist *list;
	struct usrcache_freelist_local *local;
	struct adapter adapter;
	size_t sent, wrong;	/* payloads */
};

/* It has so few items that a second user must take them out of the first one's handle. */
struct usrcache_freelist *item_list_create(struct usrcache *cache);

void item_user_open(struct item_user *user, struct usrcache_freelist *list, struct ibv_pd *pd);
void item_user_close(struct item_user *user);

/*
 * Gets some items, fills them all, and then sends and puts each. A payload arrives wrong if its
 * item was given out twice, or its registration is stale. Now and then it trims the list too.
 */
void item_user_step(struct item_user *user, struct dice *dice);

#endif
