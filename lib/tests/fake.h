/* SPDX-License-Identifier: MIT */
/* A device that only counts. It never touches the memory, and aborts on a double dereg. */
#ifndef TEST_FAKE_H
#define TEST_FAKE_H

#include <pthread.h>
#include <usrcache/cache.h>

struct fake_region {
	struct usrcache_request what;
	int registered;			/* it stays readable after its dereg */
	struct fake_region *older;
};

struct fake {
	pthread_mutex_t lock;
	long calls, regs, deregs;
	size_t bytes, total_bytes;	/* registered now, and ever */
	struct fake_region *newest;

	/* The test sets these. */
	long max_regions;		/* beyond it, -ENOSPC; 0 is no limit */
	size_t max_bytes;		/* beyond it, -ENOMEM; 0 is no limit */
	int reg_error, dereg_error;
	int (*on_reg)(struct fake *fake, const struct usrcache_request *what);
	void (*on_dereg)(struct fake *fake, struct fake_region *region);
	struct usrcache *cache;
	void *arg;
};

/* Resets @fake, and gives the attributes of a MANUAL cache over it with no limits. */
struct usrcache_attr fake_attr(struct fake *fake);

long fake_live(struct fake *fake);

/* A get and a put. Returns the get's result. */
int touch(struct usrcache *cache, const void *addr, size_t len, unsigned int access);
int is_cached(struct usrcache *cache, const void *addr, size_t len, unsigned int access);
struct usrcache_stats stats_of(struct usrcache *cache);

#endif
