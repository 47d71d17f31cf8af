/* SPDX-License-Identifier: MIT */
/* How a cache was set up. It never changes, needs no lock, and is inherited by a forked child. */
#ifndef USRC_CONFIG_H
#define USRC_CONFIG_H

#include <usrcache/memory.h>

#include "cache/driver.h"
#include "core/error.h"
#include "watch/client.h"

struct memory_ops;

struct cache_config {
	struct usrc_settings settings;
	struct usrcache_attr attr;	/* for its callbacks and flags */
	struct usrcache_provider providers[USRCACHE_MAX_PROVIDERS];
	struct usrc_driver driver;
	uint64_t callbacks_home;	/* usrc_loaded_at() for the dereg callback, at create */

	const struct usrc_client_ops *client_ops;
	const struct memory_ops *host_ops;
	bool pins_only;			/* its entries are watches alone: see pins.h */
	bool for_leases;		/* and are used through leases */
};

/*
 * Checks the program's @attr, and fills in the first five fields from it and the environment.
 * The caller has set the driver. Returns 0, or an error with its message.
 */
__hidden int usrc_config_read(struct cache_config *config, const struct usrcache_attr *attr);

/* Tells whether the dereg callback may run only within calls on this very cache. */
static inline bool confines_callbacks(const struct cache_config *config)
{
	return config->attr.flags & USRCACHE_DEFER_DEREG || config->driver.confine_callbacks;
}

/* Tells whether it may run inside a provider's free. */
static inline bool deregisters_in_free(const struct cache_config *config)
{
	return config->attr.flags & USRCACHE_DEREG_IN_FREE && !confines_callbacks(config);
}

static inline bool is_shortage(int err)
{
	return err == -ENOMEM || err == -ENOSPC || err == -EAGAIN;
}

/* Tells whether an error from this adapter may mean either a shortage or a bad request. */
static inline bool is_ambiguous(const struct cache_config *config, int err)
{
	for (size_t i = 0; i < ARRAY_SIZE(config->driver.ambiguous_errors); i++)
		if (err == config->driver.ambiguous_errors[i])
			return true;
	return false;
}

static inline int fail_null(const char *what)
{
	return usrc_fail(-EINVAL, "The %s argument is NULL: pass a valid pointer.", what);
}

#endif
