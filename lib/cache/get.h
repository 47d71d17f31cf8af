/* SPDX-License-Identifier: MIT */
/* Gets and puts that take the cache's lock. Call these without it. */
#ifndef USRC_GET_H
#define USRC_GET_H

#include "cache/cache.h"

#pragma GCC visibility push(hidden)

/*
 * Checks a request, looks again, and registers if need be. It sets the message for an error.
 * @front is the handle through which the get has come, or NULL.
 */
int usrc_get_locked(struct usrcache *cache, const struct front *front, struct usrcache_request *request,
		    const struct usrcache_reg **reg);

/* The same for a request that is known to be good. It sets no message. */
int usrc_find_or_register(struct usrcache *cache, struct usrcache_request *request,
			  const struct usrcache_reg **reg);

/* Counts a put under the lock. With @evict, the entry ends if that was its last. */
void usrc_put_locked(struct usrcache *cache, const struct usrcache_reg *reg, bool evict);

/*
 * Does what is left of a put that was counted with no lock. If that count was @thread's, it also
 * notes there that the put is done. The entry may have been freed and reused meanwhile. That is
 * safe, because this acts only on an entry that nobody holds, and does what its last put would.
 */
void usrc_finish_put(struct usrcache *cache, const struct usrcache_reg *reg, struct cache_thread *thread);

/* Does usrc_identity_check_in_turn() on behalf of a hit, and deregisters what that finds freed. */
void usrc_check_some_identities(struct usrcache *cache, size_t count);

#pragma GCC visibility pop

static inline int request_copy_in(struct usrcache_request *ours,
				  const struct usrcache_request *theirs)
{
	if (likely(theirs && theirs->size == sizeof(*ours))) {
		*ours = *theirs;
		return 0;
	}
	return usrc_copy_in(ours, sizeof(*ours), theirs, offsetofend(struct usrcache_request, arg),
			    "usrcache_request");
}

#endif
