// SPDX-License-Identifier: MIT
/*
 * ibv_reg_mr() and the calls that take its result.
 *
 * A call that the cache serves gets a proxy: a copy of the real region, with the caller's
 * own address and length. Whatever the cache cannot serve as libibverbs would goes
 * straight through, and the caller gets the real region.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <usrcache/freelist.h>

#include "cache/hit.h"
#include "domain.h"
#include "protection.h"
#include "releaser.h"
#include "report/summary.h"

#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define NEEDS_LOCAL_WRITE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define PLAIN_ACCESS (RIGHTS | IBV_ACCESS_RELAXED_ORDERING)

/* A key is the access, with the rights a second time, and a hash in the bits that are left. */
#define KEY_RIGHTS_SHIFT 4
#define KEY_HASH_MASK (~0xffU & ~IBV_ACCESS_RELAXED_ORDERING)

#define PROXY_MAGIC 0xb5ca7e93U

/*
 * A region as providers see it. Every one's begins with libibverbs' struct verbs_mr, and
 * mlx5 reads further when a window is bound.
 */
struct region {
	struct ibv_mr mr;
	uint32_t type_and_access[2];
	uint64_t mlx5_flags;
};

struct proxy {
	struct usrcache_item item;
	struct region region;
	struct proxy *self;
	struct usrcache *cache;
	const struct usrcache_reg *reg;
	struct ibv_mr *own;		/* after ibv_rereg_mr(), in place of @reg */
	unsigned int access;
};

/* A proxy has PROXY_MAGIC in the padding that ends struct ibv_mr. */
#define MAGIC_OFFSET offsetofend(struct ibv_mr, rkey)
_Static_assert(MAGIC_OFFSET + sizeof(uint32_t) == sizeof(struct ibv_mr), "there is such padding");

static enum { REMOTE_NONE, REMOTE_EXACT, REMOTE_PAGES } remote_mode;
static struct usrcache_freelist *proxies;

/* No remote key outlives its ibv_dereg_mr() unless the user has asked for that. */
static __attribute__((__constructor__)) void read_remote_mode(void)
{
	const char *mode = secure_getenv(USRC_REMOTE_VARIABLE);

	if (mode && !strcmp(mode, "exact"))
		remote_mode = REMOTE_EXACT;
	else if (mode && !strcmp(mode, "pages"))
		remote_mode = REMOTE_PAGES;
}

static inline void set_magic(struct proxy *proxy, uint32_t magic)
{
	memcpy((char *)&proxy->region + MAGIC_OFFSET, &magic, sizeof(magic));
}

/* Returns NULL for a real region, without reading beyond it. */
static inline struct proxy *proxy_of(struct ibv_mr *mr)
{
	struct proxy *proxy = container_of(mr, struct proxy, region.mr);
	uint32_t magic;

	memcpy(&magic, (char *)mr + MAGIC_OFFSET, sizeof(magic));
	return magic == PROXY_MAGIC && proxy->self == proxy ? proxy : NULL;
}

static inline void copy_region(struct proxy *proxy, const struct ibv_mr *real, bool is_mlx5)
{
	memcpy(&proxy->region, real, offsetof(struct region, mlx5_flags));
	if (is_mlx5)
		proxy->region.mlx5_flags = ((const struct region *)real)->mlx5_flags;
	set_magic(proxy, PROXY_MAGIC);
}

static inline void proxy_free(struct proxy *proxy)
{
	unsigned int number = usrc_self->number;
	struct proxy **spare = &usrc_domains->spares[number].proxy;

	set_magic(proxy, 0);
	if (likely(number && !*spare))
		*spare = proxy;
	else
		usrcache_freelist_put(proxies, &proxy->item);
}

/* Returns NULL if there is no memory. */
static inline struct proxy *proxy_alloc(void)
{
	struct proxy **spare = &usrc_domains->spares[usrc_self->number].proxy, *proxy = *spare;

	if (unlikely(!proxy))
		return (struct proxy *)usrcache_freelist_get(proxies);
	*spare = NULL;
	return proxy;
}

static int proxy_construct(void *ctx, struct usrcache_item *item)
{
	(void)ctx;
	((struct proxy *)item)->self = (struct proxy *)item;
	return 0;
}

