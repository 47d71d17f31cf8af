/* SPDX-License-Identifier: MIT */
/* Includes <usrcache/local.h> such that a test can count the calls that its inline code makes. */
#ifndef TEST_LOCAL_CALLS_H
#define TEST_LOCAL_CALLS_H

#include <usrcache/cache.h>

#define usrcache_local_get_slow counted_get_slow
#define usrcache_local_put_slow counted_put_slow
#include <usrcache/local.h>
#undef usrcache_local_get_slow
#undef usrcache_local_put_slow

__typeof__(counted_get_slow) usrcache_local_get_slow;
__typeof__(counted_put_slow) usrcache_local_put_slow;

static __thread long local_calls;
/* Gets that were counted inline, and then had to be taken back. */
static __thread long local_undone;

int counted_get_slow(struct usrcache_local *local, const void *addr, size_t len, unsigned int access,
		     const struct usrcache_reg **reg, const struct usrcache_reg *counted)
{
	local_calls++;
	local_undone += !!counted;
	return usrcache_local_get_slow(local, addr, len, access, reg, counted);
}

void counted_put_slow(struct usrcache_local *local, const struct usrcache_reg *reg)
{
	local_calls++;
	usrcache_local_put_slow(local, reg);
}

/* A get and a put. Returns the get's result. */
static inline int local_touch(struct usrcache_local *local, const void *addr, size_t len,
			      unsigned int access)
{
	const struct usrcache_reg *reg = NULL;
	int err = usrcache_local_get(local, addr, len, access, &reg);

	usrcache_local_put(local, reg);
	return err;
}

#endif
