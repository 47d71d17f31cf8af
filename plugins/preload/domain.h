/* SPDX-License-Identifier: MIT */
/* A cache for each protection domain, and its calls to the device. */
#ifndef USRC_PRELOAD_DOMAIN_H
#define USRC_PRELOAD_DOMAIN_H

#include <pthread.h>
#include <time.h>

#include "core/thread.h"
#include "real.h"
#include "report/process.h"

#define USRC_DOMAIN_BITS 10
#define USRC_MAX_DOMAINS (1 << USRC_DOMAIN_BITS)

/*
 * Constant from when @pd is set until the program frees that domain, but for @releaser_serial.
 * A hit finds it one instruction sooner while its size is a power of two.
 */
struct usrc_domain {
	struct ibv_pd *pd;		/* atomic; NULL if this slot has never been used */
	struct usrcache *cache;		/* NULL if there can be none */
	struct ibv_context *context;
	enum usrc_reason why_no_cache;
	uint16_t releaser_serial;	/* atomic; names the releaser that listens for this cache */
	bool is_mlx5;
	bool is_closing;		/* the device will end the regions that are left */
};

struct proxy;

/* A forked child finds this zero, and so makes caches and counters of its own. */
struct usrc_domains {
	struct usrc_domain slots[USRC_MAX_DOMAINS];	/* open addressing; read with no lock */
	struct usrc_counters *counters;			/* usrc_counters(); set before any slot */
	pthread_mutex_t lock;				/* to change either, or to visit the caches */
	pthread_mutex_t protection_lock;		/* see protection.c; taken before @lock */
	uint64_t ambiguous_errors;			/* atomic; a bit for each errno that an adapter may give when short */

	/* By thread number, but for 0: a free proxy, or NULL. */
	struct {
		struct proxy *proxy;
	} __aligned(CACHE_LINE) spares[USRC_THREAD_NUMBERS];
};

/* A call of the program's that is asking the cache. The reg callback fills in the rest. */
struct usrc_call {
	void *addr;
	size_t length;
	unsigned int access;
	bool exact;		/* register these very bytes, not the pages that the cache names */
	bool missed;
	int error;		/* the device's last errno */
	int not_cached;		/* as for the driver's callback of that name */
};

/* NULL until the first call of usrc_domain_get(). */
extern struct usrc_domains *usrc_domains;

extern __thread struct usrc_call *usrc_current_call __initial_exec;

static inline uint64_t usrc_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* The slot at which the search for a domain starts. */
static inline size_t usrc_domain_home(const struct ibv_pd *pd)
{
	return (uintptr_t)pd * GOLDEN_RATIO >> (64 - USRC_DOMAIN_BITS);
}

static inline struct usrc_domain *usrc_domain_find(const struct ibv_pd *pd)
{
	struct usrc_domains *domains = load_acquire(&usrc_domains);
	size_t i = usrc_domain_home(pd);

	for (int left = domains ? USRC_MAX_DOMAINS : 0; left--; i = (i + 1) % USRC_MAX_DOMAINS) {
		const struct ibv_pd *found = load_acquire(&domains->slots[i].pd);

		if (likely(found == pd))
			return &domains->slots[i];
		if (!found)
			break;
	}
	return NULL;
}

/* Makes the domain if need be. Returns NULL if it cannot. */
struct usrc_domain *usrc_domain_get(struct ibv_pd *pd);

/* Asks the device, and counts that. It leaves errno as libibverbs does. */
struct ibv_mr *usrc_register(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     unsigned int access);

/* Calls @fn for each cache, and keeps it from being destroyed meanwhile. False if there is none. */
bool usrc_domains_visit(void (*fn)(struct usrcache *cache, const void *arg), const void *arg);

/* These deregister the idle entries, before a domain or a device goes. */
void usrc_domain_release(struct ibv_pd *pd);
void usrc_domains_release(const struct ibv_context *context);

#endif