static bool make_proxies(void)
{
	static const struct usrcache_freelist_attr attr = {
		.size = sizeof(attr),
		.item_size = sizeof(struct proxy),
		.construct = proxy_construct,
	};
	struct usrcache_freelist *list, *none = NULL;

	if (load_acquire(&proxies))
		return true;
	if (usrcache_freelist_create(&attr, &list))
		return false;
	if (!__atomic_compare_exchange_n(&proxies, &none, list, false, __ATOMIC_RELEASE,
					 __ATOMIC_ACQUIRE))
		usrcache_freelist_destroy(list);
	return true;
}

static void count_miss(bool uncached, enum usrc_reason reason)
{
	struct usrc_counters *counters = usrc_counters();

	if (counters) {
		usrc_count(&counters->misses, 1);
		usrc_count(&counters->uncached[reason], uncached);
	}
}

static __noinline struct ibv_mr *pass_through(struct ibv_pd *pd, void *addr, size_t length,
					      uint64_t iova, unsigned int access,
					      enum usrc_reason reason)
{
	const struct usrc_real_calls *real = usrc_real();

	if (!real) {
		errno = ENOSYS;
		return NULL;
	}
	count_miss(true, reason);
	/* Not the other two, which would call our ibv_reg_mr_iova2() and be counted again. */
	if (real->reg_mr_iova2)
		return usrc_register(pd, addr, length, iova, access);
	if (iova != (uintptr_t)addr && real->reg_mr_iova)
		return real->reg_mr_iova(pd, addr, length, iova, (int)access);
	return real->reg_mr(pd, addr, length, (int)access);
}

static enum usrc_reason reason_for(int why)
{
	switch (why) {
	case -ENODEV:
	case -EBADF:
		return USRC_NO_MODULE;
	case -EFBIG:
	case -ENOBUFS:
		return USRC_OVER_LIMIT;
	case -EDQUOT:
	case -ENOSPC:
	case -EMLINK:
		return USRC_MODULE_LIMIT;
	case -EAGAIN:
		return USRC_KEEPS_CHANGING;
	case -ENOMEM:
		return USRC_NO_RESOURCES;
	default:
		return USRC_UNWATCHABLE;
	}
}

/* Counts a call that reached the device through the cache. */
static __noinline void count_call(const struct usrc_call *call, bool succeeded)
{
	if (succeeded && !call->not_cached && usrc_verbs_needs_dontfork())
		count_miss(true, USRC_FORK_UNSAFE);
	else
		count_miss(succeeded && call->not_cached, reason_for(call->not_cached));
}

static inline void count_hit(void)
{
	unsigned int number = usrc_self->number;
	uint64_t *hits = &usrc_domains->counters->threads[number].hits;

	if (likely(number))
		local_inc(*hits);
	else
		usrc_count(hits, 1);
}

/*
 * Gives the access to ask the cache for. Its hits may have more rights than were asked,
 * but must match in every other bit. So the key repeats the rights among those, and for
 * an exact registration adds a hash, which keeps other ranges of the same pages apart.
 */
static inline unsigned int key_for(const void *addr, size_t length, unsigned int access, bool exact)
{
	unsigned int key = access | (access & RIGHTS) << KEY_RIGHTS_SHIFT;

	return exact ? key | (hash_range((uintptr_t)addr, length, 32) & KEY_HASH_MASK) : key;
}

static inline bool wants_exact(unsigned int access)
{
	return access & REMOTE_RIGHTS && remote_mode == REMOTE_EXACT;
}

/* Wraps a registration that is held. Returns NULL, having put it, if it cannot. */
static __always_inline struct ibv_mr *make_proxy(const struct usrc_domain *domain,
						 const struct usrcache_reg *reg, void *addr,
						 size_t length, unsigned int access, bool exact)
{
	const struct ibv_mr *real = reg->handle;
	struct proxy *proxy = NULL;

	/* Two ranges may have the same hash. */
	if (!exact || likely(real->addr == addr && real->length == length))
		proxy = proxy_alloc();
	if (unlikely(!proxy)) {
		usrcache_put(domain->cache, reg);
		return NULL;
	}
	copy_region(proxy, real, domain->is_mlx5);
	proxy->region.mr.addr = addr;
	proxy->region.mr.length = length;
	proxy->cache = domain->cache;
	proxy->reg = reg;
	proxy->access = access;
	return &proxy->region.mr;
}

