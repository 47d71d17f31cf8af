/* SPDX-License-Identifier: MIT */
/* Inside a peer: what is common to the transports, and what each must provide. */
#ifndef USRC_PEER_H
#define USRC_PEER_H

#include <pthread.h>
#include <sys/types.h>
#include <usrcache/peer.h>

#include "cache/pins.h"
#include "core/error.h"
#include "core/list.h"

enum token_format {
	TOKEN_KERNEL = 1,
	TOKEN_CMA = 2,
	TOKEN_EMPTY = 3,	/* no bytes, so there is nothing to ask the owner */
	TOKEN_SHARE = 4,
};

union token {
	struct usrcache_token public;
	struct usrcache_grant_token grant;	/* our head is its tag */
	struct {
		uint8_t format;
		uint8_t slot[3];	/* of the owner's record, low byte first */
		int32_t pid;		/* from here on, CMA only */
		uint64_t record;
		uint64_t secret[2];
	};
	struct {
		uint8_t format;
		uint8_t writable;
		uint8_t zero[6];
		uint64_t id;
		uint64_t len;
	} share;
};

_Static_assert(sizeof(union token) == sizeof(struct usrcache_token), "tokens never grow");

/* What a CMA peer reads out of the owner. This layout is part of TOKEN_CMA. */
struct terms {
	union token token;	/* zero once revoked */
	uint64_t addr, len;
	uint32_t rights, uid;
};

/* An export. It never moves. */
struct record {
	struct terms terms;
	const struct usrcache_reg *pin;	/* with the KERNEL transport */
	uint32_t slot;
	bool exported;		/* set by its maker; cleared under the peer's lock */
	struct record *next_free;
};

#define RECORD_CHUNKS 16

/* What a token has for its slot if it is through a gate. No record gets that far. */
#define GATED_SLOT 0xffffff

/* Not an errno: the export needs an ordinary grant. */
#define NOT_GATED 1

/* An export through a gate. It belongs to the thread that has taken the gate. */
struct gated_export {
	/* These are atomic, since any thread may come to revoke it. */
	uint64_t key;		/* zero unless it is exported, and not yet claimed */
	uint64_t secret;
	uint32_t context, grant;

	const struct usrcache_reg *pin;
	size_t nr_keys;
	uint64_t keys[59];	/* random, for later exports; with these it is 512 bytes */
};

/* A forked child finds this zero, and the records unmapped. */
struct usrcache_peer {
	struct usrc_device *device;	/* that of its pins, once we have asked for it; atomic */
	bool original;		/* not a child's */

	pthread_mutex_t lock;
	uint32_t nr_records;
	struct record *chunks[RECORD_CHUNKS];
	struct record *free;

	/* map.c and share.c. This lock is held over malloc(), and the other never is. */
	pthread_mutex_t map_lock;
	void *by_token, *by_addr;
	struct list idle;
	size_t nr_idle;
	void *shares;

	struct gated_export gated[USRCACHE_GATES] __aligned(CACHE_LINE);
};

struct transport {
	enum usrcache_transport id;
	enum token_format format;
	unsigned int features;
	unsigned int (*rights)(struct usrcache_peer *peer);
	/* The terms are filled in, and so is the head of their token. */
	int (*export)(struct usrcache_peer *peer, struct record *record);
	int (*revoke)(struct usrcache_peer *peer, struct record *record);
	int (*copy)(struct usrcache_peer *peer, const struct usrcache_token *token, size_t offset,
		    void *buf, size_t len, bool write);
};

/* What a forked child inherits. It is constant, and lies just before the peer. */
struct peer_settings {
	const struct transport *transport;
	struct usrcache *pins;		/* with the KERNEL transport */
	size_t max_mappings;
};

static inline struct peer_settings *settings_of(const struct usrcache_peer *peer)
{
	return (struct peer_settings *)peer - 1;
}

static inline const struct transport *transport_of(const struct usrcache_peer *peer)
{
	return settings_of(peer)->transport;
}

/* Returns NULL if this is a forked child that cannot open the device. */
static inline struct usrc_device *device_of(struct usrcache_peer *peer)
{
	struct usrc_device *device = load_acquire(&peer->device);

	if (unlikely(!device)) {
		device = usrc_pins_device(settings_of(peer)->pins);
		store_release(&peer->device, device);
	}
	return device;
}

static inline int kernel_call(struct usrcache_peer *peer, unsigned long command, void *arg)
{
	struct usrc_device *device = device_of(peer);

	return device ? usrc_device_call(device, command, arg) : -ENODEV;
}

#pragma GCC visibility push(hidden)

extern const struct transport usrc_kernel_transport, usrc_cma_transport;

/* Sets the message for an error whose meaning <usrcache/peer.h> fixes, and returns it. */
int usrc_peer_explain(int err);
/* The same for the calls of shares. */
int usrc_share_explain(int err);
/* Fails unless this peer's transport serves the token, or the token is empty. */
int usrc_peer_token_in(const struct usrcache_peer *peer, const struct usrcache_token *token,
		       union token *copy);

/* Tells whether the loaded module was built without "grants" or "shares". It is for messages. */
bool usrc_module_lacks(const char *part);
/* Sets the message that says that the module has no grants, and returns @err. */
int usrc_explain_no_grants(int err);

int usrc_kernel_open(struct usrcache_peer *peer, const struct usrcache_peer_attr *attr);

/* Sets the message for an error from usrc_pins_get(), and returns what the caller is told. */
int usrc_kernel_explain_watch(int err, const struct terms *terms);

/* Returns 0, NOT_GATED, or an error with its message. It ignores the token in @terms. */
int usrc_gated_export(struct usrcache_peer *peer, const struct terms *terms, union token *token);
/* Returns the number of a token's gate, or -1. Only one caller gets it, and must revoke it. */
int usrc_gated_claim(struct usrcache_peer *peer, const union token *token);
int usrc_gated_revoke(struct usrcache_peer *peer, unsigned int number);
void usrc_gated_destroy(struct usrcache_peer *peer);

void usrc_exports_destroy(struct usrcache_peer *peer);
void usrc_shares_destroy(struct usrcache_peer *peer);
void usrc_mappings_destroy(struct usrcache_peer *peer);

#pragma GCC visibility pop

#endif
