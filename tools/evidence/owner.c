// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "buffer.h"
#include "owner.h"

#define RIGHTS (USRCACHE_PEER_READ | USRCACHE_PEER_WRITE)

enum request { OFFER, REPLACE, COUNT };

struct usrcache_peer *module_peer(void)
{
	const struct usrcache_peer_attr attr = {
		.size = sizeof(attr), .transport = USRCACHE_TRANSPORT_KERNEL
	};
	struct usrcache_peer *peer;

	return usrcache_peer_create(&attr, &peer) ? NULL : peer;
}

static void refuse(struct offer *offer)
{
	snprintf(offer->why_not, sizeof(offer->why_not), "%s", usrcache_last_error());
}

static void offer_buffer(struct owner *owner)
{
	struct usrcache_peer *peer = module_peer();

	if (!peer || usrcache_peer_export(peer, owner->buffer, owner->len, RIGHTS, &owner->export.token))
		refuse(&owner->export);
	if (!peer || usrcache_peer_share(peer, NULL, USRCACHE_PEER_SHARE_ALL, RIGHTS, &owner->share.token))
		refuse(&owner->share);
}

static void serve(int request, void *arg)
{
	struct owner *owner = arg;

	if (request == COUNT) {
		owner->matching = pattern_count(owner->buffer, 0, owner->len, owner->pattern);
		return;
	}
	owner->buffer = buffer_map(owner->buffer, owner->len);
	pattern_fill(owner->buffer, 0, owner->len, owner->pattern);
	if (request == OFFER) {
		owner->pid = getpid();
		offer_buffer(owner);
	}
}

struct owner *owner_start(size_t len)
{
	struct owner *owner = mmap(NULL, sizeof(*owner), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	trial_need(owner != MAP_FAILED, "mmap()");
	owner->len = len;
	owner->pattern = pattern_new();
	owner->server = trial_start_server(serve, owner);
	trial_ask(owner->server, OFFER);
	return owner;
}

void owner_replace(struct owner *owner)
{
	owner->pattern = pattern_new();
	trial_ask(owner->server, REPLACE);
}

bool owner_sees(struct owner *owner, unsigned int pattern)
{
	owner->pattern = pattern;
	trial_ask(owner->server, COUNT);
	return owner->matching == owner->len;
}
