// SPDX-License-Identifier: GPL-2.0-only
/* A plugin with static copies of libusrcache and libusrcache-gpu, and one cache that only counts. */
#include <usrcache/gpu.h>

#include "plugin.h"

static struct usrcache *cache;

static __attribute__((__constructor__)) void load(void)
{
	if (while_plugin_loads)
		while_plugin_loads();
}

static int reg(void *registered, const struct usrcache_request *what, void **handle)
{
	++*(int *)registered;
	return 0;
}

static int dereg(void *registered, void *handle)
{
	--*(int *)registered;
	return 0;
}

int plugin_use(const struct usrcache_provider *provider, void *addr, int *registered)
{
	struct usrcache_attr attr = {
		.size = sizeof(attr),
		.reg = reg,
		.dereg = dereg,
		.ctx = registered,
		.flags = USRCACHE_DEREG_IN_FREE,
		.providers = &provider,
		.nr_providers = 1,
		.max_device_bytes = SIZE_MAX,
	};
	const struct usrcache_reg *held;
	int err = provider ? 0 : usrcache_gpu_providers("cuda", &attr.providers, &attr.nr_providers);

	err = err ?: usrcache_create(&attr, &cache) ?: usrcache_get(cache, addr, 1, 0, &held);
	if (!err)
		usrcache_put(cache, held);
	return err;
}

int plugin_end(void)
{
	return usrcache_destroy(cache);
}
