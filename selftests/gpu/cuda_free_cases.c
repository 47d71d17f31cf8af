// SPDX-License-Identifier: GPL-2.0-only
/* Each way to free CUDA memory ends its registrations before it returns, with no call on the cache. */
#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/util.h"
#include "cuda_mapping.h"
#include "plugin/plugin.h"
#include "rig.h"

#define LEN (8 * MIB)
#define SMALL 1000UL

/* Reading the statistics deregisters nothing. */
static uint64_t registered(void)
{
	struct usrcache_stats now = stats();

	return now.registrations - now.deregistrations;
}

static char *use(char *addr, size_t len)
{
	fill(addr, len, 1);
	send_checked(addr + len - SMALL, SMALL, 1);
	return addr;
}

static void must_hit(char *addr, size_t len)
{
	uint64_t hits = stats().device_hits;

	send_checked(addr + len - SMALL, SMALL, 1);
	must_equal(hits + 1, stats().device_hits);
}

/* Only a stand-in can also be a driver that does not name an address's mapping. */
static void on_new_and_old_drivers(void (*run)(void))
{
	run();
	if (standin) {
		standin->no_mappings = true;
		run();
	}
}

static void free_between_neighbours(void)
{
	char *addrs[3];

	for (size_t i = 0; i < ARRAY_SIZE(addrs); i++)
		addrs[i] = use(gpu->alloc(LEN), LEN);
	gpu->free(addrs[1]);
	must_equal(2, registered());
	must_hit(addrs[0], LEN);
	must_hit(addrs[2], LEN);
	gpu->free(addrs[0]);
	gpu->free(addrs[2]);
	must_equal(0, registered());
}

static void free_ends_only_its_own_registration(void)
{
	start();
	free_between_neighbours();
}

/* The entry lies far from the address that the kernel driver is given. */
static void free_ends_the_registration_of_a_part(void)
{
	cache_flags = USRCACHE_NO_MERGE;
	start();
	on_new_and_old_drivers(free_between_neighbours);
}

/* There are enough of them for CUDA to need a block of their own. The first is not registered. */
static void free_a_block(void)
{
	const size_t len = standin ? 32 << 10 : MIB / 2, count = standin ? 8 : 64;
	char *addrs[64];

	for (size_t i = 0; i < count; i++)
		addrs[i] = gpu->alloc(len);
	use(addrs[count / 2 + 1], len);
	for (size_t i = 0; i < count; i++)
		gpu->free(addrs[i]);
	must_equal(0, registered());
}

static void free_of_small_allocations_ends_theirs_with_the_block(void)
{
	start();
	on_new_and_old_drivers(free_a_block);
}

/* A pool gives its unused memory back when the program synchronizes. */
static void free_to_a_pool_ends_its_registration(void)
{
	char *addr;

	start();
	addr = pool_alloc(LEN, NULL);
	must_call(cuCtxSynchronize);
	use(addr, LEN);
	must_call(cuMemFreeAsync, (uintptr_t)addr, NULL);
	must_call(cuCtxSynchronize);
	must_equal(0, registered());
}

static void free_of_mappings_ends_theirs_and_those_across_them(void)
{
	size_t len;
	char *addr;

	start();
	len = granule();
	addr = reserve(4 * len);
	for (size_t i = 0; i < 4; i++) {
		map_new_pages(addr + i * len, len);
		use(addr + i * len, len);
	}
	send_checked(addr + len - 1, 2, 1);
	must_equal(5, registered());
	unmap(addr + len, 2 * len);
	must_equal(2, registered());
	must_hit(addr, len);
	must_hit(addr + 3 * len, len);
}

static void free_by_a_reset_ends_all(void)
{
	start();
	use(gpu->alloc(LEN), LEN);
	use(gpu->alloc(SMALL), SMALL);
	must_call(cuDevicePrimaryCtxReset_v2, 0);
	must_equal(0, registered());
}

void (*while_plugin_loads)(void);

