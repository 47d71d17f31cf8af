/* SPDX-License-Identifier: MIT */
/*
 * A cache of pins: watches alone, with nothing registered. It serves a peer's exports, and the
 * monitor for libfabric. Only an entry of exactly the same pages serves a request, so that only
 * the fate of a user's own pages can end that user's pin.
 *
 * Its limits, eviction, forks and statistics are those of any cache. usrcache_put() releases a
 * pin, and usrcache_destroy_ex() ends the cache.
 */
#ifndef USRC_PINS_H
#define USRC_PINS_H

#include <usrcache/cache.h>

#include "watch/gate.h"

/* What the handle of a registration points to, in such a cache. */
struct usrc_pin {
	uint64_t watch;				/* its id, which stays here after its death */
	union {
		struct usrc_gated_grant gated;	/* its holders use this with no lock */
		struct {			/* instead, in a cache for leases */
			size_t leases;
			uint64_t serial;	/* no other pin of the cache has had it */
		};
	};
};

/*
 * An interest in a pin that does not hold it, so the cache may evict it at any time. The pin ends
 * with its last lease. The caller must keep a cache's calls on leases from running at once.
 */
struct usrc_lease {
	const struct usrcache_reg *reg;
	uint64_t serial;
};

/*
 * Both return 0, or set a message and return -ENODEV, -EINVAL or -ENOMEM. The first takes limits
 * as struct usrcache_attr does. The second takes them from the environment or the defaults,
 * and its cache never runs another cache's callbacks.
 */
__hidden int usrc_pins_create(const char *name, size_t max_entries, size_t max_bytes,
			      struct usrcache **cache);
int usrc_leases_create(const char *name, struct usrcache **cache);

/* This process's open of the module, or NULL. */
__hidden struct usrc_device *usrc_pins_device(struct usrcache *cache);

/*
 * Holds a pin of the pages under a range. It sets no message. An error is the module's, -EINVAL,
 * -ENOMEM, or -EBADF if the module cannot be reached.
 */
__hidden int usrc_pins_get(struct usrcache *cache, const void *addr, size_t len, bool write,
			   const struct usrcache_reg **reg);

/* Starts a lease, for writing if the memory allows that. Returns false if there is no pin to be had. */
bool usrc_lease_start(struct usrcache *cache, const void *addr, size_t len, struct usrc_lease *lease);
void usrc_lease_end(struct usrcache *cache, const struct usrc_lease *lease);

/*
 * Tells whether the pin is still there, and so its pages are those that are mapped. If this
 * @is_a_use, the pin is then the last to be evicted.
 */
bool usrc_lease_is_good(struct usrcache *cache, const struct usrc_lease *lease, bool is_a_use);

/* Returns a count that rises whenever a lease stops being good, other than by usrc_lease_end(). */
uint64_t usrc_leases_lost(struct usrcache *cache);

static inline struct usrc_pin *usrc_pin_of(const struct usrcache_reg *reg)
{
	return reg->handle;
}

#endif
