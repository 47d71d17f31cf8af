// SPDX-License-Identifier: MIT
/* Notices the libfabric providers whose caches we cannot guard, so that the verdict says so. */
#include <stdlib.h>
#include <string.h>

#include "runtimes.h"

/* The start of a struct fi_fabric_attr, and of a struct fi_info. */
struct fabric_attr {
	void *fabric;
	const char *name, *provider;
};

struct info {
	void *other_fields[13];
	struct fabric_attr *fabric_attr;
};

enum { FABRIC, FABRIC2, NR_HOOKS };

static struct usrc_hook hooks[NR_HOOKS];

/* These do not register through libibverbs, or do not ask the monitor before a hit. */
static bool has_cache_of_its_own(const char *provider)
{
	/* In modes 2 and 3 its cache is in user space. */
	if (!strcmp(provider, "psm3"))
		return strtol(getenv("PSM3_MR_CACHE_MODE") ?: "0", NULL, 0) >= 2;
	return !strcmp(provider, "cxi") || !strcmp(provider, "gni") || !strcmp(provider, "lpp") ||
	       !strcmp(provider, "opx");
}

static int opened(const struct fabric_attr *attr, int err)
{
	usrc_adopt_new_objects();
	if (!err && attr->provider && has_cache_of_its_own(attr->provider))
		usrc_report_cache(USRC_LIBFABRIC, NULL,
				  USRC_OBSTACLE(TRANSPORT,
						"its provider (cxi, gni, lpp, opx or psm3) has a cache that usrcache cannot follow"));
	return err;
}

static int open_fabric(struct fabric_attr *attr, void *fabric, void *context)
{
	return opened(attr, call_next(hooks[FABRIC], open_fabric, attr, fabric, context));
}

static int open_fabric2(struct info *info, void *fabric, uint64_t flags, void *context)
{
	int err = call_next(hooks[FABRIC2], open_fabric2, info, fabric, flags, context);

	return err ?: opened(info->fabric_attr, 0);
}

static struct usrc_hook hooks[NR_HOOKS] = {
	[FABRIC] = { .name = "fi_fabric", .ours = open_fabric, .library = "fi_version" },
	[FABRIC2] = { .name = "fi_fabric2", .ours = open_fabric2, .library = "fi_version" },
};

/* If this fails, the providers that we can guard are guarded all the same. */
void usrc_providers_adopt(const struct dl_phdr_info *object)
{
	if (usrc_object_needs(object, "libfabric"))
		usrc_hook(object, hooks, NR_HOOKS);
}
