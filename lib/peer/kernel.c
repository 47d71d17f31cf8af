// SPDX-License-Identifier: MIT
/* The transport through the module: a cached watch, and a grant for each export. */
#include "peer/peer.h"

_Static_assert(SAME_VALUE(USRCACHE_PEER_READ, USRCACHE_GRANT_READ) &&
	       SAME_VALUE(USRCACHE_PEER_WRITE, USRCACHE_GRANT_WRITE) &&
	       SAME_VALUE(USRCACHE_PEER_MAP, USRCACHE_GRANT_MAP) &&
	       SAME_VALUE(USRCACHE_PEER_ANY_USER, USRCACHE_GRANT_ANY_USER),
	       "rights pass straight through");

/* A watch can die between our finding it and granting on it. */
#define MAX_ATTEMPTS 3

static unsigned int kernel_rights(struct usrcache_peer *peer)
{
	struct usrcache_ioc_info info = { .size = sizeof(info) };

	return kernel_call(peer, USRCACHE_IOC_INFO, &info) ? 0 : info.out_rights;
}

static int no_reg(void *ctx, const struct usrcache_request *what, void **handle)
{
	(void)what;
	*handle = ctx;
	return 0;
}

static int no_dereg(void *ctx, void *handle)
{
	(void)ctx;
	(void)handle;
	return 0;
}

int usrc_kernel_open(struct usrcache_peer *peer, const struct usrcache_peer_attr *attr)
{
	const struct usrcache_attr watches = {
		.size = sizeof(watches),
		.name = "peer",
		.reg = no_reg,
		.dereg = no_dereg,
		.monitor = USRCACHE_MONITOR_KERNEL,
		.max_entries = attr->max_entries,
		.max_bytes = attr->max_bytes,
	};
	int err = usrcache_create(&watches, &peer->watches);

	if (err)
		return err;
	peer->monitor = usrc_cache_monitor(peer->watches);
	if (kernel_rights(peer))
		return 0;
	usrcache_destroy(peer->watches);
	peer->watches = NULL;
	return usrc_fail(-ENODEV, "The module has peer access turned off: ask an admin to set its peer_access parameter.");
}

static int explain_watch(int err, const struct terms *terms)
{
	switch (err) {
	case -EINVAL:
		return err;
	case -EACCES:
		return usrc_fail(err, "The range's protection forbids the rights asked (%#x): export read-only memory without USRCACHE_PEER_WRITE.",
				 terms->rights);
	case -EOPNOTSUPP:
		return usrc_fail(err, "The range is device memory, a peer's mapping, or a disk file to be written: copy it to ordinary memory first.");
	case -EAGAIN:
		return usrc_fail(err, "The range's pages keep being replaced: export it when no other thread is changing it.");
	case -EFBIG:
	case -EDQUOT:
	case -ENOSPC:
	case -EMLINK:
	case -ENOMEM:
		usrc_set_error(err, "Cannot pin %zu bytes (%m): revoke some exports, or raise the memlock limit (ulimit -l) or the module's max_* parameters.",
			       (size_t)terms->len);
		return -ENOMEM;
	default:
		return usrc_peer_explain(err);
	}
}

static int kernel_export(struct usrcache_peer *peer, struct record *record)
{
	struct terms *terms = &record->terms;
	struct usrcache_ioc_grant grant = {
		.size = sizeof(grant),
		.rights = terms->rights,
		.addr = terms->addr,
		.len = terms->len,
		.tag = terms->token.grant.tag,
	};
	int err = -ESTALE;

	for (int i = 0; i < MAX_ATTEMPTS && err == -ESTALE; i++) {
		uint64_t id;

		err = usrc_get_watch(peer->watches, (void *)(uintptr_t)terms->addr, terms->len,
				     terms->rights & USRCACHE_PEER_WRITE, &record->reg, &id);
		if (err)
			return explain_watch(err, terms);
		grant.id = id;
		err = kernel_call(peer, USRCACHE_IOC_GRANT, &grant);
		if (!err) {
			terms->token.grant = grant.out_token;
			return 0;
		}
		usrcache_put(peer->watches, record->reg);
	}
	if (err == -EOPNOTSUPP)
		return usrc_peer_explain(err);
	return explain_watch(err == -ESTALE ? -EAGAIN : err, terms);
}

static void kernel_revoke(struct usrcache_peer *peer, struct record *record)
{
	struct usrcache_ioc_revoke revoke = {
		.size = sizeof(revoke),
		.token = record->terms.token.grant,
	};

	/* It fails only if the grant has ended already. */
	kernel_call(peer, USRCACHE_IOC_REVOKE, &revoke);
	usrcache_put(peer->watches, record->reg);
}

static int kernel_copy(struct usrcache_peer *peer, const struct usrcache_token *token,
		       size_t offset, void *buf, size_t len, bool write)
{
	const union token ours = { *token };
	struct usrcache_ioc_copy copy = {
		.size = sizeof(copy),
		.flags = write ? USRCACHE_COPY_WRITE : 0,
		.token = ours.grant,
		.offset = offset,
		.addr = (uintptr_t)buf,
		.len = len,
	};
	int err = kernel_call(peer, USRCACHE_IOC_COPY, &copy);

	return err ? usrc_peer_explain(err) : 0;
}

const struct transport usrc_kernel_transport = {
	.id = USRCACHE_TRANSPORT_KERNEL,
	.format = TOKEN_KERNEL,
	.features = USRCACHE_PEER_SEES_REPLACEMENT | USRCACHE_PEER_REVOKE_WAITS,
	.rights = kernel_rights,
	.export = kernel_export,
	.revoke = kernel_revoke,
	.copy = kernel_copy,
};
