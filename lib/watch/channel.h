/* SPDX-License-Identifier: MIT */
/*
 * A channel is an open of the device that several clients share.
 *
 * Whoever reads the device gets the deaths of all of them. A watch's cookie says whose
 * it is, and the reader leaves the others' in their mailboxes. All clients look at the
 * same counter, so each of them knows when to empty its own.
 */
#ifndef USRC_CHANNEL_H
#define USRC_CHANNEL_H

#include "core/list.h"
#include "core/thread.h"
#include "watch/device.h"

/* How much of a cookie is the client's own. The rest is the number of its mailbox. */
#define USRC_COOKIE_BITS 48
#define USRC_MAX_MAILBOXES (1U << (64 - USRC_COOKIE_BITS))

struct usrc_channel {
	struct usrc_device device;

	pthread_mutex_t lock;		/* guards the rest, and every mailbox */
	struct list mailboxes;
	uint32_t next_number;
	uint64_t changes_read;		/* the counter, from before the last complete read */
};

struct usrc_mailbox {
	struct usrc_channel *channel;	/* NULL while it is not attached */
	uint32_t number;

	struct list link;
	uint64_t *cookies;		/* each has its cause in place of the mailbox's number */
	size_t count, capacity;
	bool overflowed;		/* a death could not be stored */
};

/* Called with the channel's lock, so it must not use the channel. */
typedef void (*usrc_death_fn)(void *arg, uint64_t cookie, enum usrcache_cause cause);

#pragma GCC visibility push(hidden)

/*
 * The caller must keep these four from running at once on one channel. A channel is
 * closed when its last mailbox is detached, and usrc_channel_detach() then returns true.
 */
int usrc_channel_open(struct usrc_mailbox *first);
bool usrc_channel_attach(struct usrc_channel *channel, struct usrc_mailbox *mailbox);
bool usrc_channel_detach(struct usrc_mailbox *mailbox);
bool usrc_channel_is_shared(const struct usrc_mailbox *mailbox);

/*
 * Calls @died for each of the mailbox's watches that has died by the time that the
 * counter showed @changes. Returns how many deaths it read from the device, for any
 * mailbox; -ENOMEM if some of this one's went unrecorded; or -EBADF if none ever will be.
 */
long usrc_channel_collect(struct usrc_mailbox *mailbox, uint64_t changes, usrc_death_fn died,
			  void *arg);

#pragma GCC visibility pop

static inline const uint64_t *usrc_channel_counter(const struct usrc_channel *channel)
{
	return (const uint64_t *)&channel->device.page->changes;
}

#endif
