// SPDX-License-Identifier: MIT
/*
 * UCX's caches. Each is a ucs_rcache, which lives in libucs, and is made and searched by libucp
 * or a transport. We hook only those calls between libraries, so a build that binds the calls
 * inside libucs with -Bsymbolic-functions is guarded like any other.
 *
 * The cache's callbacks tell us of each region's start and end. A search is either a call of
 * ucs_rcache_get(), or from 1.14 on a hit that is inlined but for its ucs_pgtable_lookup().
 * Up to 1.15 a transport has a cache too, which libucp uses directly or lays its own on.
 */
#include <stdlib.h>
#include <string.h>

#include "runtimes.h"

#define LIBUCS "ucs_mpool_init"
#define LIBUCT "uct_md_query"

#define EVENT_VM_UNMAPPED (1 << 17)

/* A table of callbacks has three or four. This leaves room for later versions. */
#define MAX_CALLBACKS 8

/* A ucs_status_t, which is 0 for success. */
typedef int8_t status_t;

/* The start of a ucs_rcache_region_t. */
struct region {
	uintptr_t start, end;
};

/* The start of a ucs_rcache_ops_t. */
struct callbacks {
	status_t (*mem_reg)(void *context, void *rcache, void *arg, struct region *region, uint16_t flags);
	void (*mem_dereg)(void *context, void *rcache, struct region *region);
};

/*
 * The middle of a ucs_rcache_params_t, of which a cache begins with a copy. Up to 1.16 two
 * alignments come before it. From 1.17 on ucs_rcache_get() takes the alignment instead.
 */
struct params {
	int events, priority;
	const struct callbacks *callbacks;
};

#define PARAMS_OFFSET_OLD (3 * sizeof(size_t))
#define PARAMS_OFFSET_NEW sizeof(size_t)

/* A cache's table, with our two callbacks in it. Caches of one kind share it. */
struct wrapper {
	union {
		struct callbacks ours;
		void *whole_table[MAX_CALLBACKS];
	};
	struct callbacks theirs;
	bool is_knem;		/* the cache pins pages without libibverbs */
	struct wrapper *next;
};

/* The start of a uct_md_t. */
struct memory_domain {
	void *ops;
	const char *component_name;
};

enum { CREATE, GET, LOOKUP, MEM_REG, NR_HOOKS };

static struct usrc_hook hooks[NR_HOOKS];

/* Set as the libraries are hooked. */
static void (*region_put)(void *rcache, struct region *region);
static void (*region_invalidate)(void *rcache, struct region *region, void (*done)(void *arg), void *arg);
static char version[24];

/* Set before the first cache is used; 0 until then. */
static size_t params_offset;

/* Atomic. They are never freed, since a cache may outlive any call of ours. */
static struct wrapper *wrappers;

static struct params *params_at(const void *start, size_t offset)
{
	return (struct params *)((char *)start + offset);
}

static const struct wrapper *wrapper_of(const void *rcache)
{
	return container_of(params_at(rcache, READ_ONCE(params_offset))->callbacks, struct wrapper, ours);
}

static status_t register_region(void *context, void *rcache, void *arg, struct region *region,
				uint16_t flags)
{
	const struct usrc_range range = { (void *)region->start, region->end - region->start };
	status_t status;

	usrc_entry_add(USRC_UCX, region, region, range);
	if (wrapper_of(rcache)->is_knem)
		usrc_pinned(range);
	status = wrapper_of(rcache)->theirs.mem_reg(context, rcache, arg, region, flags);
	if (status)
		usrc_entry_remove(region);
	return status;
}

static void deregister_region(void *context, void *rcache, struct region *region)
{
	usrc_entry_remove(region);
	wrapper_of(rcache)->theirs.mem_dereg(context, rcache, region);
}

