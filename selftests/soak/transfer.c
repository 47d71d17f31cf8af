// SPDX-License-Identifier: GPL-2.0-only
/* RDMA through the cache, in both directions, with every byte compared. */
#include <string.h>
#include <usrcache/local.h>

#include "soak.h"

#define MAX_TRANSFER (32UL << 10)

void check_bytes(const char *got, const char *expected, size_t len)
{
	add_to(soak.checked_bytes, len);
	if (!memcmp(got, expected, len))
		return;
	for (size_t i = 0; i < len; i++)
		add_to(soak.wrong_bytes, got[i] != expected[i]);
}

struct sender {
	struct adapter adapter;
	struct usrcache_local *local;
};

static void start(struct worker *worker)
{
	struct sender *sender = malloc(sizeof(*sender));

	must(sender && !usrcache_local_open(soak.cache, &sender->local));
	adapter_open(&sender->adapter, soak.pd);
	worker->state = sender;
}

static void stop(struct worker *worker)
{
	struct sender *sender = worker->state;

	adapter_close(&sender->adapter);
	usrcache_local_close(sender->local);
	free(sender);
}

/* Does one RDMA and checks it. The data is new each time, so a stale page cannot match. */
static void move_bytes(struct sender *sender, char *addr, size_t len, struct dice *dice)
{
	bool receive = one_in(dice, 2), fill_first = one_in(dice, 2);
	unsigned int access = receive ? USRCACHE_LOCAL_WRITE : 0;
	struct adapter *adapter = &sender->adapter;
	char *inbox = adapter->inbox->addr, *source = receive ? inbox : addr;
	const struct usrcache_reg *reg;

	if (fill_first)
		fill(source, len, dice_bits(dice));
	if (one_in(dice, 2))
		must(!usrcache_local_get(sender->local, addr, len, access, &reg));
	else
		must(!usrcache_get(soak.cache, addr, len, access, &reg));
	if (!fill_first)
		fill(source, len, dice_bits(dice));
	must(!loopback_rdma(&adapter->link, receive ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, addr,
			    usrcache_verbs_lkey(reg), inbox, adapter->inbox->rkey, len));
	if (one_in(dice, 2))
		usrcache_local_put(sender->local, reg);
	else
		usrcache_put(soak.cache, reg);
	check_bytes(inbox, addr, len);
}

static void transfer(struct worker *worker)
{
	struct buffer *buffer = &pick(&worker->dice, soak.buffers);
	size_t offset = roll(&worker->dice, buffer->len);
	size_t len = 1 + roll(&worker->dice, min_size(buffer->len - offset, MAX_TRANSFER));

	pthread_mutex_lock(&buffer->lock);
	/* A whole registration makes the next transfers hits, which is where staleness shows. */
	if (one_in(&worker->dice, 32)) {
		const struct usrcache_reg *reg;

		must(!usrcache_get(soak.cache, buffer->addr, buffer->len,
				   roll(&worker->dice, 2) * USRCACHE_LOCAL_WRITE, &reg));
		usrcache_put(soak.cache, reg);
	}
	move_bytes(worker->state, buffer->addr + offset, len, &worker->dice);
	pthread_mutex_unlock(&buffer->lock);
}

const struct job transfer_job = {
	.name = "transfer",
	.threads = 3,
	.start = start,
	.step = transfer,
	.stop = stop,
};
