// SPDX-License-Identifier: GPL-2.0-only
/* Peer copies and mappings, through tokens that are left out in all the weather. */
#include <errno.h>
#include <string.h>
#include <usrcache/peer.h>

#include "soak.h"

#define MAX_COPY (192UL << 10)

struct lease {
	struct buffer *buffer;	/* NULL until the first export */
	struct usrcache_token token;
	char *addr;
	size_t len;
};

struct trader {
	struct usrcache_peer *peer;
	struct lease leases[8];
	char bytes[MAX_COPY];
};

static void start(struct worker *worker)
{
	struct usrcache_peer_attr attr = {
		.size = sizeof(attr), .transport = USRCACHE_TRANSPORT_KERNEL, .max_bytes = 2 << 20
	};
	struct trader *trader = calloc(1, sizeof(*trader));

	must(trader && !usrcache_peer_create(&attr, &trader->peer));
	worker->state = trader;
}

static void stop(struct worker *worker)
{
	must(!usrcache_peer_destroy(((struct trader *)worker->state)->peer));
	free(worker->state);
}

/* With the buffer's lock, so that nothing but pressure can come between its steps. */
static int use(struct trader *trader, const struct lease *lease, struct dice *dice)
{
	bool write = one_in(dice, 2);
	void *window;
	int err;

	fill(write ? trader->bytes : lease->addr, lease->len, dice_bits(dice));
	if (write)
		err = usrcache_peer_write(trader->peer, &lease->token, 0, trader->bytes, lease->len);
	else
		err = usrcache_peer_read(trader->peer, &lease->token, 0, trader->bytes, lease->len);
	if (err)
		return err;
	check_bytes(trader->bytes, lease->addr, lease->len);

	must(!usrcache_peer_map(trader->peer, &lease->token, 0, lease->len, &window));
	check_bytes(window, lease->addr, lease->len);
	return usrcache_peer_unmap(trader->peer, window);
}

static void renew(struct trader *trader, struct lease *lease, struct dice *dice)
{
	struct buffer *buffer = &pick(dice, soak.buffers);
	size_t offset = roll(dice, buffer->len / PAGE) * PAGE;

	must(!lease->buffer || !usrcache_peer_revoke(trader->peer, &lease->token));
	lease->buffer = buffer;
	lease->addr = buffer->addr + offset;
	lease->len = (1 + roll(dice, min_size(buffer->len - offset, MAX_COPY) / PAGE)) * PAGE;

	pthread_mutex_lock(&buffer->lock);
	must(!usrcache_peer_export(trader->peer, lease->addr, lease->len,
				   USRCACHE_PEER_MAP | USRCACHE_PEER_WRITE, &lease->token));
	must(!use(trader, lease, dice));
	pthread_mutex_unlock(&buffer->lock);
}

static void trade(struct worker *worker)
{
	struct trader *trader = worker->state;
	struct lease *lease = &pick(&worker->dice, trader->leases);
	int err = -ESTALE;

	if (lease->buffer) {
		pthread_mutex_lock(&lease->buffer->lock);
		err = use(trader, lease, &worker->dice);
		pthread_mutex_unlock(&lease->buffer->lock);
		must(!err || err == -ESTALE);
		add_to(soak.needless_deaths, err && lease->buffer->steady);
	}
	if (err || one_in(&worker->dice, 8))
		renew(trader, lease, &worker->dice);
}

const struct job peer_job = {
	.name = "peer",
	.threads = 2,
	.pause_ms = 5,
	.start = start,
	.step = trade,
	.stop = stop,
};