/* Returns NULL if there is no memory. */
static const struct callbacks *wrap(const struct callbacks *theirs, const char *name)
{
	struct wrapper *wrapper;

	for (wrapper = load_acquire(&wrappers); wrapper; wrapper = wrapper->next)
		if (wrapper->theirs.mem_reg == theirs->mem_reg && wrapper->theirs.mem_dereg == theirs->mem_dereg)
			return &wrapper->ours;
	wrapper = calloc(1, sizeof(*wrapper));
	if (!wrapper)
		return NULL;
	/* A loop, since a sanitizer's memcpy() would object to reading beyond the table. */
	for (size_t i = 0; i < min_size(MAX_CALLBACKS, usrc_find_room(theirs, 0) / sizeof(void *)); i++)
		wrapper->whole_table[i] = READ_ONCE(((void *const *)theirs)[i]);
	wrapper->theirs = *theirs;
	wrapper->is_knem = !strcmp(name, "knem");
	wrapper->ours = (struct callbacks) { register_region, deregister_region };
	while (!__atomic_compare_exchange_n(&wrappers, &wrapper->next, wrapper, true, __ATOMIC_RELEASE,
					    __ATOMIC_RELAXED))
		;
	return &wrapper->ours;
}

/* Tells whether the cache has its parameters there, by whether they lead to functions. */
static bool has_params_at(const void *rcache, const void *params, size_t offset)
{
	const struct callbacks *callbacks = params_at(params, offset)->callbacks;

	return usrc_find_room(callbacks, 0) >= sizeof(*callbacks) &&
	       usrc_find_room(callbacks->mem_reg, PF_X) && usrc_find_room(callbacks->mem_dereg, PF_X) &&
	       !memcmp(rcache, params, offset + sizeof(struct params));
}

/* Returns NULL, or why the new cache cannot be guarded. */
static const struct usrc_obstacle *guard_cache(void *rcache, const void *params, const char *name)
{
	size_t offset = has_params_at(rcache, params, PARAMS_OFFSET_NEW) ? PARAMS_OFFSET_NEW :
			has_params_at(rcache, params, PARAMS_OFFSET_OLD) ? PARAMS_OFFSET_OLD : 0;
	struct params *copy = params_at(rcache, offset);
	const struct callbacks *ours;

	if (!offset)
		return USRC_UNKNOWN_LAYOUT;
	WRITE_ONCE(params_offset, offset);
	/* The others hold a GPU's memory, or another process's. */
	if (!(copy->events & EVENT_VM_UNMAPPED))
		return NULL;
	if (!region_put || !region_invalidate)
		return USRC_OBSTACLE(VERSION, "it is older than 1.12");
	ours = wrap(copy->callbacks, name);
	if (!ours)
		return USRC_OUT_OF_MEMORY;
	copy->callbacks = ours;
	usrc_cache_found(USRC_UCX, version);
	return NULL;
}

static status_t create_cache(const void *params, const char *name, void *stats, void **rcache)
{
	status_t status = call_next(hooks[CREATE], create_cache, params, name, stats, rcache);
	const struct usrc_obstacle *why_not;

	usrc_adopt_new_objects();
	why_not = status ? NULL : guard_cache(*rcache, params, name);
	if (why_not)
		usrc_report_cache(USRC_UCX, version, why_not);
	return status;
}

static void do_nothing(void *arg)
{
	(void)arg;
}

/* The last arguments are passed on as they are. The result goes to @sixth or to @seventh. */
static __noinline status_t get_and_check(void *rcache, void *addr, size_t len, uintptr_t fourth,
					 void *fifth, struct region **sixth, struct region **seventh)
{
	size_t offset = READ_ONCE(params_offset);
	struct region **region = offset == PARAMS_OFFSET_OLD ? sixth : seventh;
	const struct usrc_range range = { addr, len }, *outer = usrc_upper_range;
	uint64_t asked = usrc_entries_now();
	status_t status;

	usrc_upper_range = &range;
	while (!(status = call_next(hooks[GET], get_and_check, rcache, addr, len, fourth, fifth, sixth,
				    seventh)) &&
	       offset && usrc_entry_reject(*region, asked)) {
		region_invalidate(rcache, *region, do_nothing, NULL);
		region_put(rcache, *region);
	}
	usrc_upper_range = outer;
	return status;
}

