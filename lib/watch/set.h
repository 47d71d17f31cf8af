/* SPDX-License-Identifier: MIT */
/*
 * A set of watches, for a client that registers nothing itself: peer copy, and the
 * monitor for libfabric. Users of exactly the same pages share a watch, and no others
 * do, so that only the fate of its own pages can kill it. Every call is thread-safe.
 * In a forked child a set is empty, and the parent's entries must not be used.
 */
#ifndef USRC_SET_H
#define USRC_SET_H

#include "watch/gate.h"
#include "watch/settings.h"

struct usrc_set;
struct usrc_set_entry;

enum usrc_set_policy {
	/* A watch stays after its last put, until its room is needed or the process forks. */
	USRC_SET_KEEP_IDLE,
	/* A watch ends at its last put. Before that, it may be killed for those same reasons. */
	USRC_SET_REVOCABLE,
};

/*
 * The limits are as in struct usrcache_attr. Returns 0, or sets a message and returns
 * -ENODEV, -EINVAL or -ENOMEM.
 */
int usrc_set_create(const char *name, enum usrc_set_policy policy, size_t max_entries,
		    size_t max_bytes, struct usrc_set **set);
void usrc_set_destroy(struct usrc_set *set);

const struct usrc_settings *usrc_set_settings(const struct usrc_set *set);

/* This process's open of the device, or NULL. */
__hidden struct usrc_device *usrc_set_device(struct usrc_set *set);

/*
 * Holds a watch of the pages under a range, and gives its id. It sets no message. An
 * error is the module's, -EBADF if it cannot be reached, or -EAGAIN if the pages keep
 * changing. A revocable set gives -EBUSY if it has no room, or the process is forking.
 */
int usrc_set_get(struct usrc_set *set, const void *addr, size_t len, bool write,
		 struct usrc_set_entry **entry, uint64_t *id);
void usrc_set_put(struct usrc_set *set, struct usrc_set_entry *entry);

/* Where the holders of an entry keep its watch's gated grant. */
__hidden struct usrc_gated_grant *usrc_set_gated_grant(struct usrc_set_entry *entry);

/* Tells whether the pages of an entry that is held are still those that are mapped. */
bool usrc_set_is_alive(struct usrc_set *set, struct usrc_set_entry *entry);

/* Returns a count that rises whenever an entry stops being alive. */
uint64_t usrc_set_deaths(struct usrc_set *set);

#endif
