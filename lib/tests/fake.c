// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>

#include "fake.h"

static int fake_reg(void *ctx, const struct usrcache_request *what, void **handle)
{
	struct fake_region *region = calloc(1, sizeof(*region));
	struct fake *fake = ctx;
	int err = fake->on_reg ? fake->on_reg(fake, what) : fake->reg_error;

	if (!region)
		abort();
	pthread_mutex_lock(&fake->lock);
	fake->calls++;
	if (!err && fake->max_regions && fake->regs - fake->deregs >= fake->max_regions)
		err = -ENOSPC;
	if (!err && fake->max_bytes && fake->bytes + what->len > fake->max_bytes)
		err = -ENOMEM;
	if (!err) {
		*region = (struct fake_region) { *what, 1, fake->newest };
		fake->newest = region;
		fake->regs++;
		fake->bytes += what->len;
		fake->total_bytes += what->len;
		*handle = region;
	}
	pthread_mutex_unlock(&fake->lock);
	if (err)
		free(region);
	return err;
}

static int fake_dereg(void *ctx, void *handle)
{
	struct fake_region *region = handle;
	struct fake *fake = ctx;

	if (fake->on_dereg)
		fake->on_dereg(fake, region);
	pthread_mutex_lock(&fake->lock);
	if (!region->registered)
		abort();
	region->registered = 0;
	fake->deregs++;
	fake->bytes -= region->what.len;
	pthread_mutex_unlock(&fake->lock);
	return fake->dereg_error;
}

struct usrcache_attr fake_attr(struct fake *fake)
{
	*fake = (struct fake) { .lock = PTHREAD_MUTEX_INITIALIZER };
	return (struct usrcache_attr) {
		.size = sizeof(struct usrcache_attr),
		.name = "fake",
		.reg = fake_reg,
		.dereg = fake_dereg,
		.ctx = fake,
		.monitor = USRCACHE_MONITOR_MANUAL,
		.max_entries = SIZE_MAX,
		.max_bytes = SIZE_MAX,
	};
}

long fake_live(struct fake *fake)
{
	long live;

	pthread_mutex_lock(&fake->lock);
	live = fake->regs - fake->deregs;
	pthread_mutex_unlock(&fake->lock);
	return live;
}

int touch(struct usrcache *cache, const void *addr, size_t len, unsigned int access)
{
	const struct usrcache_reg *reg = NULL;
	int err = usrcache_get(cache, addr, len, access, &reg);

	usrcache_put(cache, reg);
	return err;
}

int is_cached(struct usrcache *cache, const void *addr, size_t len, unsigned int access)
{
	struct usrcache_request request = {
		sizeof(request), (void *)addr, len, access, USRCACHE_GET_LOOKUP, NULL, NULL
	};
	const struct usrcache_reg *reg = NULL;
	int err = usrcache_get_ex(cache, &request, &reg);

	usrcache_put(cache, reg);
	return !err;
}

struct usrcache_stats stats_of(struct usrcache *cache)
{
	struct usrcache_stats stats = { .size = sizeof(stats) };

	if (usrcache_get_stats(cache, &stats))
		abort();
	return stats;
}
