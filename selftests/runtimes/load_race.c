// SPDX-License-Identifier: GPL-2.0-only
/*
 * load_race LIBRARY: one thread makes UCX caches, at each of which the guard looks for new libraries.
 * Another loads a library that uses UCX, which the dynamic linker lists before it is ready. That
 * library is built from this file too.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <ucs/memory/rcache.h>

#include "helpers/util.h"

#define LOADS 100

static bool done;

/* These make each relocation take long. */
bool *pointers[1 << 16] = { [0 ... (1 << 16) - 1] = &done };

static bool finds_nothing(void)
{
	ucs_pgtable_t table;

	return ucs_pgtable_init(&table, NULL, NULL) == UCS_OK && !ucs_pgtable_lookup(&table, 4096);
}

const struct calls {
	bool (*finds_nothing)(void);
} calls = { finds_nothing };

static void *make_caches(void *unused)
{
	/* No region is ever made, so these are never called. */
	static const ucs_rcache_ops_t ops = { (void *)make_caches, (void *)make_caches, NULL };
	ucs_rcache_params_t params = {
		.region_struct_size = sizeof(ucs_rcache_region_t),
		.alignment = PAGE,
		.max_alignment = PAGE,
		.ops = &ops,
	};
	ucs_rcache_t *first, *rcache;

	/* The first cache starts a thread and the last stops it, which is slow. */
	must(ucs_rcache_create(&params, "first", NULL, &first) == UCS_OK);
	while (!__atomic_load_n(&done, __ATOMIC_RELAXED)) {
		must(ucs_rcache_create(&params, "test", NULL, &rcache) == UCS_OK);
		ucs_rcache_destroy(rcache);
	}
	ucs_rcache_destroy(first);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	must(argc == 2 && !pthread_create(&thread, NULL, make_caches, NULL));
	for (int i = 0; i < LOADS; i++) {
		void *library = dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL);
		const struct calls *theirs = library ? dlsym(library, "calls") : NULL;

		must(theirs && theirs->finds_nothing() && !dlclose(library));
	}
	__atomic_store_n(&done, true, __ATOMIC_RELAXED);
	must(!pthread_join(thread, NULL));
	return 0;
}
