// SPDX-License-Identifier: MIT
/*
 * The hit that UCX's own runtime makes. That code is in a header which UCX does not install,
 * so this takes the same steps over UCX's own page table, lists and spinlock. A get looks for
 * pending invalidations, finds the region, checks it, counts a reference and takes it off the
 * LRU list. A put undoes the last two. Each holds the context's lock, which UCX leaves out when
 * the program has one thread: so does this, if NO_LOCK is defined.
 *
 * It leaves out UCX's alignment check, and the LRU list's own lock.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <ucs/memory/rcache.h>
#include <ucs/type/spinlock.h>

#include "measure.h"

#define RIGHTS (PROT_READ | PROT_WRITE)

struct context {
	ucs_spinlock_t lock;
	ucs_list_link_t invalidations, lru;
	ucs_pgtable_t table;
};

#define CACHE struct context

static inline void lock(struct context *context)
{
#ifndef NO_LOCK
	ucs_spin_lock(&context->lock);
#endif
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline void unlock(struct context *context)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
#ifndef NO_LOCK
	ucs_spin_unlock(&context->lock);
#endif
}

static size_t registrations;

static ucs_pgt_dir_t *alloc_directory(const ucs_pgtable_t *table)
{
	return malloc(sizeof(ucs_pgt_dir_t));
}

static void free_directory(const ucs_pgtable_t *table, ucs_pgt_dir_t *directory)
{
	free(directory);
}

static struct context *make_cache(void)
{
	struct context *context = malloc(sizeof(*context));

	require(context && !ucs_spinlock_init(&context->lock, 0) &&
		!ucs_pgtable_init(&context->table, alloc_directory, free_directory), "ucs_pgtable_init");
	ucs_list_head_init(&context->invalidations);
	ucs_list_head_init(&context->lru);
	return context;
}

static __attribute__((__noinline__)) ucs_rcache_region_t *add_region(struct context *context,
								     uintptr_t start, size_t len)
{
	ucs_rcache_region_t *region = malloc(sizeof(*region));

	require(!!region, "malloc");
	*region = (ucs_rcache_region_t) {
		.super = { .start = start, .end = start + len },
		.refcount = 1,
		.prot = RIGHTS,
		.flags = UCS_RCACHE_REGION_FLAG_REGISTERED,
	};
	require(!ucs_pgtable_insert(&context->table, &region->super), "ucs_pgtable_insert");
	registrations++;
	return region;
}

static inline void touch(struct context *context, void *addr, size_t len)
{
	uintptr_t start = (uintptr_t)addr;
	ucs_rcache_region_t *region = NULL;

	lock(context);
	if (ucs_list_is_empty(&context->invalidations))
		region = (ucs_rcache_region_t *)ucs_pgtable_lookup(&context->table, start);
	if (!region || start + len > region->super.end || (region->prot & RIGHTS) != RIGHTS ||
	    !(region->flags & UCS_RCACHE_REGION_FLAG_REGISTERED))
		region = add_region(context, start, len);
	region->refcount++;
	if (region->lru_flags)
		ucs_list_del(&region->lru_list);
	region->lru_flags = 0;
	unlock(context);

	lock(context);
	if (!region->lru_flags)
		ucs_list_add_tail(&context->lru, &region->lru_list);
	region->lru_flags = UCS_RCACHE_LRU_FLAG_IN_LRU;
	if (!--region->refcount)
		abort();
	unlock(context);
}

#include "hit.h"
