/* SPDX-License-Identifier: MIT */
/* A client's watches: making them within the budget, and hearing of their deaths. */
#ifndef USRC_WATCH_H
#define USRC_WATCH_H

#include "watch/client.h"

struct usrc_watch {
	uint64_t id;		/* 0: there is none */
	bool write;
	bool shared;		/* it is known to have no private page, which a fork would copy */
	bool on_own_channel;
	bool kept;		/* it must be removed even after its death */
};

/* Whole pages, and the value of USRC_COOKIE_BITS bits that watch_died() will be given. */
struct usrc_watch_range {
	uintptr_t addr;
	size_t len;
	uint64_t cookie;
};

/*
 * Clients make a cookie of an entry's index, and a count of that entry's uses, so that a
 * late death does not hit the next use. Every call collects before it reuses an entry,
 * so the count cannot wrap while a death is on its way.
 */
#define USRC_COOKIE_INDEX_BITS 30

static inline uint32_t usrc_cookie_index(uint64_t cookie)
{
	return cookie & ((1U << USRC_COOKIE_INDEX_BITS) - 1);
}

static inline uint64_t usrc_cookie_next(uint64_t cookie)
{
	return (cookie + (1U << USRC_COOKIE_INDEX_BITS)) & ((1ULL << USRC_COOKIE_BITS) - 1);
}

enum usrc_watch_flags {
	USRC_WATCH_WRITE = 1,
	USRC_WATCH_OR_READ = 2,		/* settle for reading if the mapping cannot be written */
	USRC_WATCH_RECLAIM = 4,		/* at a limit, idle entries give way; hold no lock */
	USRC_WATCH_REQUIRED = 8,	/* and the client's own do at max_overlap too */
	USRC_WATCH_MAY_KEEP = 16,	/* if it is large, leave unpinning it to usrc_watch_remove() */
};

#pragma GCC visibility push(hidden)

/* Returns 0, an error of USRCACHE_IOC_WATCH, or -EBADF if the client has no usable open. */
int usrc_watch_add(struct usrc_client *client, struct usrc_watch *watch,
		   const struct usrc_watch_range *range, unsigned int flags);

/* Does nothing if there is no watch. */
void usrc_watch_remove(struct usrc_client *client, struct usrc_watch *watch);

/* The rest need the client's lock. */

/*
 * Replaces a watch that usrc_client_unshare() left behind by one on the client's own
 * channel. Deaths may be reported meanwhile. After an error there is no watch.
 */
int usrc_watch_move(struct usrc_client *client, struct usrc_watch *watch,
		    const struct usrc_watch_range *range);

void usrc_watch_collect_changes(struct usrc_client *client, uint64_t changes);

#pragma GCC visibility pop

/* A client calls this when it hears of the death. */
static inline void usrc_watch_note_death(struct usrc_watch *watch)
{
	if (!watch->kept)
		watch->id = 0;
}

static inline bool usrc_watch_must_move(const struct usrc_client *client,
					const struct usrc_watch *watch)
{
	return client->mailbox == &client->own && watch->id && !watch->on_own_channel;
}

/* Reports every watch of the client's that has died of a change that began before now. */
static inline void usrc_watch_collect(struct usrc_client *client)
{
	/* Loaded first: a change that comes while we read leaves the two unequal. */
	uint64_t changes = load_acquire(client->changes);

	if (changes != client->changes_collected)
		usrc_watch_collect_changes(client, changes);
}

#endif
