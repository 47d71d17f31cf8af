// SPDX-License-Identifier: GPL-2.0-only
/* What only a stand-in can show: drivers that fail, and the calls that a provider makes. */
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "core/util.h"
#include "cuda_mapping.h"
#include "rig.h"

#define LEN (2 * MIB)

static void names_choose_providers(void)
{
	const char *const all[] = { "cuda", "rocm", "ze" };
	const struct usrcache_provider *const *providers, *const *again;
	size_t count = 9;

	must_equal(0, usrcache_gpu_providers(NULL, &providers, &count));
	must_equal(0, count);
	for (unsigned int set = 1; set < 8; set++) {
		char names[32] = "";
		size_t found = 0;

		for (int i = 2; i >= 0; i--)
			if (set & 1U << i)
				stpcpy(stpcpy(names + strlen(names), ","), all[i]);
		must_equal(0, usrcache_gpu_providers(names + 1, &providers, &count));
		must_equal(__builtin_popcount(set), count);
		for (int i = 0; i < 3; i++)
			if (set & 1U << i)
				must(!strcmp(all[i], providers[found++]->name));
	}
	must_equal(0, usrcache_gpu_providers("ze,cuda,ze,rocm", &again, &count));
	must(again == providers && count == 3);
}

static void bad_names_are_refused(void)
{
	const char *const bad[] = { "", ",", "cuda,", ",ze", "cud", "cudaa", "CUDA", "cuda, ze", "hip" };
	const struct usrcache_provider *const *providers = NULL;
	size_t count = 9;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		must_equal(-EINVAL, usrcache_gpu_providers(bad[i], &providers, &count));
	must(strstr(usrcache_last_error(), "\"hip\""));
	must_equal(-EINVAL, usrcache_gpu_providers("cuda", NULL, &count));
	must_equal(-EINVAL, usrcache_gpu_providers("cuda", &providers, NULL));
	must(!providers && count == 9);
}

static void must_not_cache_after(int error)
{
	char *addr = gpu->alloc(LEN);

	standin->fail_call = gpu->query_call;
	standin->error = error;
	for (unsigned int seed = 1; seed <= 2; seed++) {
		fill(addr, LEN, seed);
		send_checked(addr, LEN, seed);
	}
	must_equal(0, stats().entries);
	must(stats().provider_failures);
	standin->fail_call = NULL;
}

static void unknown_error_is_not_taken_for_host_memory(void)
{
	start();
	must_not_cache_after(gpu->unknown_error);
}

/* Fails each driver call of a query, and then of an export, in turn. */
static void fail_each_call(char *addr)
{
	struct usrcache_allocation right, found;
	unsigned long nth = 0;
	long references;

	fill(addr, LEN, 1);
	must_equal(0, query(addr, &right));
	references = standin->references;
	standin->error = gpu->unknown_error;
	do {
		int err;

		standin->fail_at = standin->calls + ++nth;
		err = query(addr + 5, &found);
		must(err != -ENOENT);
		must(err || found.flags || !memcmp(&right, &found, sizeof(right)));
		export_checked(addr + 5, LEN - 5, 1);
		must_equal(references, standin->references);
	} while (standin->calls >= standin->fail_at);
	standin->fail_at = 0;
	must(nth > 2);
}

static void each_driver_call_fails(void)
{
	start();
	fail_each_call(gpu->alloc(LEN));
}

/* As when the program maps physical memory from an offset, which Level Zero does not report. */
static void dmabuf_begins_before_the_allocation(void)
{
	char *addr;

	start();
	standin->pages_before = 64 << 10;
	addr = gpu->alloc(LEN);
	fill(addr, LEN, 1);
	must_equal(gpu == &ze_gpu ? -EOPNOTSUPP : 0, export_checked(addr, LEN, 1));
}

static void *load_and_query(void *addr)
{
	struct usrcache_allocation allocation = { .size = sizeof(allocation) };
	const struct usrcache_provider *const *providers;
	size_t count;

	must_equal(0, usrcache_gpu_providers(gpu->name, &providers, &count));
	must_equal(0, providers[0]->query(providers[0]->ctx, addr, &allocation));
	must_equal(addr, allocation.addr);
	return NULL;
}

static void threads_race_to_be_first(void)
{
	pthread_t threads[8];
	long references;
	char *addr;

	start_gpu();
	addr = gpu->alloc(LEN);
	references = standin->references;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		must_equal(0, pthread_create(&threads[i], NULL, load_and_query, addr));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		must_equal(0, pthread_join(threads[i], NULL));
	/* The Level Zero provider keeps one context in each of the two drivers. */
	must_equal(references + (gpu == &ze_gpu ? 2 : 0), standin->references);
}