static void *load_plugin(const char *name)
{
	char *program = realpath("/proc/self/exe", NULL), *path;
	void *plugin;

	must(program && asprintf(&path, "%s/%s", dirname(program), name) > 0);
	plugin = dlopen(path, RTLD_NOW);
	must(plugin);
	free(program);
	free(path);
	return plugin;
}

/* The plugin has the program's provider, or else a second one that also stands in libcuda's way. */
static void free_beside_a_plugin(const char *name, const struct usrcache_provider *its_provider, bool is_told)
{
	void *plugin = load_plugin(name);
	int its_registrations = 0;
	char *addr;

	addr = use(gpu->alloc(LEN), LEN);
	must_equal(0, ((__typeof__(&plugin_use))dlsym(plugin, "plugin_use"))(its_provider, addr,
									       &its_registrations));
	must_equal(1, its_registrations);
	gpu->free(addr);
	must_equal(!is_told, its_registrations);
	must_equal(0, registered());

	must_equal(0, ((__typeof__(&plugin_end))dlsym(plugin, "plugin_end"))());
	must_equal(0, dlclose(plugin));
	gpu->free(use(gpu->alloc(LEN), LEN));
	must_equal(0, registered());
}

static void free_reaches_a_second_copy_of_the_cache(void)
{
	start();
	free_beside_a_plugin("permanent.so", provider, true);
}

static void free_calls_no_copy_of_the_cache_that_can_be_unloaded(void)
{
	start();
	free_beside_a_plugin("plugin.so", provider, false);
}

static void free_reaches_a_second_copy_of_the_provider(void)
{
	start();
	free_beside_a_plugin("plugin.so", NULL, true);
}

static char *first_buffer;

static void on_free(const void *addr, size_t len)
{
}

static bool promises_on_free(const void *addr)
{
	struct usrcache_allocation allocation = { .size = sizeof(allocation), .on_free = on_free };

	must_equal(0, provider->query(provider->ctx, addr, &allocation));
	return allocation.calls_on_free;
}

static void *query_first_buffer(void *unused)
{
	must(promises_on_free(first_buffer));
	return NULL;
}

static void wait_for_a_query(void)
{
	pthread_t thread;

	must_equal(0, pthread_create(&thread, NULL, query_first_buffer, NULL));
	must_equal(0, pthread_join(thread, NULL));
}

/* The constructor holds the loader's lock, so the first miss must not need that. */
static void free_is_listened_for_while_a_constructor_waits(void)
{
	start();
	first_buffer = gpu->alloc(LEN);
	while_plugin_loads = wait_for_a_query;
	load_plugin("plugin.so");
}

static void free_is_not_promised_if_libcuda_has_made_no_ioctl(void)
{
	standin->no_ioctls = true;
	start();
	must(!promises_on_free(gpu->alloc(LEN)));
}

static void free_is_not_promised_for_a_pool_whose_mapping_is_unknown(void)
{
	char *addr;

	start();
	addr = pool_alloc(LEN, NULL);
	must(promises_on_free(addr));
	standin->no_mappings = true;
	must(!promises_on_free(addr));
}

const struct test_case cuda_free_fault_cases[] = {
	CASE(free_is_not_promised_if_libcuda_has_made_no_ioctl),
	CASE(free_is_not_promised_for_a_pool_whose_mapping_is_unknown),
	{}
};

const struct test_case cuda_free_cases[] = {
	SENDING_CASE(free_ends_only_its_own_registration),
	SENDING_CASE(free_ends_the_registration_of_a_part),
	SENDING_CASE(free_of_small_allocations_ends_theirs_with_the_block),
	SENDING_CASE(free_to_a_pool_ends_its_registration),
	SENDING_CASE(free_of_mappings_ends_theirs_and_those_across_them),
	SENDING_CASE(free_by_a_reset_ends_all),
	CASE(free_reaches_a_second_copy_of_the_cache),
	CASE(free_calls_no_copy_of_the_cache_that_can_be_unloaded),
	CASE(free_reaches_a_second_copy_of_the_provider),
	CASE(free_is_listened_for_while_a_constructor_waits),
	{}
};
