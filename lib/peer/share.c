// SPDX-License-Identifier: MIT
/* The owner's side of shares. A peer remembers their ids only so that its destruction ends them. */
#include <search.h>
#include <stdlib.h>

#include "core/pages.h"
#include "peer/peer.h"

#define SHARE_RIGHTS (USRCACHE_PEER_READ | USRCACHE_PEER_WRITE | USRCACHE_PEER_ANY_USER)

struct share {
	struct usrcache_peer *peer;
	uint64_t id;
};

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = ((const struct share *)a)->id, y = ((const struct share *)b)->id;

	return (x > y) - (x < y);
}

static int unshare_id(struct usrcache_peer *peer, uint64_t id)
{
	struct usrcache_ioc_unshare unshare = { .size = sizeof(unshare), .id = id };

	return kernel_call(peer, USRCACHE_IOC_UNSHARE, &unshare);
}

static bool remember(struct usrcache_peer *peer, uint64_t id)
{
	struct share *share = malloc(sizeof(*share));
	bool added;

	if (!share)
		return false;
	*share = (struct share) { peer, id };
	pthread_mutex_lock(&peer->map_lock);
	added = tsearch(share, &peer->shares, compare_ids);
	pthread_mutex_unlock(&peer->map_lock);
	if (!added)
		free(share);
	return added;
}

/* Returns false if the peer has no such share. */
static bool forget(struct usrcache_peer *peer, uint64_t id)
{
	const struct share key = { .id = id };
	struct share *share = NULL;
	void **node;

	pthread_mutex_lock(&peer->map_lock);
	node = tfind(&key, &peer->shares, compare_ids);
	if (node) {
		share = *node;
		tdelete(&key, &peer->shares, compare_ids);
	}
	pthread_mutex_unlock(&peer->map_lock);
	free(share);
	return node;
}

int usrc_share_explain(int err)
{
	if (err == -EOPNOTSUPP && usrc_module_lacks("shares"))
		return usrc_fail(err, "The loaded module was built without shares: use usrcache_peer_export(), or ask an admin for a module that has them.");
	switch (err) {
	case -ESTALE:
		return usrc_fail(err, "The share was removed, its owner has gone or changed its credentials, or the token is not a share's: get a new one from the owner.");
	case -EACCES:
		return usrc_fail(err, "The share is another user's: have the owner share with USRCACHE_PEER_ANY_USER.");
	case -ERANGE:
		return usrc_fail(err, "The offset and length reach outside the share: the offset counts from its first byte.");
	case -EOPNOTSUPP:
		return usrc_fail(err, "Shares need the module, and a peer that offers USRCACHE_PEER_MAP and the rights asked: see usrcache_peer_query(), and the module's peer_access and peer_any_user parameters.");
	case -EDEADLK:
		return usrc_fail(err, "Without address randomization a process can attach neither its own stack, nor the share of a relative by fork() with no exec(): turn randomization on, in gdb with \"set disable-randomization off\".");
	case -ENOSPC:
	case -EMLINK:
		return usrc_fail(-ENOMEM, "The owner has too many shares or attachments: remove some, or raise the module's max_grants or max_attachments parameter.");
	default:
		return usrc_peer_explain(err);
	}
}

int usrcache_peer_share(struct usrcache_peer *peer, void *addr, size_t len, unsigned int rights,
			struct usrcache_token *token)
{
	struct usrcache_ioc_share share = {
		.size = sizeof(share),
		.rights = (rights & SHARE_RIGHTS) | USRCACHE_PEER_READ,
		.addr = (uintptr_t)addr,
		.len = len == USRCACHE_PEER_SHARE_ALL ? USRCACHE_SHARE_TO_END : len,
	};
	union token made = {};
	int err;

	if (!peer || !token)
		return usrc_fail(-EINVAL, "The peer or the token is NULL: pass both.");
	if (rights & ~(SHARE_RIGHTS | USRCACHE_PEER_MAP) || !(rights & (USRCACHE_PEER_READ | USRCACHE_PEER_MAP)))
		return usrc_fail(-EINVAL, "The rights (%#x) are unknown, or lack USRCACHE_PEER_READ: a share can always be read.",
				 rights);
	if (transport_of(peer) != &usrc_kernel_transport)
		return usrc_share_explain(-EOPNOTSUPP);

	err = kernel_call(peer, USRCACHE_IOC_SHARE, &share);
	if (err == -EINVAL)
		return usrc_fail(err, "The range %p+%zu is empty, wraps around, or is not whole pages: round it, or use USRCACHE_PEER_SHARE_ALL.",
				 addr, len);
	if (err == -EACCES)
		return usrc_fail(err, "The process's threads differ in their ids or capabilities: share before or after changing them.");
	if (err)
		return usrc_share_explain(err);
	if (!remember(peer, share.out_id)) {
		unshare_id(peer, share.out_id);
		return usrc_fail(-ENOMEM, "No memory to note a share: free some.");
	}

	made.share.format = TOKEN_SHARE;
	made.share.writable = !!(rights & USRCACHE_PEER_WRITE);
	made.share.id = share.out_id;
	made.share.len = len == USRCACHE_PEER_SHARE_ALL ? -(uintptr_t)usrc_page_size() - share.addr : len;
	*token = made.public;
	return 0;
}

int usrcache_peer_unshare(struct usrcache_peer *peer, const struct usrcache_token *token)
{
	union token ours;
	int err;

	if (!peer || !token)
		return usrc_fail(-EINVAL, "The peer or the token is NULL: pass both.");
	ours.public = *token;
	if (ours.format != TOKEN_SHARE || !forget(peer, ours.share.id))
		return !peer->original ? 0 :
		       usrc_fail(-ESTALE, "This peer has no such share: unshare once, through the peer that made it.");
	err = unshare_id(peer, ours.share.id);
	return err ? usrc_share_explain(err) : 0;
}

static void share_free(void *arg)
{
	struct share *share = arg;

	unshare_id(share->peer, share->id);
	free(share);
}

void usrc_shares_destroy(struct usrcache_peer *peer)
{
	tdestroy(peer->shares, share_free);
}