const struct test_case fault_cases[] = {
	CASE(names_choose_providers),
	CASE(bad_names_are_refused),
	CASE(unknown_error_is_not_taken_for_host_memory),
	CASE(each_driver_call_fails),
	CASE(dmabuf_begins_before_the_allocation),
	CASE(threads_race_to_be_first),
	{}
};

static char *new_mapping(void)
{
	char *addr = reserve(3 * LEN) + LEN;

	map_new_pages(addr, LEN);
	return addr;
}

static void each_driver_call_fails_for_a_mapping(void)
{
	start();
	fail_each_call(new_mapping());
}

static void errors_that_others_take_for_host_memory(void)
{
	start();
	must_not_cache_after(CUDA_ERROR_INVALID_VALUE);
	must_not_cache_after(CUDA_ERROR_INVALID_CONTEXT);
	must_not_cache_after(CUDA_ERROR_DEINITIALIZED);
}

static void hit_is_one_driver_call(void)
{
	unsigned long calls;
	char *addr;

	start();
	addr = new_mapping();
	fill(addr, LEN, 1);
	send_checked(addr, LEN, 1);
	calls = standin->calls;
	send_checked(addr + 9, 9, 1);
	must_equal(1, stats().hits);
	must_equal(calls + 1, standin->calls);
}

static void no_hit_without_an_identity(void)
{
	char *addr;

	start();
	addr = gpu->alloc(LEN);
	fill(addr, LEN, 1);
	send_checked(addr, LEN, 1);
	gpu->free(addr);
	must_equal(addr, gpu->alloc(LEN));
	fill(addr, LEN, 2);
	standin->fail_call = "cuPointerGetAttribute";
	standin->error = CUDA_ERROR_UNKNOWN;
	send_checked(addr, LEN, 2);
}

static void bounds_of_more_than_the_mapping_are_not_believed(void)
{
	struct usrcache_allocation allocation;
	char *addr;

	start();
	addr = reserve(2 * LEN);
	map_new_pages(addr, LEN);
	map_new_pages(addr + LEN, LEN);
	standin->wide_bounds = true;
	for (size_t i = 0; i < 2; i++) {
		must_equal(0, query(addr + i * LEN, &allocation));
		must_equal(USRCACHE_ALLOCATION_NO_CACHE, allocation.flags);
	}
}

static void uncached_mapping_after_a_hole_is_prepared(void)
{
	unsigned int flags;
	char *addr;

	start();
	addr = new_mapping();
	standin->wide_bounds = true;
	fill(addr, LEN, 1);
	send_checked(addr + 9, LEN - 9, 1);
	must_equal(1, stats().device_uncached);
	must_call(cuCtxGetFlags, &flags);
	must(flags & CU_CTX_SYNC_MEMOPS);
}

static void no_context_is_created(void)
{
	struct usrcache_allocation allocation;
	char *addr;

	start_cache();
	must_call(cuInit, 0);
	addr = new_mapping();
	must_equal(0, query(addr, &allocation));
	/* Only a context would have given the bounds. */
	must_equal(USRCACHE_ALLOCATION_NO_CACHE, allocation.flags);
	must_equal(0, provider->prepare(provider->ctx, &allocation));
}

static void refused_sync_memops_fails_the_get(void)
{
	const struct usrcache_reg *reg;
	char *addr;

	start();
	addr = gpu->alloc(LEN);
	standin->fail_call = "cuPointerSetAttribute";
	standin->error = CUDA_ERROR_UNKNOWN;
	must_equal(-EIO, usrcache_get(cache, addr, LEN, 0, &reg));
	must_equal(0, stats().registrations);
}

static void toolkits_stub_is_no_driver(void)
{
	const struct usrcache_provider *const *providers;
	size_t count;

	standin->fail_call = "cuDriverGetVersion";
	standin->error = CUDA_ERROR_STUB_LIBRARY;
	must_equal(-ENODEV, usrcache_gpu_providers("ze,cuda", &providers, &count));
	must(strstr(usrcache_last_error(), "stub"));
}

const struct test_case cuda_fault_cases[] = {
	CASE(each_driver_call_fails_for_a_mapping),
	CASE(errors_that_others_take_for_host_memory),
	CASE(hit_is_one_driver_call),
	CASE(no_hit_without_an_identity),
	CASE(bounds_of_more_than_the_mapping_are_not_believed),
	CASE(uncached_mapping_after_a_hole_is_prepared),
	CASE(no_context_is_created),
	CASE(refused_sync_memops_fails_the_get),
	CASE(toolkits_stub_is_no_driver),
	{}
};
