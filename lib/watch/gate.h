/* SPDX-License-Identifier: MIT */
/*
 * The gates of an open, which all the process's peers share. <linux/usrcache.h> has the
 * protocol. Every call is thread-safe, and takes no lock.
 */
#ifndef USRC_GATE_H
#define USRC_GATE_H

#include <sys/types.h>

#include "watch/device.h"

_Static_assert(USRCACHE_GATES == 64, "one bit of gates_taken for each");

/* A watch's gated grant. */
struct usrc_gated_grant {
	/*
	 * The module's count of protection changes, from before it last found that the watch's
	 * range may be read (element 0) or written (element 1). These are atomic.
	 */
	uint64_t protections[2];

	/* These are zero until the grant is made, and constant from then on. */
	struct usrcache_grant_token token;
	uid_t uid;		/* the effective uid, for whom it was made */
	bool made;		/* atomic; set last */
};

#pragma GCC visibility push(hidden)

/* Returns false if the gates cannot be mapped at present. */
bool usrc_gates_map(struct usrc_device *device);

/* Makes a watch's gated grant. Of several threads that try, only one succeeds. */
bool usrc_gated_grant_make(struct usrc_device *device, struct usrc_gated_grant *grant, uint64_t id,
			   uint64_t tag);

/* Waits for the copies through a closed gate to end. */
void usrc_gate_wait(const struct usrcache_gate *gate);

#pragma GCC visibility pop

static inline uint64_t usrc_protections(const struct usrc_device *device)
{
	return load_acquire(&device->page->protections);
}

/* Returns the number of a closed gate that is now the caller's alone, or -1. */
static inline int usrc_gate_take(struct usrc_device *device)
{
	uint64_t taken;
	int number;

	if (unlikely(!load_acquire(&device->gates)) && !usrc_gates_map(device))
		return -1;
	if (unlikely(!READ_ONCE(device->page->gates_allowed) || READ_ONCE(device->lost)))
		return -1;
	taken = READ_ONCE(device->gates_taken);
	do {
		if (taken == UINT64_MAX)
			return -1;
		number = __builtin_ctzll(~taken);
		/* The acquire pairs with usrc_gate_return(): the last user is done with it. */
	} while (!__atomic_compare_exchange_n(&device->gates_taken, &taken, taken | 1ULL << number,
					      false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED));
	return number;
}

static inline void usrc_gate_return(struct usrc_device *device, unsigned int number)
{
	__atomic_fetch_and(&device->gates_taken, ~(1ULL << number), __ATOMIC_RELEASE);
}

/* Opens the gate that @token's key names. */
static inline void usrc_gate_open(struct usrc_device *device, const struct usrcache_grant_token *token,
				  size_t offset, size_t len, unsigned int rights)
{
	struct usrcache_gate *gate = READ_ONCE(device->gates) + token->secret[1] % USRCACHE_GATES;

	WRITE_ONCE(gate->secret, token->secret[0]);
	WRITE_ONCE(gate->offset, offset);
	WRITE_ONCE(gate->len, len);
	WRITE_ONCE(gate->rights, rights);
	/* Pairs with the first barrier in the module's usrcache_gate_read(). */
	store_release(&gate->key, token->secret[1]);
}

/* On return no copy is in flight, and none can start. */
static inline void usrc_gate_close(struct usrc_device *device, unsigned int number)
{
	struct usrcache_gate *gate = READ_ONCE(device->gates) + number;

	WRITE_ONCE(gate->key, 0);
	/* Pairs with the module's usrcache_gate_enter(): we see its count, or it sees no key. */
	__sync_synchronize();
	/* Pairs with usrcache_gate_leave(): once the count is zero, every copy is over. */
	if (unlikely(load_acquire(&gate->copies)))
		usrc_gate_wait(gate);
}

#endif
