// SPDX-License-Identifier: MIT
#include <errno.h>

#include "domain.h"
#include "gpu.h"
#include "watch/fork.h"

#define PCI_VENDOR_MELLANOX 0x02c9

/*
 * What a slot has for its domain once the program has tried to free that. Lookups go on
 * past it. The slot keeps its cache for as long as the program holds a region from it.
 */
#define VACATED ((struct ibv_pd *)1)

struct usrc_domains *usrc_domains;
__thread struct usrc_call *usrc_current_call __initial_exec;

/* This library serves registrations, besides guarding. */
bool usrc_report_has_cache = true;

struct ibv_mr *usrc_register(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     unsigned int access)
{
	struct usrc_counters *counters = usrc_counters();
	uint64_t start = usrc_now_ns();
	struct ibv_mr *mr = usrc_real()->reg_mr_iova2(pd, addr, length, iova, access);

	if (counters) {
		usrc_count(&counters->registering_ns, usrc_now_ns() - start);
		usrc_count(&counters->registrations, !!mr);
	}
	return mr;
}

static void count_pinned(uint64_t bytes)
{
	struct usrc_counters *counters = usrc_domains->counters;
	uint64_t pinned = __atomic_add_fetch(&counters->pinned_bytes, bytes, __ATOMIC_RELAXED);
	uint64_t peak = READ_ONCE(counters->peak_pinned_bytes);

	while (pinned > peak && !__atomic_compare_exchange_n(&counters->peak_pinned_bytes, &peak, pinned,
							     true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		;
}

/* The access that the cache passes is our key, so the device is given the call's own. */
static int reg_mr(void *ctx, const struct usrcache_request *what, void **handle)
{
	struct usrc_call *call = usrc_current_call;
	bool exact = call->exact || call->not_cached;
	void *addr = exact ? call->addr : what->addr;
	size_t length = exact ? call->length : what->len;
	const struct usrc_domain *domain = ctx;

	call->missed = true;
	errno = 0;
	*handle = usrc_register(domain->pd, addr, length, (uintptr_t)addr, call->access);
	call->error = errno;
	if (!*handle)
		return -(call->error ?: EIO);
	count_pinned(length);
	return 0;
}

static int deregister(int (*dereg)(void *pd, void *handle), const struct usrc_domain *domain,
		      struct ibv_mr *mr)
{
	size_t length = mr->length;
	int err = domain->is_closing ? 0 : dereg(NULL, mr);

	if (err != -EBUSY)
		count_pinned(-length);
	return err;
}

static int dereg_mr(void *domain, void *handle)
{
	return deregister(usrc_verbs_dereg, domain, handle);
}

static int dereg_kept_mr(void *domain, void *handle)
{
	return deregister(usrc_verbs_dereg_kept, domain, handle);
}

static void not_cached(int why)
{
	usrc_current_call->not_cached = why;
}

/* The cache passes our key, whose low bits are the rights, and whose others mean nothing. */
static bool is_good_range(const struct usrcache_request *what)
{
	struct usrcache_request plain = *what;

	plain.access &= RIGHTS;
	return usrc_verbs_is_good_range(&plain);
}

/* Connect-IB was the first. The parts of mlx4 and mthca lie below it, and in the gap. */
static bool is_mlx5(const struct ibv_device_attr *device)
{
	uint32_t part = device->vendor_part_id;

	return device->vendor_id == PCI_VENDOR_MELLANOX && part >= 0x1011 &&
	       (part < 0x5a00 || part > 0x67ff);
}

static void make_cache(struct usrc_domain *domain, struct ibv_pd *pd, struct usrc_gpus *gpus)
{
	const struct usrcache_attr attr = {
		.size = sizeof(attr),
		.name = pd->context->device->name,
		.reg = reg_mr,
		.dereg = dereg_mr,
		.ctx = domain,
		.flags = USRCACHE_NO_FORK | USRCACHE_RETRY_DEREG | USRCACHE_DEREG_IN_FREE,
		.providers = gpus->providers,
		.nr_providers = gpus->count,
	};
	struct ibv_device_attr device;
	struct usrc_driver driver;
	int err;

	if (usrc_real()->query_device(pd->context, &device))
		device = (struct ibv_device_attr) {};
	driver = usrc_verbs_driver(&device);
	driver.dereg_kept = dereg_kept_mr;
	driver.not_cached = not_cached;
	/* No mode lets a remote key open a whole allocation. */
	driver.narrow_access = RIGHTS & ~USRCACHE_LOCAL_WRITE;
	if (driver.is_good_range)
		driver.is_good_range = is_good_range;
	for (size_t i = 0; i < ARRAY_SIZE(driver.ambiguous_errors) && driver.is_good_range; i++)
		WRITE_ONCE(usrc_domains->ambiguous_errors,
			   usrc_domains->ambiguous_errors | 1ULL << -driver.ambiguous_errors[i]);

	domain->is_closing = false;
	domain->releaser_serial = 0;
	err = usrc_cache_create(&attr, &driver, &domain->cache);
	domain->why_no_cache = err == -ENOMEM ? USRC_NO_RESOURCES : USRC_NO_MODULE;
	domain->context = pd->context;
	domain->is_mlx5 = is_mlx5(&device);
}

/* Needs the lock. Returns false if the program still holds a region from the cache. */
static bool destroy_cache(struct usrc_domain *domain, unsigned int flags)
{
	struct usrcache_stats stats = { .size = sizeof(stats) };

	if (!domain->cache)
		return true;
	usrcache_get_stats(domain->cache, &stats);
	if (usrcache_destroy_ex(domain->cache, flags))
		return false;
	domain->cache = NULL;
	usrc_count(&usrc_domains->counters->invalidations, stats.invalidations);
	usrc_count(&usrc_domains->counters->evictions, stats.evictions);
	usrc_count_device(usrc_domains->counters->device, &stats);
	return true;
}

/* Needs the lock. Takes the first free slot from where usrc_domain_find() starts. */
static struct usrc_domain *domain_add(struct ibv_pd *pd, struct usrc_gpus *gpus)
{
	size_t home = usrc_domain_home(pd);

	for (size_t i = 0; i < USRC_MAX_DOMAINS; i++) {
		struct usrc_domain *domain = &usrc_domains->slots[(home + i) % USRC_MAX_DOMAINS];

		if (!domain->pd || (domain->pd == VACATED && destroy_cache(domain, 0))) {
			make_cache(domain, pd, gpus);
			store_release(&domain->pd, pd);
			return domain;
		}
	}
	return NULL;
}

struct usrc_domain *usrc_domain_get(struct ibv_pd *pd)
{
	struct usrc_counters *counters = usrc_counters();
	struct usrc_domain *domain;
	struct usrc_gpus gpus;

	if (!counters || !usrc_fork_singleton((void **)&usrc_domains, sizeof(*usrc_domains)))
		return NULL;
	usrc_gpus_load(&gpus);
	WRITE_ONCE(counters->gpu_providers, gpus.count);
	pthread_mutex_lock(&usrc_domains->lock);
	if (!usrc_domains->counters)
		usrc_domains->counters = counters;
	domain = usrc_domain_find(pd) ?: domain_add(pd, &gpus);
	pthread_mutex_unlock(&usrc_domains->lock);
	return domain;
}

bool usrc_domains_visit(void (*fn)(struct usrcache *cache, const void *arg), const void *arg)
{
	struct usrc_domains *domains = usrc_domains;
	bool found = false;

	pthread_mutex_lock(&domains->lock);
	for (struct usrc_domain *domain = domains->slots; domain < domains->slots + USRC_MAX_DOMAINS; domain++) {
		if (domain->cache) {
			fn(domain->cache, arg);
			found = true;
		}
	}
	pthread_mutex_unlock(&domains->lock);
	return found;
}

/*
 * Needs the lock. No other thread may be using the domain, as libibverbs too requires. It
 * is forgotten even if it has regions left, since a parent domain can be freed with those.
 */
static void vacate(struct usrc_domain *domain)
{
	if (!destroy_cache(domain, 0))
		usrcache_flush(domain->cache);
	store_release(&domain->pd, VACATED);
}

void usrc_domain_release(struct ibv_pd *pd)
{
	struct usrc_domain *domain = pd ? usrc_domain_find(pd) : NULL;

	if (!domain)
		return;
	pthread_mutex_lock(&usrc_domains->lock);
	vacate(domain);
	pthread_mutex_unlock(&usrc_domains->lock);
}

void usrc_domains_release(const struct ibv_context *context)
{
	struct usrc_domains *domains = load_acquire(&usrc_domains);

	if (!domains)
		return;
	pthread_mutex_lock(&domains->lock);
	for (struct usrc_domain *domain = domains->slots; domain < domains->slots + USRC_MAX_DOMAINS; domain++) {
		if (!domain->pd || domain->context != context)
			continue;
		vacate(domain);
		/* Nobody can deregister the rest any more, and their watches would pin them for ever. */
		domain->is_closing = true;
		destroy_cache(domain, USRCACHE_DESTROY_FORCE);
	}
	pthread_mutex_unlock(&domains->lock);
}
