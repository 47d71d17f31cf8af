// SPDX-License-Identifier: MIT
#include "cache/provider.h"
#include "core/pages.h"

int usrc_providers_copy_in(struct cache_settings *settings)
{
	struct usrcache_attr *attr = &settings->attr;

	/* No release's struct ends among these fields, so this is some other program's idea. */
	if (attr->size < offsetofend(struct usrcache_attr, nr_providers) && attr->providers)
		return usrc_fail(-E2BIG, "struct usrcache_attr has size %zu, and sets a field that usrcache %s lacks: set its size field to sizeof(struct usrcache_attr).",
				 attr->size, USRCACHE_VERSION);
	if (attr->nr_providers > USRCACHE_MAX_PROVIDERS || (attr->nr_providers && !attr->providers))
		return usrc_fail(-EINVAL, "struct usrcache_attr has %zu providers at %p: give an array of at most %d.",
				 attr->nr_providers, attr->providers, USRCACHE_MAX_PROVIDERS);

	for (size_t i = 0; i < attr->nr_providers; i++) {
		struct usrcache_provider *provider = &settings->providers[i];
		int err = usrc_copy_in(provider, sizeof(*provider), attr->providers[i],
				       offsetofend(struct usrcache_provider, prepare),
				       "usrcache_provider");

		if (err)
			return err;
		if (!provider->query)
			return usrc_fail(-EINVAL, "providers[%zu] lacks a callback: set query.", i);
		provider->size = sizeof(*provider);
		provider->name = provider->name ?: "provider";
	}
	attr->providers = NULL;
	return 0;
}

/* Gives a negative errno, also for bounds that do not hold @addr, start at 0 or wrap. */
static int query(const struct usrcache_provider *provider, uintptr_t addr,
		 struct usrcache_allocation *allocation)
{
	int err;

	*allocation = (struct usrcache_allocation) { .size = sizeof(*allocation) };
	err = provider->query(provider->ctx, (void *)addr, allocation);
	if (err)
		return err > 0 ? -err : err;
	if (!allocation->addr || (uintptr_t)allocation->addr > addr || allocation_end(allocation) <= addr)
		return -ERANGE;
	return 0;
}

static void note_failure(struct usrcache *cache, const struct usrcache_provider *provider,
			 const char *call, uintptr_t addr, int err)
{
	__atomic_fetch_add(&cache->provider_failures, 1, __ATOMIC_RELAXED);
	usrc_log(&cache->client, USRC_LOG_INFO, "%s cannot %s %p: %d", provider->name, call,
		 (void *)addr, err);
}

int usrc_providers_query(struct usrcache *cache, uintptr_t addr,
			 struct usrcache_allocation *allocation)
{
	int otherwise = 0;

	for (unsigned int number = 1; number <= attr_of(cache)->nr_providers; number++) {
		int err = query(provider_at(cache, number), addr, allocation);

		if (!err)
			return number;
		if (err != -ENOENT) {
			note_failure(cache, provider_at(cache, number), "query", addr, err);
			otherwise = -EIO;
		}
	}
	return otherwise;
}

/*
 * The module refuses to watch device memory wherever in the range it is. Under the MANUAL
 * monitor nothing does, so there we ask about every page.
 */
bool usrc_providers_claim_part(struct usrcache *cache, uintptr_t start, uintptr_t end)
{
	struct usrcache_allocation allocation;

	if (limits_of(cache)->monitor == USRCACHE_MONITOR_MANUAL)
		for (uintptr_t page = start; page < end; page += usrc_page_size())
			if (usrc_providers_query(cache, page, &allocation))
				return true;
	return usrc_providers_query(cache, end - 1, &allocation);
}

int usrc_provider_prepare(struct usrcache *cache, unsigned int number,
			  const struct usrcache_allocation *allocation)
{
	const struct usrcache_provider *provider = provider_at(cache, number);
	int err = provider->prepare ? provider->prepare(provider->ctx, allocation) : 0;

	if (err > 0)
		err = -err;
	if (err)
		note_failure(cache, provider, "prepare", (uintptr_t)allocation->addr, err);
	return err;
}

int usrc_provider_query_id(const struct usrcache_provider *provider, uintptr_t addr, uint64_t *id)
{
	struct usrcache_allocation allocation;
	int err = query(provider, addr, &allocation);

	*id = allocation.id;
	return err ?: allocation.flags ? -ESTALE : 0;
}
