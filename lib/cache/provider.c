// SPDX-License-Identifier: MIT
#include "cache/provider.h"
#include "core/pages.h"
#include "watch/report.h"
#include "watch/sweep.h"

/* Idle entries may keep one part in this many of a GPU allocated after it has been freed. */
#define FREED_PART 16

/* Gives a negative errno, also for bounds that do not hold @addr, start at 0 or wrap. */
static int query(const struct usrcache_provider *provider, uintptr_t addr,
		 struct usrcache_allocation *allocation)
{
	int err;

	*allocation = (struct usrcache_allocation) { .size = sizeof(*allocation), .on_free = usrc_on_device_free };
	err = provider->query(provider->ctx, (void *)addr, allocation);
	if (err)
		return err > 0 ? -err : err;
	if (!allocation->addr || (uintptr_t)allocation->addr > addr || allocation_end(allocation) <= addr)
		return -ERANGE;
	return 0;
}

static void note_failure(struct providers *providers, const struct usrcache_provider *provider,
			 const char *call, uintptr_t addr, int err)
{
	__atomic_fetch_add(&providers->failures, 1, __ATOMIC_RELAXED);
	usrc_log(&providers->config->settings, USRC_LOG_INFO, "%s cannot %s %p: %d", provider->name,
		 call, (void *)addr, err);
}

int usrc_providers_query(struct providers *providers, uintptr_t addr,
			 struct usrcache_allocation *allocation)
{
	int otherwise = 0;

	for (unsigned int number = 1; number <= providers->config->attr.nr_providers; number++) {
		const struct usrcache_provider *provider = provider_at(providers->config, number);
		int err = query(provider, addr, allocation);

		if (!err)
			return number;
		if (err != -ENOENT) {
			note_failure(providers, provider, "query", addr, err);
			otherwise = -EIO;
		}
	}
	return otherwise;
}

/*
 * The module refuses to watch device memory wherever in the range it is. Under the MANUAL
 * monitor nothing does, so there we ask about every page.
 */
bool usrc_providers_claim_part(struct providers *providers, uintptr_t start, uintptr_t end)
{
	struct usrcache_allocation allocation;

	if (providers->config->settings.monitor == USRCACHE_MONITOR_MANUAL)
		for (uintptr_t page = start; page < end; page += usrc_page_size())
			if (usrc_providers_query(providers, page, &allocation))
				return true;
	return usrc_providers_query(providers, end - 1, &allocation);
}

int usrc_provider_prepare(struct providers *providers, unsigned int number,
			  const struct usrcache_allocation *allocation)
{
	const struct usrcache_provider *provider = provider_at(providers->config, number);
	int err = provider->prepare ? provider->prepare(provider->ctx, allocation) : 0;

	if (err > 0)
		err = -err;
	if (err)
		note_failure(providers, provider, "prepare", (uintptr_t)allocation->addr, err);
	return err;
}

void usrc_providers_meet(struct providers *providers, unsigned int number,
			 const struct usrcache_allocation *allocation)
{
	uint64_t *met = &providers->devices_met[number - 1], bit = 1ULL << allocation->device % 64;
	uint64_t bytes = allocation->device_bytes ?: USRC_UNKNOWN_DEVICE_BYTES;
	uint64_t window = allocation->window_bytes;

	if (allocation->flags)
		return;
	if (outlives_its_free(providers->config, allocation)) {
		uint64_t part = allocation->device_bytes ? (bytes - 1) / FREED_PART + 1 : bytes;

		if (!providers->max_freed || part < providers->max_freed)
			providers->max_freed = part;
	}
	if (*met & bit)
		return;
	*met |= bit;
	/* The driver and other processes need some of the window too. */
	if (window && window - window / 4 < bytes)
		bytes = window - window / 4;
	if (!providers->capacity || bytes < providers->least_capacity)
		providers->least_capacity = bytes < SIZE_MAX ? bytes : SIZE_MAX;
	if (__builtin_add_overflow(providers->capacity, bytes, &providers->capacity))
		providers->capacity = SIZE_MAX;
}

int usrc_provider_query_id(const struct usrcache_provider *provider, uintptr_t addr, uint64_t *id)
{
	struct usrcache_allocation allocation;
	int err = query(provider, addr, &allocation);

	*id = allocation.id;
	return err ?: allocation.flags ? -ESTALE : 0;
}
