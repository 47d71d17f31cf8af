// SPDX-License-Identifier: MIT
/*
 * Mappings of other processes' memory, which are counted, and kept a while. An export has
 * one. A share has one for each span of it that has been attached.
 */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "peer/peer.h"

/* An attachment costs nothing until it is touched, so a wide one can serve many messages. */
#define SPAN_ALIGN (8ULL << 20)

/* All under the peer's map_lock. */
struct mapping {
	union token token;
	uint64_t span_start, span_end;	/* offsets in a share; zero for an export */
	struct usrcache_peer *peer;
	char *base;
	size_t len;
	size_t users;
	uint64_t revocations;	/* the module's count when we last knew the token to be good */
	struct list link;	/* while idle */
};

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, offsetofend(struct mapping, span_end));
}

static int compare_ranges(const void *a, const void *b)
{
	const struct mapping *x = a, *y = b;

	if ((uintptr_t)x->base < (uintptr_t)y->base)
		return -((uintptr_t)y->base - (uintptr_t)x->base >= x->len);
	return (uintptr_t)x->base - (uintptr_t)y->base >= y->len;
}

static struct mapping *found(void *const *node)
{
	return node ? *node : NULL;
}

static void lock_mappings(struct usrcache_peer *peer)
{
	pthread_mutex_lock(&peer->map_lock);
	if (!peer->idle.next)
		list_init(&peer->idle);
}

static void mapping_free(void *arg)
{
	struct mapping *mapping = arg;
	struct usrcache_ioc_detach detach = { .size = sizeof(detach), .addr = (uintptr_t)mapping->base };

	/* A detach takes an attachment's padding too, but the program may have closed our descriptor. */
	if (mapping->token.format != TOKEN_SHARE || kernel_call(mapping->peer, USRCACHE_IOC_DETACH, &detach))
		munmap(mapping->base, mapping->len);
	free(mapping);
}

static void set_idle(struct usrcache_peer *peer, struct mapping *mapping)
{
	list_add_tail(&mapping->link, &peer->idle);
	peer->nr_idle++;
}

static void set_busy(struct usrcache_peer *peer, struct mapping *mapping)
{
	list_del(&mapping->link);
	peer->nr_idle--;
}

static void remove_idle(struct usrcache_peer *peer, struct mapping *mapping)
{
	set_busy(peer, mapping);
	tdelete(mapping, &peer->by_token, compare_keys);
	tdelete(mapping, &peer->by_addr, compare_ranges);
	mapping_free(mapping);
}

static void trim(struct usrcache_peer *peer)
{
	while (peer->nr_idle > settings_of(peer)->max_mappings)
		remove_idle(peer, container_of(peer->idle.next, struct mapping, link));
}

static int map_export(struct usrcache_peer *peer, struct mapping *mapping)
{
	struct usrcache_ioc_map map = { .size = sizeof(map), .token = mapping->token.grant };
	int err = kernel_call(peer, USRCACHE_IOC_MAP, &map);

	mapping->base = (char *)(uintptr_t)map.out_addr;
	mapping->len = map.out_len;
	return err;
}

static struct usrcache_ioc_attach attach_request(const struct mapping *mapping, uint64_t len)
{
	return (struct usrcache_ioc_attach) {
		.size = sizeof(struct usrcache_ioc_attach),
		.flags = mapping->token.share.writable ? USRCACHE_ATTACH_WRITE : 0,
		.id = mapping->token.share.id,
		.offset = mapping->span_start,
		.len = len,
	};
}

static int attach_span(struct usrcache_peer *peer, struct mapping *mapping)
{
	struct usrcache_ioc_attach attach = attach_request(mapping, mapping->span_end - mapping->span_start);
	int err = kernel_call(peer, USRCACHE_IOC_ATTACH, &attach);

	mapping->base = (char *)(uintptr_t)attach.out_addr;
	mapping->len = attach.len;
	return err;
}

/* Gives an idle mapping. */
static int mapping_create(struct usrcache_peer *peer, const struct mapping *key,
			  struct mapping **result)
{
	struct mapping *mapping = malloc(sizeof(*mapping));
	int err;

	if (!mapping)
		return -ENOMEM;
	*mapping = *key;
	mapping->peer = peer;
	err = key->token.format == TOKEN_SHARE ? attach_span(peer, mapping) : map_export(peer, mapping);
	if (err) {
		free(mapping);
		return err;
	}
	/* It is another's only if the program has unmapped that one behind our back. */
	if (found(tsearch(mapping, &peer->by_addr, compare_ranges)) == mapping) {
		if (tsearch(mapping, &peer->by_token, compare_keys)) {
			set_idle(peer, mapping);
			*result = mapping;
			return 0;
		}
		tdelete(mapping, &peer->by_addr, compare_ranges);
	}
	mapping_free(mapping);
	return -ENOMEM;
}