/* Asks the cache in full, which may register. */
static struct ibv_mr *serve(struct usrc_domain *domain, struct usrc_call *call)
{
	const struct usrcache_request request = {
		.size = sizeof(request),
		.addr = call->addr,
		.len = call->length,
		.access = key_for(call->addr, call->length, call->access, call->exact),
	};
	struct usrc_call *outer = usrc_current_call;
	const struct usrcache_reg *reg;
	int saved_errno = errno, err;
	struct ibv_mr *mr = NULL;

	usrc_current_call = call;
	err = usrcache_get_ex(domain->cache, &request, &reg);
	usrc_current_call = outer;
	if (err && call->missed) {
		count_call(call, false);
		errno = call->error;
		return NULL;
	}

	errno = saved_errno;
	if (!err)
		mr = make_proxy(domain, reg, call->addr, call->length, call->access, call->exact);
	if (mr && !call->missed) {
		count_hit();
		return mr;
	}

	if (call->missed && !call->not_cached && !usrc_releaser_take_over(domain))
		call->not_cached = -ENOMEM;
	if (!mr)
		return pass_through(domain->pd, call->addr, call->length, (uintptr_t)call->addr,
				    call->access, USRC_NO_RESOURCES);
	count_call(call, true);
	return mr;
}

/* Returns NULL if we lack memory, or libibverbs is too old to serve. */
static struct usrc_domain *first_use(struct ibv_pd *pd)
{
	const struct usrc_real_calls *real = usrc_real();
	int saved_errno = errno, cancel;
	struct usrc_domain *domain;

	/* ibv_reg_mr() is no cancellation point, but setting a domain up reads files. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	domain = real && real->reg_mr_iova2 && make_proxies() ? usrc_domain_get(pd) : NULL;
	pthread_setcancelstate(cancel, NULL);
	errno = saved_errno;
	return domain;
}

static bool is_plain(const struct ibv_pd *pd, const void *addr, size_t length, unsigned int access)
{
	return pd && !(access & ~PLAIN_ACCESS) &&
	       (access & IBV_ACCESS_LOCAL_WRITE || !(access & NEEDS_LOCAL_WRITE)) &&
	       addr && (uintptr_t)addr + length > (uintptr_t)addr;
}

static __noinline struct ibv_mr *reg_mr_slow(struct ibv_pd *pd, void *addr, size_t length,
					     unsigned int access)
{
	struct usrc_call call = { addr, length, access, .exact = wants_exact(access) };
	struct usrc_domain *domain;

	if (!is_plain(pd, addr, length, access))
		return pass_through(pd, addr, length, (uintptr_t)addr, access, USRC_SPECIAL_REQUEST);
	if (access & REMOTE_RIGHTS && remote_mode == REMOTE_NONE)
		return pass_through(pd, addr, length, (uintptr_t)addr, access, USRC_REMOTE_RIGHTS);
	domain = usrc_domain_find(pd) ?: first_use(pd);
	if (!domain || !domain->cache)
		return pass_through(pd, addr, length, (uintptr_t)addr, access,
				    domain ? domain->why_no_cache : USRC_NO_RESOURCES);
	return serve(domain, &call);
}

static __noinline struct ibv_mr *reg_mr_after_mprotect(struct ibv_pd *pd, void *addr, size_t length,
						       unsigned int access)
{
	usrc_protection_apply();
	return reg_mr_slow(pd, addr, length, access);
}

/* The rest of a hit may run a provider or a callback, neither of which is to change errno. */
static __noinline struct entry *finish_hit(struct usrcache *cache, const void *addr, size_t length,
					   unsigned int key, struct entry *counted)
{
	int saved_errno = errno;
	struct entry *entry = usrc_finish_hit(cache, &(struct lookup) { (uintptr_t)addr, length, key, false },
					      counted);

	errno = saved_errno;
	return entry;
}

/* A request that must not be served needs no check here: no entry has its key, or covers it. */
static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, unsigned int access)
{
	const struct usrc_domain *domain;
	struct entry *entry = NULL;
	struct ibv_mr *mr;
	bool exact;

	if (unlikely(load_fenced(&usrc_protection_changes)))
		return reg_mr_after_mprotect(pd, addr, length, access);
	domain = usrc_domain_find(pd);
	exact = wants_exact(access);
	if (likely(domain && domain->cache && !(access & ~PLAIN_ACCESS))) {
		unsigned int key = key_for(addr, length, access, exact);

		if (unlikely(!usrc_guess(domain->cache, (uintptr_t)addr, length, key, &entry)) && entry)
			entry = finish_hit(domain->cache, addr, length, key, entry);
	}
	mr = likely(entry) ? make_proxy(domain, &entry->reg, addr, length, access, exact) : NULL;
	if (unlikely(!mr))
		return reg_mr_slow(pd, addr, length, access);
	count_hit();
	return mr;
}

