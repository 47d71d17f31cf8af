// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/util.h"
#include "rig.h"

const struct device *device;
const struct usrcache_provider *provider;
struct usrcache *cache;
bool gpu_is_started, keep_cache;
unsigned int cache_flags;

void start_cache(void)
{
	/* The cases replace no host memory, so it can be cached without the module. */
	struct usrcache_attr attr = {
		.size = sizeof(attr),
		.monitor = USRCACHE_MONITOR_MANUAL,
		.flags = cache_flags,
		.max_entries = SIZE_MAX,
		.max_bytes = SIZE_MAX,
		.max_device_bytes = 64 * MIB,
	};

	must_equal(0, usrcache_gpu_providers(gpu->name, &attr.providers, &attr.nr_providers));
	must_equal(1, attr.nr_providers);
	provider = attr.providers[0];
	must(device->create(&attr, &cache));
}

void start_gpu(void)
{
	must(!gpu->start());
	gpu_is_started = true;
}

void start(void)
{
	start_cache();
	start_gpu();
}

/* The caller frees it. Checking this loop would take most of a sanitized run. */
__attribute__((__no_sanitize__("address", "thread", "undefined")))
static char *new_pattern(const char *addr, size_t len, unsigned int seed)
{
	char *bytes = malloc(len);

	must(bytes);
	for (size_t i = 0; i < len; i++)
		bytes[i] = (((uintptr_t)addr + i) * GOLDEN_RATIO >> 56) + seed;
	return bytes;
}

void fill(char *addr, size_t len, unsigned int seed)
{
	char *bytes = new_pattern(addr, len, seed);

	if (gpu_is_started)
		gpu->copy(addr, bytes, len);
	else
		memcpy(addr, bytes, len);
	free(bytes);
}

static bool has_seed(const char *bytes, const char *addr, size_t len, unsigned int seed)
{
	char *expected = new_pattern(addr, len, seed);
	bool same = !memcmp(expected, bytes, len);

	free(expected);
	return same;
}

void send_checked(char *addr, size_t len, unsigned int seed)
{
	const struct usrcache_reg *reg;
	char *arrived = calloc(1, len);
	int err = usrcache_get(cache, addr, len, USRCACHE_LOCAL_WRITE, &reg);

	must(arrived);
	if (err && device->can_register && !device->can_register(addr, len))
		skip("the adapter cannot register this memory");
	if (err)
		printf("# %s\n", usrcache_last_error());
	must_equal(0, err);
	must((char *)reg->addr <= addr && addr + len <= (char *)reg->addr + reg->len);
	device->send(reg, addr, len, arrived);
	usrcache_put(cache, reg);
	must(has_seed(arrived, addr, len, seed));
	free(arrived);
}

int export_checked(char *addr, size_t len, unsigned int seed)
{
	uint64_t offset;
	int fd, err = provider->export_dmabuf(provider->ctx, addr, len, &fd, &offset);

	if (err)
		return err;
	must_equal(FD_CLOEXEC, fcntl(fd, F_GETFD));
	must(lseek(fd, 0, SEEK_END) >= (off_t)(offset + len));
	/* The kernel refuses to register a dma-buf at an address with another offset in its page. */
	must_equal((uintptr_t)addr % getpagesize(), offset % getpagesize());
	if (standin) {
		char *bytes = malloc(len);

		must(bytes);
		must_equal(len, pread(fd, bytes, len, offset));
		must(has_seed(bytes, addr, len, seed));
		free(bytes);
	}
	must_equal(0, close(fd));
	return 0;
}

bool need_dmabuf(void)
{
	if (!driver_has(gpu->export_call))
		return false;
	if (gpu->has_dmabuf && !gpu->has_dmabuf())
		skip("the GPU has no dma-buf");
	return true;
}

int query(const void *addr, struct usrcache_allocation *allocation)
{
	*allocation = (struct usrcache_allocation) { .size = sizeof(*allocation) };
	return provider->query(provider->ctx, addr, allocation);
}

struct usrcache_stats stats(void)
{
	struct usrcache_stats now = { .size = sizeof(now) };

	must_equal(0, usrcache_get_stats(cache, &now));
	return now;
}

void need_reuse(unsigned int times)
{
	if (!times)
		skip("the driver never gave the same address again");
	if (!standin)
		printf("# the address came back %u times\n", times);
}
