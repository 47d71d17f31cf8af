/* SPDX-License-Identifier: MIT */
/*
 * Who evicts when a quota is full.
 *
 * A client that needs room takes it from those that use more than it does, and otherwise evicts
 * its own entries. That alone would let a client that has gone quiet keep half for ever. So each
 * time that a client has replaced all of its own entries, it takes a little from the others too.
 */
#ifndef USRC_BALANCE_H
#define USRC_BALANCE_H

#include "watch/client.h"

/* What a client will ask of the others. It decides with its lock, and asks without. */
struct usrc_claim {
	enum usrc_quota_kind kind;
	size_t spare_up_to;	/* those that use no more than this give nothing */
	size_t amount;
	bool no_callbacks;	/* the caller may set this: the room then comes free only later */
};

#pragma GCC visibility push(hidden)

/*
 * Returns false if the client should ask nothing, to add @more to the @used that it has. Set
 * @desperate if it has found no idle entry of its own.
 */
bool usrc_balance_claim(struct usrc_client *client, enum usrc_quota_kind kind, size_t used,
			size_t more, bool desperate, struct usrc_claim *claim);

/* May run other clients' callbacks, so no lock may be held. */
void usrc_balance_take(struct usrc_client *client, const struct usrc_claim *claim);

#pragma GCC visibility pop

#endif
