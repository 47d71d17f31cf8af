/* SPDX-License-Identifier: MIT */
/* The steps that a miss in device memory shares with one in host memory. */
#ifndef USRC_MISS_H
#define USRC_MISS_H

#include "cache/plan.h"
#include "cache/room.h"

/* Registrations of a range that keeps changing, before we stop trying to cache it. */
#define MAX_ATTEMPTS 3

/* Not an errno: the attempt is to be made again. */
#define AGAIN 1

#pragma GCC visibility push(hidden)

/* These need the lock. */

/* Gives a pending entry for the plan, or NULL. It may drop the lock. */
struct entry *usrc_miss_begin(struct usrcache *cache, struct kind *kind, const struct plan *plan);

/* Holds an entry that has been registered, and lets lookups find it if it can. It may drop the lock. */
void usrc_miss_finish(struct usrcache *cache, const struct usrcache_request *request,
		      struct entry *entry);

/* This does not. It calls the reg callback once, and returns 0 or a negative errno. */
int usrc_call_reg(struct usrcache *cache, const struct usrcache_request *what, void **handle);

#pragma GCC visibility pop

static inline bool is_ambiguous(const struct usrcache *cache, int err)
{
	const struct usrc_driver *driver = &settings_of(cache)->driver;

	for (size_t i = 0; i < ARRAY_SIZE(driver->ambiguous_errors); i++)
		if (err == driver->ambiguous_errors[i])
			return true;
	return false;
}

#endif