/* Asks the module whether the token is good, with a request for no bytes. */
static int check_token(struct usrcache_peer *peer, const struct mapping *mapping)
{
	struct usrcache_ioc_copy copy = { .size = sizeof(copy), .token = mapping->token.grant };
	struct usrcache_ioc_attach attach = attach_request(mapping, 0);

	return mapping->token.format == TOKEN_SHARE ? kernel_call(peer, USRCACHE_IOC_ATTACH, &attach) :
						      kernel_call(peer, USRCACHE_IOC_COPY, &copy);
}

/* Asks only if some grant or share that we map has ended since we last did. */
static int mapping_confirm(struct usrcache_peer *peer, struct mapping *mapping, uint64_t revocations)
{
	int err;

	if (mapping->revocations == revocations)
		return 0;
	err = check_token(peer, mapping);
	if (!err)
		mapping->revocations = revocations;
	else if (!mapping->users)
		remove_idle(peer, mapping);
	return err;
}

static int map_locked(struct usrcache_peer *peer, const struct mapping *key, size_t offset,
		      size_t len, void **addr)
{
	struct mapping *mapping = found(tfind(key, &peer->by_token, compare_keys));
	int err = mapping ? mapping_confirm(peer, mapping, key->revocations) :
			    mapping_create(peer, key, &mapping);

	if (err)
		return err;
	if (offset > mapping->len || len > mapping->len - offset)
		return -ERANGE;
	if (!mapping->users++)
		set_busy(peer, mapping);
	*addr = mapping->base + offset;
	return 0;
}

static int map(struct usrcache_peer *peer, struct mapping *key, size_t offset, size_t len, void **addr)
{
	const struct usrc_device *device = device_of(peer);
	int err;

	if (!device)
		return -ENODEV;
	lock_mappings(peer);
	key->revocations = load_acquire(&device->page->revocations);
	err = map_locked(peer, key, offset, len, addr);
	trim(peer);
	pthread_mutex_unlock(&peer->map_lock);
	return err;
}

int usrcache_peer_map(struct usrcache_peer *peer, const struct usrcache_token *token,
		      size_t offset, size_t len, void **addr)
{
	struct mapping key = {};
	int err = usrc_peer_token_in(peer, token, &key.token);

	if (err)
		return err;
	if (!addr || !len)
		return usrc_fail(-EINVAL, "The length is zero or addr is NULL: ask for at least one byte.");
	if (key.token.format != TOKEN_KERNEL)
		return usrc_peer_explain(key.token.format == TOKEN_EMPTY ? -ERANGE : -EOPNOTSUPP);
	err = map(peer, &key, offset, len, addr);
	return err ? usrc_peer_explain(err) : 0;
}

int usrcache_peer_attach(struct usrcache_peer *peer, const struct usrcache_token *token,
			 size_t offset, size_t len, void **addr)
{
	struct mapping key = {};
	uint64_t share_len, end;
	int err;

	if (!peer || !token || !addr || !len)
		return usrc_fail(-EINVAL, "The peer, the token or addr is NULL, or the length is zero: pass all four.");
	if (transport_of(peer) != &usrc_kernel_transport)
		return usrc_share_explain(-EOPNOTSUPP);
	key.token.public = *token;
	if (key.token.format != TOKEN_SHARE)
		return usrc_share_explain(-ESTALE);
	share_len = key.token.share.len;
	if (offset > share_len || len > share_len - offset)
		return usrc_share_explain(-ERANGE);

	end = (uint64_t)offset + len;
	key.span_start = offset - offset % SPAN_ALIGN;
	key.span_end = end + MIN(-end % SPAN_ALIGN, share_len - end);
	err = map(peer, &key, offset - key.span_start, len, addr);
	/* A token that the library made is in whole pages. */
	return err ? usrc_share_explain(err == -EINVAL ? -ESTALE : err) : 0;
}

int usrcache_peer_detach(struct usrcache_peer *peer, void *addr)
{
	return usrcache_peer_unmap(peer, addr);
}

int usrcache_peer_unmap(struct usrcache_peer *peer, void *addr)
{
	const struct mapping key = { .base = addr, .len = 1 };
	struct mapping *mapping;
	bool in_use;

	if (!peer)
		return usrc_fail(-EINVAL, "The peer is NULL: pass the one that mapped the address.");
	lock_mappings(peer);
	mapping = found(tfind(&key, &peer->by_addr, compare_ranges));
	in_use = mapping && mapping->users;
	if (in_use && !--mapping->users) {
		set_idle(peer, mapping);
		trim(peer);
	}
	pthread_mutex_unlock(&peer->map_lock);

	if (!in_use && peer->original)
		return usrc_fail(-EINVAL, "%p is not mapped through this peer: undo each usrcache_peer_map() or usrcache_peer_attach() once.",
				 addr);
	return 0;
}

static void keep(void *mapping)
{
	(void)mapping;
}

void usrc_mappings_destroy(struct usrcache_peer *peer)
{
	tdestroy(peer->by_token, keep);
	tdestroy(peer->by_addr, mapping_free);
}
