// SPDX-License-Identifier: GPL-2.0-only
/* What every vendor's provider must do, on its hardware and on its stand-in. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/util.h"
#include "rig.h"

#define LARGE (4 * MIB)
#define SMALL 1000UL
#define ROUNDS 8

static char *new_host_memory(size_t len)
{
	char *addr = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(addr != MAP_FAILED);
	return addr;
}

static void must_be_host_memory(char *addr)
{
	struct usrcache_stats before = stats();
	struct usrcache_allocation allocation;

	must_equal(-ENOENT, query(addr, &allocation));
	fill(addr, MIB, 1);
	send_checked(addr, MIB, 1);
	send_checked(addr, MIB, 1);
	must_equal(before.hits + 1, stats().hits);
	must_equal(before.device_misses, stats().device_misses);
}

static void memory_is_claimed_once_the_program_starts_the_driver(void)
{
	struct usrcache_allocation allocation;
	char *addr;

	start_cache();
	must_be_host_memory(new_host_memory(MIB));
	must(!standin || !standin->initialized);

	start_gpu();
	addr = gpu->alloc(LARGE);
	must_equal(0, query(addr + LARGE - 1, &allocation));
	must_equal(addr, allocation.addr);
	must_equal(LARGE, allocation.len);
	must_equal(gpu->cached ? 0 : USRCACHE_ALLOCATION_NO_CACHE, allocation.flags);
}

static void host_memory_is_left_alone(void)
{
	struct usrcache_allocation allocation;
	char *registered = new_host_memory(MIB);

	start();
	must_equal(-ENOENT, query(NULL, &allocation));
	must_be_host_memory(new_host_memory(MIB));
	must_be_host_memory(gpu->alloc_pinned(MIB));
	if (gpu->register_host) {
		gpu->register_host(registered, MIB);
		must_be_host_memory(registered);
	}
}

static void allocation_is_registered_once_if_it_has_an_identity(void)
{
	char *addr;

	start();
	addr = gpu->alloc(LARGE);
	fill(addr, LARGE, 1);
	send_checked(addr + MIB + 3, 100, 1);
	send_checked(addr, 1, 1);
	send_checked(addr + LARGE - 5000, 5000, 1);
	send_checked(addr, LARGE, 1);
	must_equal(gpu->cached ? 1 : 4, stats().device_registrations);
	must_equal(gpu->cached ? 3 : 0, stats().hits);
	must_equal(gpu->cached ? LARGE : 0, stats().bytes);
}

static void allocate_again(size_t len)
{
	unsigned int reused = 0;
	char *addr, *last = NULL;

	start();
	/* A neighbour, which keeps a small allocation's pages in the driver's hands. */
	gpu->alloc(len);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		addr = gpu->alloc(len);
		reused += addr == last;
		fill(addr, len, round);
		send_checked(addr, len, round);
		send_checked(addr + len / 2, len / 2, round);
		gpu->free(addr);
		last = addr;
	}
	must_equal(gpu->cached ? ROUNDS : 0, stats().hits);
	need_reuse(reused);
}

static void large_allocation_at_the_same_address(void)
{
	allocate_again(LARGE);
}

static void small_allocation_at_the_same_address(void)
{
	allocate_again(SMALL);
}

static void allocations_of_other_sizes_at_the_same_address(void)
{
	const size_t lengths[] = { 2 * LARGE, LARGE, 3 * LARGE, MIB, 2 * LARGE };

	start();
	for (unsigned int i = 0; i < ARRAY_SIZE(lengths); i++) {
		char *addr = gpu->alloc(lengths[i]);

		fill(addr, lengths[i], i);
		send_checked(addr + lengths[i] - SMALL, SMALL, i);
		send_checked(addr, SMALL, i);
		gpu->free(addr);
	}
}

static void progress_drops_what_was_freed(void)
{
	char *freed, *kept;

	start();
	freed = gpu->alloc(LARGE);
	kept = gpu->alloc(LARGE);
	fill(freed, LARGE, 1);
	fill(kept, LARGE, 2);
	send_checked(freed, SMALL, 1);
	send_checked(kept, SMALL, 2);
	gpu->free(freed);
	must_equal(0, usrcache_progress(cache));
	must_equal(gpu->cached ? 1 : 0, stats().entries);
	must_equal(gpu->cached ? 1 : 2, stats().deregistrations);
}

static void managed_memory_is_never_cached(void)
{
	struct usrcache_allocation allocation;
	char *addr;

	start();
	/* HSA has no managed memory of its own, so its device memory has to do. */
	addr = (gpu->alloc_managed ?: gpu->alloc)(LARGE);
	must_equal(0, query(addr + MIB, &allocation));
	must_equal(USRCACHE_ALLOCATION_NO_CACHE, allocation.flags);
	for (unsigned int seed = 1; seed <= 3; seed++) {
		fill(addr, LARGE, seed);
		send_checked(addr + MIB, MIB, seed);
	}
	must_equal(3, stats().device_uncached);
	must_equal(0, stats().entries);
}

