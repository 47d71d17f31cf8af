// SPDX-License-Identifier: MIT
/* Making a peer, choosing its transport, and handing copies to that. */
#include <string.h>

#include "peer/peer.h"
#include "watch/fork.h"

#define DEFAULT_MAX_MAPPINGS 64

int usrc_peer_explain(int err)
{
	switch (err) {
	case -ESTALE:
		return usrc_fail(err, "The token was revoked, its pages were replaced, its owner is gone, or it never was valid: get a new one from the owner.");
	case -EACCES:
		return usrc_fail(err, "The token lacks that right, or is another user's: have the owner export with the right, or with USRCACHE_PEER_ANY_USER.");
	case -ERANGE:
		return usrc_fail(err, "The offset and length reach outside the exported bytes: the offset counts from the first of them.");
	case -EFAULT:
		return usrc_fail(err, "The caller's own buffer is not mapped, or forbids the access: check its address and length.");
	case -EOPNOTSUPP:
		if (usrc_module_lacks("grants"))
			return usrc_explain_no_grants(err);
		return usrc_fail(err, "This process's transport cannot serve the token or the right: compare usrcache_peer_query() on both sides, and see the module's peer_access and peer_any_user parameters.");
	case -EMLINK:
		return usrc_fail(-ENOMEM, "The export is mapped too many times: have the owner export it again.");
	case -EBADF:
		return usrc_fail(err, "The program has closed the library's descriptor of %s: destroy this peer, and make another.",
				 USRCACHE_DEVICE);
	default:
		return usrc_fail(err, "The kernel refused (%m): check the limits on memory and open files, and that %s can be opened.",
				 USRCACHE_DEVICE);
	}
}

int usrc_peer_token_in(const struct usrcache_peer *peer, const struct usrcache_token *token,
		       union token *copy)
{
	static const unsigned char empty[sizeof(token->bytes)] = { TOKEN_EMPTY };

	if (!peer || !token)
		return usrc_fail(-EINVAL, "The peer or the token is NULL: pass both.");
	copy->public = *token;
	if (likely(copy->format == transport_of(peer)->format) ||
	    !memcmp(token->bytes, empty, sizeof(empty)))
		return 0;
	return usrc_peer_explain(copy->format == TOKEN_KERNEL || copy->format == TOKEN_CMA ?
				 -EOPNOTSUPP : -ESTALE);
}

/* The token is empty, or bad. */
static __noinline int copy_nothing(struct usrcache_peer *peer, const struct usrcache_token *token,
				   bool wants_bytes)
{
	union token ours;

	return usrc_peer_token_in(peer, token, &ours) ?: wants_bytes ? usrc_peer_explain(-ERANGE) : 0;
}

static inline int copy(struct usrcache_peer *peer, const struct usrcache_token *token,
		       size_t offset, void *buf, size_t len, bool write)
{
	if (likely(peer && token && token->bytes[0] == transport_of(peer)->format))
		return transport_of(peer)->copy(peer, token, offset, buf, len, write);
	return copy_nothing(peer, token, offset || len);
}

int usrcache_peer_read(struct usrcache_peer *peer, const struct usrcache_token *token,
		       size_t offset, void *dst, size_t len)
{
	return copy(peer, token, offset, dst, len, false);
}

int usrcache_peer_write(struct usrcache_peer *peer, const struct usrcache_token *token,
			size_t offset, const void *src, size_t len)
{
	return copy(peer, token, offset, (void *)src, len, true);
}

int usrcache_peer_query(struct usrcache_peer *peer, struct usrcache_peer_info *info)
{
	struct usrcache_peer_info ours = {};

	if (!peer)
		return usrc_fail(-EINVAL, "The peer is NULL: make one with usrcache_peer_create().");
	ours.transport = transport_of(peer)->id;
	ours.rights = transport_of(peer)->rights(peer);
	ours.features = transport_of(peer)->features;
	return usrc_copy_out(info, &ours, sizeof(ours),
			     offsetofend(struct usrcache_peer_info, reserved), "usrcache_peer_info");
}

static int read_attr(struct usrcache_peer_attr *ours, const struct usrcache_peer_attr *theirs)
{
	int err = !theirs ? 0 : usrc_copy_in(ours, sizeof(*ours), theirs,
					     offsetofend(struct usrcache_peer_attr, max_bytes),
					     "usrcache_peer_attr");

	if (!err && (ours->flags || (unsigned int)ours->transport > USRCACHE_TRANSPORT_CMA))
		return usrc_fail(-EINVAL, "struct usrcache_peer_attr has an unknown flag or transport: zero its flags, and use USRCACHE_TRANSPORT_*.");
	return err;
}

static int choose_transport(struct usrcache_peer *peer, const struct usrcache_peer_attr *attr)
{
	int err;

	settings_of(peer)->transport = &usrc_cma_transport;
	if (attr->transport == USRCACHE_TRANSPORT_CMA)
		return 0;
	err = usrc_kernel_open(peer, attr);
	if (!err)
		settings_of(peer)->transport = &usrc_kernel_transport;
	return err == -ENODEV && attr->transport == USRCACHE_TRANSPORT_AUTO ? 0 : err;
}

static void peer_free(struct usrcache_peer *peer)
{
	usrc_fork_free(peer, sizeof(struct peer_settings), sizeof(*peer));
}

int usrcache_peer_create(const struct usrcache_peer_attr *attr, struct usrcache_peer **peer)
{
	struct usrcache_peer_attr ours = {};
	struct usrcache_peer *made;
	int err = read_attr(&ours, attr);

	if (err)
		return err;
	if (!peer)
		return usrc_fail(-EINVAL, "The peer argument is NULL: pass a valid pointer.");
	made = usrc_fork_alloc(sizeof(struct peer_settings), sizeof(*made));
	if (made)
		err = choose_transport(made, &ours);
	else
		err = usrc_fail(-ENOMEM, "No memory for a peer: free some.");
	if (err) {
		peer_free(made);
		return err;
	}
	settings_of(made)->max_mappings = ours.max_mappings ?: DEFAULT_MAX_MAPPINGS;
	made->original = true;
	*peer = made;
	return 0;
}

int usrcache_peer_destroy(struct usrcache_peer *peer)
{
	if (!peer)
		return 0;
	usrc_mappings_destroy(peer);
	usrc_shares_destroy(peer);
	usrc_exports_destroy(peer);
	usrcache_destroy_ex(settings_of(peer)->pins, USRCACHE_DESTROY_FORCE);
	peer_free(peer);
	return 0;
}
