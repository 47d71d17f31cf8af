// SPDX-License-Identifier: GPL-2.0-only
/* A free list's handles over the loaded module and a real adapter. */
#include <pthread.h>

#include "helpers/harness.h"
#include "helpers/items.h"

#define USERS 3
#define SENDS 150

struct sender {
	pthread_t thread;
	struct item_user user;
	struct dice dice;
};

static void *send_items(void *arg)
{
	struct sender *sender = arg;

	while (sender->user.sent < SENDS)
		item_user_step(&sender->user, &sender->dice);
	return NULL;
}

TEST(payloads_arrive_while_threads_reclaim_and_trim)
{
	struct usrcache_freelist_stats stats = { .size = sizeof(stats) };
	struct ibv_pd *pd = loopback_open_pd(NULL);
	uint64_t seed = announce_seed();
	struct usrcache_freelist *list;
	struct sender senders[USERS];
	struct usrcache *cache;

	must(pd && !usrcache_verbs_create(pd, NULL, &cache));
	list = item_list_create(cache);
	for (int i = 0; i < USERS; i++) {
		senders[i].dice.state = seed + i;
		item_user_open(&senders[i].user, list, pd);
	}
	for (int i = 0; i < USERS; i++)
		must(!pthread_create(&senders[i].thread, NULL, send_items, &senders[i]));
	for (int i = 0; i < USERS; i++) {
		must(!pthread_join(senders[i].thread, NULL));
		EXPECT_EQ(0, senders[i].user.wrong);
	}

	/* The handles are still open, and a trim must get every item out of them. */
	EXPECT_EQ(0, usrcache_freelist_trim(list, 0, NULL));
	ASSERT_EQ(0, usrcache_freelist_get_stats(list, &stats));
	EXPECT_EQ(0, stats.items);
	EXPECT_LT(0, stats.reclaims);
	for (int i = 0; i < USERS; i++)
		item_user_close(&senders[i].user);
	EXPECT_EQ(0, usrcache_freelist_destroy(list));
	EXPECT_EQ(0, usrcache_destroy(cache));
	loopback_close_pd(pd);
}

TEST_HARNESS_MAIN
