// SPDX-License-Identifier: MIT
#include <errno.h>

#include "buffer.h"
#include "owner.h"
#include "peers.h"

static struct usrcache_peer *peer_for(const struct offer *offer)
{
	struct usrcache_peer *peer;

	if (offer->why_not[0])
		trial_end(NOT_TRIED, "%s", offer->why_not);
	trial_step("making a peer");
	peer = module_peer();
	if (!peer)
		trial_end(NOT_TRIED, "%s", usrcache_last_error());
	return peer;
}

static void succeed(int err)
{
	/* That is the answer between a parent and its child, if addresses are not randomized. */
	if (err)
		trial_end(err == -EDEADLK ? NOT_TRIED : FAILED, "%s", usrcache_last_error());
}

static void expect(bool right, const char *what)
{
	if (!right)
		trial_end(WRONG_BYTES, "%s", what);
}

static bool is_current(const struct owner *owner, const void *bytes)
{
	trial_step("reading the other process's bytes");
	return pattern_count(bytes, 0, owner->len, owner->pattern) == owner->len;
}

static void check_export(const void *unused, void *nothing)
{
	struct owner *owner = owner_start(buffer_len());
	struct usrcache_peer *peer = peer_for(&owner->export);
	const struct usrcache_token *token = &owner->export.token;
	char *copy = buffer_map(NULL, owner->len);
	unsigned int pattern = pattern_new();
	int err;

	(void)unused;
	(void)nothing;
	trial_step("copying from an export");
	succeed(usrcache_peer_read(peer, token, 0, copy, owner->len));
	expect(is_current(owner, copy), "A read of an export gave wrong bytes.");

	trial_step("copying to an export");
	pattern_fill(copy, 0, owner->len, pattern);
	succeed(usrcache_peer_write(peer, token, 0, copy, owner->len));
	expect(owner_sees(owner, pattern), "A write to an export left wrong bytes.");

	owner_replace(owner);
	trial_step("copying from a stale export");
	err = usrcache_peer_read(peer, token, 0, copy, owner->len);
	expect(err, "A read of an export succeeded after its pages were replaced.");
	succeed(err == -ESTALE ? 0 : err);
}

static void check_share(const void *unused, void *nothing)
{
	struct owner *owner = owner_start(buffer_len());
	struct usrcache_peer *peer = peer_for(&owner->share);
	unsigned int pattern = pattern_new();
	void *view;

	(void)unused;
	(void)nothing;
	trial_step("attaching a share");
	succeed(usrcache_peer_attach(peer, &owner->share.token, (uintptr_t)owner->buffer, owner->len, &view));
	expect(is_current(owner, view), "An attachment showed wrong bytes.");

	owner_replace(owner);
	expect(is_current(owner, view), "An attachment did not show the owner's new pages.");
	pattern_fill(view, 0, owner->len, pattern);
	expect(owner_sees(owner, pattern), "Stores to an attachment did not reach the owner.");
}

const struct peer_check peer_checks[] = {
	{ "export", "a peer reads and writes it, and is refused once its pages are replaced", check_export },
	{ "share", "a peer loads and stores, and follows the owner to its new pages", check_share },
};