__interposed struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return reg_mr(pd, addr, length, access);
}

__interposed struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length,
					    uint64_t iova, int access)
{
	if (unlikely(iova != (uintptr_t)addr))
		return pass_through(pd, addr, length, iova, access, USRC_SPECIAL_REQUEST);
	return reg_mr(pd, addr, length, access);
}

__interposed struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
					     uint64_t iova, unsigned int access)
{
	/* No domain was made through us, so the caller may be libibverbs itself. */
	if (unlikely(!load_acquire(&usrc_real_is_isolated)))
		return usrc_real()->reg_mr_iova2(pd, addr, length, iova, access);
	return ibv_reg_mr_iova(pd, addr, length, iova, (int)access);
}

__interposed struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	usrc_real_isolate();
	return usrc_real()->alloc_pd(context);
}

/* Deregisters a real region, or that of a proxy which has one of its own. */
static __noinline int dereg_real(struct ibv_mr *mr, struct proxy *proxy)
{
	const struct usrc_real_calls *real = usrc_real();
	int err = real ? real->dereg_mr(proxy ? proxy->own : mr) : ENOSYS;

	if (!err && proxy)
		proxy_free(proxy);
	return err;
}

__interposed int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct proxy *proxy = proxy_of(mr);

	if (unlikely(!proxy || !proxy->reg))
		return dereg_real(mr, proxy);
	usrcache_put(proxy->cache, proxy->reg);
	proxy_free(proxy);
	return 0;
}

/* Registers what a proxy stands for again, since others may be using the cache's region. */
static struct ibv_mr *register_own(const struct proxy *proxy, int flags)
{
	const struct ibv_mr *mr = &proxy->region.mr;
	struct ibv_mr *own = usrc_register(mr->pd, mr->addr, mr->length, (uintptr_t)mr->addr,
					   proxy->access);
	static char placeholder;

	/* The old range may be unmapped by now, which does not matter if it is to be replaced. */
	if (!own && flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		own = usrc_register(mr->pd, &placeholder, 1, (uintptr_t)&placeholder, proxy->access);
	return own;
}

__interposed int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr,
			      size_t length, int access)
{
	const struct usrc_real_calls *real = usrc_real();
	struct proxy *proxy = proxy_of(mr);
	struct ibv_mr *own;
	int err;

	if (!proxy)
		return real->rereg_mr(mr, flags, pd, addr, length, access);
	own = proxy->reg ? register_own(proxy, flags) : proxy->own;
	if (!own)
		return IBV_REREG_MR_ERR_INPUT;

	err = real->rereg_mr(own, flags, pd, addr, length, access);
	if (proxy->reg && err && err != IBV_REREG_MR_ERR_DO_FORK_OLD) {
		int saved_errno = errno;

		real->dereg_mr(own);
		errno = saved_errno;
		return err;
	}
	/* The caller may be taking a right away, so the old key must not linger. */
	usrcache_put_evict(proxy->cache, proxy->reg);
	proxy->reg = NULL;
	proxy->own = own;
	/* mlx5 leaves its own flags as they were at the first registration. */
	copy_region(proxy, own, false);
	return err;
}

/*
 * This lets go of a region and leaves it registered, so a proxy keeps its reference.
 * Another process may now deregister it, so the cache must not serve it again.
 */
__interposed void ibv_unimport_mr(struct ibv_mr *mr)
{
	struct proxy *proxy = proxy_of(mr);

	if (!proxy || !proxy->reg)
		usrc_real()->unimport_mr(proxy ? proxy->own : mr);
	else
		usrcache_invalidate(proxy->cache, mr->addr, mr->length);
	if (proxy)
		proxy_free(proxy);
}
