// SPDX-License-Identifier: MIT
/*
 * Exports through a gate, which ask nothing of the module once their pages are cached.
 *
 * Whatever cannot go this way gets an ordinary grant: the right to map or another user's
 * access, an export while every gate is open, and one after the effective uid has changed. So
 * does the first after the pages' protection may have changed, which only the module can check.
 */
#include <sys/random.h>

#include "core/pages.h"
#include "peer/peer.h"

static const union token gated_head = {
	.format = TOKEN_KERNEL,
	.slot = { GATED_SLOT & 0xff, GATED_SLOT >> 8 & 0xff, GATED_SLOT >> 16 },
};

/* Returns a key for gate @number, or 0. A system call for each would double an export's cost. */
static uint64_t next_key(struct gated_export *export, unsigned int number)
{
	if (unlikely(!export->nr_keys)) {
		if (syscall(SYS_getrandom, export->keys, sizeof(export->keys), GRND_NONBLOCK) !=
		    sizeof(export->keys))
			return 0;
		export->nr_keys = ARRAY_SIZE(export->keys);
	}
	return export->keys[--export->nr_keys] / USRCACHE_GATES * USRCACHE_GATES + number;
}

/* Returns the gated grant of a pin that we hold, or NULL if it cannot serve this thread. */
static const struct usrc_gated_grant *grant_of(struct usrc_device *device, struct usrc_pin *pin,
					       bool write)
{
	struct usrc_gated_grant *grant = &pin->gated;

	if (unlikely(READ_ONCE(grant->protections[write]) != usrc_protections(device)))
		return NULL;
	if (unlikely(!load_acquire(&grant->made)) &&
	    !usrc_gated_grant_make(device, grant, pin->watch, gated_head.grant.tag))
		return NULL;
	return grant->uid == geteuid() ? grant : NULL;
}

static int export_through(struct usrcache_peer *peer, struct usrc_device *device,
			  unsigned int number, const struct terms *terms, union token *token)
{
	struct usrcache *pins = settings_of(peer)->pins;
	struct gated_export *export = &peer->gated[number];
	uint64_t key = next_key(export, number);
	const struct usrc_gated_grant *grant;
	int err;

	if (!key)
		return NOT_GATED;
	err = usrc_pins_get(pins, (void *)(uintptr_t)terms->addr, terms->len,
			    terms->rights & USRCACHE_PEER_WRITE, &export->pin);
	if (err)
		return usrc_kernel_explain_watch(err, terms);
	grant = grant_of(device, usrc_pin_of(export->pin), terms->rights & USRCACHE_PEER_WRITE);
	if (!grant) {
		usrcache_put(pins, export->pin);
		return NOT_GATED;
	}

	token->grant = grant->token;
	token->grant.secret[1] = key;
	/* The pin starts at the range's first page. */
	usrc_gate_open(device, &token->grant, terms->addr & (usrc_page_size() - 1), terms->len,
		       terms->rights);
	WRITE_ONCE(export->context, token->grant.context);
	WRITE_ONCE(export->grant, token->grant.grant);
	WRITE_ONCE(export->secret, token->grant.secret[0]);
	/* Pairs with the acquire in usrc_gated_claim(). */
	store_release(&export->key, key);
	return 0;
}

int usrc_gated_export(struct usrcache_peer *peer, const struct terms *terms, union token *token)
{
	struct usrc_device *device = device_of(peer);
	int number = device ? usrc_gate_take(device) : -1, err;

	if (number < 0)
		return NOT_GATED;
	err = export_through(peer, device, number, terms, token);
	if (err)
		usrc_gate_return(device, number);
	return err;
}

int usrc_gated_claim(struct usrcache_peer *peer, const union token *token)
{
	uint64_t key = token->grant.secret[1];
	unsigned int number = key % USRCACHE_GATES;
	struct gated_export *export = &peer->gated[number];

	/*
	 * The other fields may already belong to a later export. Then the key has changed
	 * too, and the exchange below fails.
	 */
	if (!key || load_acquire(&export->key) != key || token->grant.tag != gated_head.grant.tag ||
	    READ_ONCE(export->context) != token->grant.context ||
	    READ_ONCE(export->grant) != token->grant.grant ||
	    READ_ONCE(export->secret) != token->grant.secret[0])
		return -1;
	return __atomic_compare_exchange_n(&export->key, &key, 0, false, __ATOMIC_RELAXED,
					   __ATOMIC_RELAXED) ? (int)number : -1;
}

int usrc_gated_revoke(struct usrcache_peer *peer, unsigned int number)
{
	struct usrc_device *device = device_of(peer);

	usrc_gate_close(device, number);
	usrcache_put(settings_of(peer)->pins, peer->gated[number].pin);
	usrc_gate_return(device, number);
	return READ_ONCE(device->lost) ? usrc_peer_explain(-EBADF) : 0;
}

void usrc_gated_destroy(struct usrcache_peer *peer)
{
	for (unsigned int number = 0; number < USRCACHE_GATES; number++)
		if (peer->gated[number].key)
			usrc_gated_revoke(peer, number);
}
