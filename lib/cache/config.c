// SPDX-License-Identifier: MIT
#include "cache/config.h"
#include "core/loaded.h"

#define KNOWN_FLAGS (USRCACHE_DEFER_DEREG | USRCACHE_EAGER | USRCACHE_NO_MERGE | USRCACHE_NO_FORK | \
		     USRCACHE_RETRY_DEREG | USRCACHE_DEREG_IN_FREE)

static int check_attr(const struct usrcache_attr *attr)
{
	if (!attr->reg || !attr->dereg)
		return usrc_fail(-EINVAL, "struct usrcache_attr lacks a callback: set both reg and dereg.");
	if (attr->flags & ~KNOWN_FLAGS)
		return usrc_fail(-EINVAL, "struct usrcache_attr has unknown flags (%#x): see enum usrcache_flags.",
				 attr->flags);
	if ((unsigned int)attr->monitor > USRCACHE_MONITOR_NONE)
		return usrc_fail(-EINVAL, "There is no monitor %u: use USRCACHE_MONITOR_*.",
				 attr->monitor);
	if (attr->private_access & (RIGHTS | ~(uint64_t)UINT32_MAX))
		return usrc_fail(-EINVAL, "private_access names a right, or no access bit: give only the device's own bits.");
	if (attr->nr_providers > USRCACHE_MAX_PROVIDERS || (attr->nr_providers && !attr->providers))
		return usrc_fail(-EINVAL, "struct usrcache_attr has %zu providers at %p: give an array of at most %d.",
				 attr->nr_providers, attr->providers, USRCACHE_MAX_PROVIDERS);
	return 0;
}

static int copy_providers(struct cache_config *config)
{
	struct usrcache_attr *attr = &config->attr;

	for (size_t i = 0; i < attr->nr_providers; i++) {
		struct usrcache_provider *provider = &config->providers[i];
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

int usrc_config_read(struct cache_config *config, const struct usrcache_attr *theirs)
{
	struct usrc_driver *driver = &config->driver;
	struct usrcache_attr *attr = &config->attr;
	int err = usrc_copy_in(attr, sizeof(*attr), theirs,
			       offsetofend(struct usrcache_attr, max_bytes), "usrcache_attr") ?:
		  check_attr(attr) ?: copy_providers(config);

	if (err)
		return err;
	config->callbacks_home = usrc_loaded_at((void *)attr->dereg);
	driver->max_regs = driver->max_regs ?: SIZE_MAX;
	driver->max_reg_len = driver->max_reg_len ?: SIZE_MAX;
	config->settings.max_entries = attr->max_entries;
	config->settings.max_bytes = attr->max_bytes;
	config->settings.max_device_bytes = attr->max_device_bytes;
	config->settings.monitor = attr->monitor;
	config->settings.adapter = driver->adapter;
	return usrc_settings_complete(&config->settings, attr->name ?: "cache", driver->max_regs,
				      driver->max_reg_len);
}