static status_t get_region(void *rcache, void *addr, size_t len, uintptr_t fourth, void *fifth,
			   struct region **sixth, struct region **seventh)
{
	if (likely(usrc_is_clear_and_settled(addr)))
		return call_next(hooks[GET], get_region, rcache, addr, len, fourth, fifth, sixth, seventh);
	return get_and_check(rcache, addr, len, fourth, fifth, sixth, seventh);
}

/* Finding nothing sends the caller to ucs_rcache_get(), where the region can be dropped. */
static __noinline struct region *look_up_and_check(const void *table, void *addr)
{
	struct region *region = call_next(hooks[LOOKUP], look_up_and_check, table, addr);

	return region && !usrc_entry_is_stale(region) ? region : NULL;
}

static struct region *look_up(const void *table, void *addr)
{
	if (likely(usrc_is_clear(addr)))
		return call_next(hooks[LOOKUP], look_up, table, addr);
	return look_up_and_check(table, addr);
}

static __noinline status_t register_if_knem(struct memory_domain *domain, void *addr, size_t len,
					    const void *params, void *handle)
{
	if (!strcmp(domain->component_name, "knem"))
		usrc_pinned((struct usrc_range) { addr, len });
	return call_next(hooks[MEM_REG], register_if_knem, domain, addr, len, params, handle);
}

/* KNEM pins pages without libibverbs. Up to 1.15 a hit can come this way, so the test is short. */
static status_t mem_reg(struct memory_domain *domain, void *addr, size_t len, const void *params,
			void *handle)
{
	if (likely(*domain->component_name != 'k'))
		return call_next(hooks[MEM_REG], mem_reg, domain, addr, len, params, handle);
	return register_if_knem(domain, addr, len, params, handle);
}

static struct usrc_hook hooks[NR_HOOKS] = {
	[CREATE] = { .name = "ucs_rcache_create", .ours = create_cache, .library = LIBUCS },
	[GET] = { .name = "ucs_rcache_get", .ours = get_region, .library = LIBUCS },
	[LOOKUP] = { .name = "ucs_pgtable_lookup", .ours = look_up, .library = LIBUCS },
	[MEM_REG] = { .name = "uct_md_mem_reg_v2", .ours = mem_reg, .library = LIBUCT },
};

/* An object that has the inlined put has the inlined hit too, and that must make a call of ours. */
static bool hides_its_hits(const struct dl_phdr_info *object)
{
	return usrc_object_slot(object, "ucs_mem_region_destroy_internal") &&
	       !usrc_object_slot(object, hooks[LOOKUP].name);
}

static void find_functions(void)
{
	void *put = usrc_find_symbol("ucs_rcache_region_put");
	const char *(*get_version)(void);

	get_version = usrc_find_symbol("ucp_get_version_string");
	if (get_version)
		strncpy(version, get_version(), sizeof(version) - 1);
	/* With two copies there is none, and the caches of the first go on needing theirs. */
	if (put) {
		region_put = put;
		region_invalidate = usrc_find_symbol("ucs_rcache_region_invalidate");
	}
}

bool usrc_ucx_adopt(const struct dl_phdr_info *object)
{
	const struct usrc_obstacle *why_not;

	if (usrc_object_symbol(object, LIBUCS) && usrc_object_symbol(object, LIBUCT))
		usrc_report_cache(USRC_UCX, NULL,
				  USRC_OBSTACLE(LINKING, "its libraries are linked into one"));
	if ((!usrc_object_needs(object, "libucs") && !usrc_object_needs(object, "libuct")) ||
	    !usrc_guard_prepare(USRC_UCX))
		return false;
	find_functions();
	why_not = hides_its_hits(object) ? USRC_UNKNOWN_LAYOUT : usrc_hook(object, hooks, NR_HOOKS);
	if (why_not)
		usrc_report_cache(USRC_UCX, version, why_not);
	return true;
}
