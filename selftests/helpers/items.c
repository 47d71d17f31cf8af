// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "helpers/items.h"

#define MAX_ITEMS 32

struct usrcache_freelist *item_list_create(struct usrcache *cache)
{
	const struct usrcache_freelist_attr attr = {
		.size = sizeof(attr),
		.payload_size = ITEM_PAYLOAD,
		.grow_by = MAX_ITEMS / 4,
		.max = MAX_ITEMS,
		.caches = &cache,
		.n_caches = 1,
	};
	struct usrcache_freelist *list;

	must(!usrcache_freelist_create(&attr, &list));
	return list;
}

void item_user_open(struct item_user *user, struct usrcache_freelist *list, struct ibv_pd *pd)
{
	*user = (struct item_user) { .list = list };
	must(!usrcache_freelist_local_open(list, &user->local));
	adapter_open(&user->adapter, pd);
}

void item_user_close(struct item_user *user)
{
	adapter_close(&user->adapter);
	usrcache_freelist_local_close(user->local);
}

static bool arrives(struct item_user *user, const struct usrcache_item *item, uint64_t seed)
{
	char expected[ITEM_PAYLOAD];

	fill(expected, ITEM_PAYLOAD, seed);
	return adapter_agrees(&user->adapter, item->regs[0], item->payload, ITEM_PAYLOAD) &&
	       !memcmp(item->payload, expected, ITEM_PAYLOAD);
}

void item_user_step(struct item_user *user, struct dice *dice)
{
	size_t wanted = 1 + roll(dice, MAX_ITEMS), count = 0;
	struct usrcache_item *items[MAX_ITEMS];
	uint64_t seed = dice_bits(dice);

	while (count < wanted && (items[count] = usrcache_freelist_local_get(user->local))) {
		fill(items[count]->payload, ITEM_PAYLOAD, seed + count);
		count++;
	}
	user->sent += count;
	while (count--) {
		user->wrong += !arrives(user, items[count], seed + count);
		if (one_in(dice, 8))
			usrcache_freelist_put(user->list, items[count]);
		else
			usrcache_freelist_local_put(user->local, items[count]);
	}
	if (one_in(dice, 8))
		must(!usrcache_freelist_trim(user->list, 0, NULL));
}
