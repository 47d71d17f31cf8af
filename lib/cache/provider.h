/* SPDX-License-Identifier: MIT */
/* Asking a cache's providers. They are the program's code, so hold no lock. */
#ifndef USRC_PROVIDER_H
#define USRC_PROVIDER_H

#include "cache/config.h"

struct providers {
	const struct cache_config *config;	/* it has the callbacks */
	uint64_t failures;			/* atomic */

	/* The cache's lock guards these. */
	uint64_t devices_met[USRCACHE_MAX_PROVIDERS];	/* a bit for each */
	size_t capacity;			/* what a cache should keep of them all, or 0 */
	size_t least_capacity;			/* the same of the smallest */
	uint64_t max_freed;			/* what it may keep if it cannot let go at a free, or 0 */
};

#pragma GCC visibility push(hidden)

/*
 * Finds the allocation that holds @addr. Returns its provider's number, 0 for host memory, or
 * -EIO if no provider claims it and one of them could not tell.
 */
int usrc_providers_query(struct providers *providers, uintptr_t addr,
			 struct usrcache_allocation *allocation);

/* Tells whether a range that was found to start in host memory may have device memory in it. */
bool usrc_providers_claim_part(struct providers *providers, uintptr_t start, uintptr_t end);

int usrc_provider_prepare(struct providers *providers, unsigned int number,
			  const struct usrcache_allocation *allocation);

/* Adds an allocation's GPU to the capacity, unless it is there. This one needs the cache's lock. */
void usrc_providers_meet(struct providers *providers, unsigned int number,
			 const struct usrcache_allocation *allocation);

/* Stands in for a provider's identify. */
int usrc_provider_query_id(const struct usrcache_provider *provider, uintptr_t addr, uint64_t *id);

#pragma GCC visibility pop

/* Providers are numbered from 1. */
static inline const struct usrcache_provider *provider_at(const struct cache_config *config,
							  unsigned int number)
{
	return &config->providers[number - 1];
}

/* Tells whether an idle entry would keep the allocation's memory allocated after it is freed. */
static inline bool outlives_its_free(const struct cache_config *config,
				     const struct usrcache_allocation *allocation)
{
	return !allocation->calls_on_free || !deregisters_in_free(config);
}

/* The default of max_device_bytes, or 0 if no GPU has been met. It needs the cache's lock. */
static inline size_t providers_default_limit(const struct providers *providers)
{
	return providers->max_freed && providers->max_freed < providers->capacity ? providers->max_freed :
										    providers->capacity;
}

/* Tells whether the allocation at @addr still has the identity @id. */
static inline bool provider_confirms(const struct usrcache_provider *provider, uintptr_t addr,
				     uint64_t id)
{
	/* So that a provider which forgets to answer confirms nothing. */
	uint64_t now = ~id;
	int err = likely(provider->identify) ? provider->identify(provider->ctx, (void *)addr, &now) :
					       usrc_provider_query_id(provider, addr, &now);

	return !err && now == id;
}

static inline uintptr_t allocation_end(const struct usrcache_allocation *allocation)
{
	return (uintptr_t)allocation->addr + allocation->len;
}

#endif
