// SPDX-License-Identifier: GPL-2.0-only
/* RDMA from the items of a free list, through handles, while its slabs come and go. */
#include "helpers/items.h"
#include "soak.h"

static struct usrcache_freelist *list;

static void create(void)
{
	list = item_list_create(soak.cache);
}

static bool destroy(void)
{
	struct usrcache_freelist_stats stats = { .size = sizeof(stats) };

	must(!usrcache_freelist_get_stats(list, &stats) && !usrcache_freelist_destroy(list));
	printf(", %llu reclaims, %llu trims", (unsigned long long)stats.reclaims,
	       (unsigned long long)stats.trims);
	return stats.reclaims && stats.trims;
}

static void start(struct worker *worker)
{
	worker->state = malloc(sizeof(struct item_user));
	must(worker->state);
	item_user_open(worker->state, list, soak.pd);
}

static void stop(struct worker *worker)
{
	item_user_close(worker->state);
	free(worker->state);
}

/* A wrong payload counts as wrong in every byte. */
static void send_items(struct worker *worker)
{
	struct item_user *user = worker->state;

	user->sent = 0;
	user->wrong = 0;
	item_user_step(user, &worker->dice);
	add_to(soak.checked_bytes, user->sent * ITEM_PAYLOAD);
	add_to(soak.wrong_bytes, user->wrong * ITEM_PAYLOAD);
}

const struct job freelist_job = {
	.name = "free list",
	.threads = 2,
	.pause_ms = 20,
	.create = create,
	.start = start,
	.step = send_items,
	.stop = stop,
	.destroy = destroy,
};