static int open_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	must(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void dmabuf_belongs_to_the_caller(void)
{
	int before;
	char *addr;

	start();
	addr = gpu->alloc(LARGE);
	fill(addr, LARGE, 1);
	if (!need_dmabuf()) {
		must_equal(-EOPNOTSUPP, export_checked(addr, LARGE, 1));
		return;
	}
	must_equal(0, export_checked(addr, LARGE, 1));
	before = open_descriptors();
	must_equal(0, export_checked(addr + MIB + 77, MIB, 1));
	must_equal(0, export_checked(addr + 4095, 2, 1));
	must_equal(0, export_checked(addr + LARGE - 1, 1, 1));
	must_equal(before, open_descriptors());
	must(export_checked(new_host_memory(MIB), MIB, 1));
	gpu->free(addr);
}

/* Level Zero does not say where in its pool's dma-buf an allocation is, and must then refuse. */
static void dmabuf_of_a_small_allocation_is_not_its_neighbour(void)
{
	start();
	for (unsigned int seed = 1; seed <= 6; seed++) {
		char *addr = gpu->alloc(SMALL);
		int err;

		fill(addr, SMALL, seed);
		err = need_dmabuf() ? export_checked(addr + 1, SMALL - 1, seed) : 0;
		must(!err || (gpu == &ze_gpu && err == -EOPNOTSUPP));
		send_checked(addr, SMALL, seed);
	}
}

static void *allocate_and_send(void *arg)
{
	unsigned int seed = *(unsigned int *)arg;
	struct usrcache_allocation allocation;

	must_equal(-ENOENT, query(&seed, &allocation));
	for (unsigned int round = 0; round < 20; round++, seed++) {
		size_t len = round % 2 ? SMALL : MIB;
		char *addr = gpu->alloc(len);

		fill(addr, len, seed);
		send_checked(addr, SMALL, seed);
		send_checked(addr + len - SMALL, SMALL, seed);
		gpu->free(addr);
	}
	return NULL;
}

/* The threads have no current context. */
static void threads_take_each_others_addresses(void)
{
	unsigned int seeds[] = { 0, 64, 128, 192 };
	pthread_t threads[ARRAY_SIZE(seeds)];

	start();
	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		must_equal(0, pthread_create(&threads[i], NULL, allocate_and_send, &seeds[i]));
	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		must_equal(0, pthread_join(threads[i], NULL));
	must_equal(4 * 20 * 2, stats().device_hits + stats().device_misses);
	must_equal(gpu->cached, stats().device_hits > 0);
}

static void child_does_not_call_its_parents_driver(void)
{
	char *addr, *host = new_host_memory(MIB);
	int status;

	start();
	addr = gpu->alloc(LARGE);
	fill(addr, LARGE, 1);
	send_checked(addr, SMALL, 1);
	if (!fork()) {
		unsigned long calls = standin ? standin->calls : 0;
		const struct usrcache_provider *const *providers;
		uint64_t id;
		size_t count;

		gpu_is_started = false;
		must_equal(0, usrcache_gpu_providers(gpu->name, &providers, &count));
		must(!provider->identify || provider->identify(provider->ctx, addr, &id));
		must(export_checked(addr, LARGE, 1));
		if (gpu == &cuda_gpu) {
			must_be_host_memory(host);
		} else {
			fill(host, MIB, 2);
			send_checked(host, MIB, 2);
			must_equal(0, stats().entries);
		}
		must(!standin || standin->calls == calls);
		_exit(0);
	}
	must(wait(&status) > 0);
	must_equal(0, status);
	send_checked(addr, SMALL, 1);
	must_equal(gpu->cached, stats().hits);
}

static char *left_at_exit;

static void use_the_cache_at_exit(void)
{
	struct usrcache_allocation allocation;

	must(query(left_at_exit, &allocation) != -ENOENT);
	must_equal(0, usrcache_progress(cache));
	must_equal(0, usrcache_destroy(cache));
}

/* A handler that is registered before the driver starts runs after the driver's own. */
static void driver_shuts_down_before_the_cache(void)
{
	keep_cache = true;
	must_equal(0, atexit(use_the_cache_at_exit));
	start();
	left_at_exit = gpu->alloc(LARGE);
	fill(left_at_exit, LARGE, 1);
	send_checked(left_at_exit, SMALL, 1);
}

const struct test_case common_cases[] = {
	CASE(memory_is_claimed_once_the_program_starts_the_driver),
	SENDING_CASE(host_memory_is_left_alone),
	SENDING_CASE(allocation_is_registered_once_if_it_has_an_identity),
	SENDING_CASE(large_allocation_at_the_same_address),
	SENDING_CASE(small_allocation_at_the_same_address),
	SENDING_CASE(allocations_of_other_sizes_at_the_same_address),
	SENDING_CASE(progress_drops_what_was_freed),
	SENDING_CASE(managed_memory_is_never_cached),
	CASE(dmabuf_belongs_to_the_caller),
	SENDING_CASE(dmabuf_of_a_small_allocation_is_not_its_neighbour),
	SENDING_CASE(threads_take_each_others_addresses),
	CASE(child_does_not_call_its_parents_driver),
	CASE(driver_shuts_down_before_the_cache),
	{}
};
