// SPDX-License-Identifier: MIT
/* A plugin that has a cache's callbacks, but not the library. */
#include <usrcache/cache.h>

static int reg(void *ctx, const struct usrcache_request *what, void **handle)
{
	return 0;
}

static int dereg(void *calls, void *handle)
{
	++*(int *)calls;
	return 0;
}

const struct usrcache_attr plugin_attr = {
	.size = sizeof(plugin_attr), .reg = reg, .dereg = dereg, .monitor = USRCACHE_MONITOR_MANUAL,
};
