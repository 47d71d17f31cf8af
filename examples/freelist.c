// SPDX-License-Identifier: MIT
/*
 * Eager messages from free lists. Sends take their buffers from a small list, and
 * wait for completions when it is empty; receives are posted from another. The
 * receiver checks every byte.
 */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <usrcache/freelist.h>
#include <usrcache/verbs.h>

#include "loopback.h"

#define MESSAGES 1000
#define EAGER_LIMIT 2048
#define SEND_BUFFERS 16
#define RECEIVE_BUFFERS 32
#define TIMEOUT_NS 20000000000LL

struct fragment {
	struct usrcache_item item;
	struct ibv_sge sge;
};

struct endpoint {
	struct loopback link;
	struct usrcache_freelist *sends, *receives;
	unsigned int posted, received, completed;
};

/* What never changes is filled in once, not for every message. */
static int fragment_construct(void *ctx, struct usrcache_item *item)
{
	(void)ctx;
	((struct fragment *)item)->sge = (struct ibv_sge) {
		.addr = (uintptr_t)item->payload,
		.length = EAGER_LIMIT,
		.lkey = usrcache_verbs_lkey(item->regs[0]),
	};
	return 0;
}

static struct usrcache_freelist *make_list(struct usrcache *cache, size_t max, unsigned int access)
{
	const struct usrcache_freelist_attr attr = {
		.size = sizeof(attr),
		.item_size = sizeof(struct fragment),
		.payload_size = EAGER_LIMIT,
		.grow_by = 8,
		.max = max,
		.caches = &cache,
		.n_caches = 1,
		.access = access,
		.construct = fragment_construct,
	};
	struct usrcache_freelist *list;

	if (usrcache_freelist_create(&attr, &list))
		errx(1, "%s", usrcache_last_error());
	return list;
}

static uint32_t message_len(unsigned int number)
{
	return 1 + number * 37 % EAGER_LIMIT;
}

static unsigned char message_byte(unsigned int number, uint32_t offset)
{
	return number * 7 + offset;
}

static void post_receives(struct endpoint *endpoint)
{
	while (endpoint->posted < MESSAGES &&
	       endpoint->posted - endpoint->received < RECEIVE_BUFFERS) {
		struct fragment *fragment = (struct fragment *)usrcache_freelist_get(endpoint->receives);
		struct ibv_recv_wr *bad, request = { .wr_id = (uintptr_t)fragment, .num_sge = 1 };

		if (!fragment)
			errx(1, "%s", usrcache_last_error());
		request.sg_list = &fragment->sge;
		if (ibv_post_recv(endpoint->link.receiver, &request, &bad))
			errx(1, "cannot post a receive");
		endpoint->posted++;
	}
}

static void check_message(unsigned int number, const unsigned char *bytes, uint32_t len)
{
	if (len != message_len(number))
		errx(1, "message %u has %u bytes, not %u", number, len, message_len(number));
	for (uint32_t i = 0; i < len; i++)
		if (bytes[i] != message_byte(number, i))
			errx(1, "message %u is corrupt at byte %u", number, i);
}

/* Puts the item of one completion back, if there is one. */
static int progress(void *arg)
{
	struct endpoint *endpoint = arg;
	struct usrcache_item *item;
	struct ibv_wc completion;
	int n = ibv_poll_cq(endpoint->link.cq, 1, &completion);

	if (!n)
		return 0;
	if (n < 0 || completion.status != IBV_WC_SUCCESS)
		return -EIO;
	item = (struct usrcache_item *)(uintptr_t)completion.wr_id;
	if (completion.opcode == IBV_WC_RECV) {
		check_message(endpoint->received++, item->payload, completion.byte_len);
		usrcache_freelist_put(endpoint->receives, item);
		post_receives(endpoint);
	} else {
		usrcache_freelist_put(endpoint->sends, item);
		endpoint->completed++;
	}
	return 1;
}

static void send_message(struct endpoint *endpoint, unsigned int number)
{
	struct ibv_send_wr *bad, request = { .opcode = IBV_WR_SEND, .num_sge = 1 };
	struct usrcache_item *item;

	if (usrcache_freelist_get_wait(endpoint->sends, TIMEOUT_NS, progress, endpoint, &item))
		errx(1, "%s", usrcache_last_error());
	request.wr_id = (uintptr_t)item;
	request.sg_list = &((struct fragment *)item)->sge;
	request.sg_list->length = message_len(number);
	for (uint32_t i = 0; i < message_len(number); i++)
		((unsigned char *)item->payload)[i] = message_byte(number, i);
	if (ibv_post_send(endpoint->link.sender, &request, &bad))
		errx(1, "cannot post a send");
}

static void finish_list(const char *name, struct usrcache_freelist *list)
{
	struct usrcache_freelist_stats stats = { .size = sizeof(stats) };

	if (usrcache_freelist_get_stats(list, &stats) || usrcache_freelist_destroy(list))
		errx(1, "%s", usrcache_last_error());
	printf("%s: %zu buffers in %zu registrations, %zu waits\n", name, (size_t)stats.items,
	       (size_t)stats.slabs, (size_t)stats.waits);
}

int main(int argc, char **argv)
{
	struct ibv_pd *pd = loopback_open_pd(argc > 1 ? argv[1] : NULL);
	struct endpoint endpoint = {};
	struct usrcache *cache;

	if (!pd || loopback_create(&endpoint.link, pd))
		errx(1, "cannot connect on an RDMA device with an active port: see ibv_devinfo");
	if (usrcache_verbs_create(pd, NULL, &cache))
		errx(1, "%s", usrcache_last_error());
	endpoint.sends = make_list(cache, SEND_BUFFERS, 0);
	endpoint.receives = make_list(cache, RECEIVE_BUFFERS, USRCACHE_LOCAL_WRITE);

	post_receives(&endpoint);
	for (unsigned int number = 0; number < MESSAGES; number++) {
		send_message(&endpoint, number);
		/* Whatever happens to the cache, the lists keep their registrations. */
		if (number == MESSAGES / 2)
			usrcache_flush(cache);
	}
	while (endpoint.received < MESSAGES || endpoint.completed < MESSAGES)
		if (progress(&endpoint) < 0)
			errx(1, "a message failed");
	printf("%u messages arrived intact on %s\n", endpoint.received,
	       ibv_get_device_name(pd->context->device));

	loopback_destroy(&endpoint.link);
	finish_list("sends", endpoint.sends);
	finish_list("receives", endpoint.receives);
	if (usrcache_destroy(cache))
		errx(1, "%s", usrcache_last_error());
	loopback_close_pd(pd);
	return 0;
}
