/* SPDX-License-Identifier: MIT */
/*
 * The process's one pin budget.
 *
 * The kernel keeps the count: the module for watches, and the RDMA core for
 * registrations. A number of our own would be wrong, since a process can have two
 * copies of this library, and pins memory in other ways too. What we do is share the
 * budget out. When the kernel or a device says that it is spent, idle entries give
 * way: first those of the client that is short, then each other client's in turn.
 */
#ifndef USRC_BUDGET_H
#define USRC_BUDGET_H

#include "watch/client.h"

/* One request's attempts to get what it needs. */
struct usrc_shortage {
	enum usrc_resource resource;
	size_t bytes;		/* what it needs */
	size_t bytes_freed;	/* on its behalf, so far */
	unsigned int rounds;
	uint64_t releases;	/* the process's count, from before its last attempt */
};

/* Call it before the first attempt. */
static inline struct usrc_shortage usrc_shortage_begin(enum usrc_resource resource, size_t bytes)
{
	return (struct usrc_shortage) {
		.resource = resource,
		.bytes = bytes,
		.releases = load_acquire(&usrc_process->releases),
	};
}

/* Tells threads that have just run short that another attempt may succeed. */
static inline void usrc_budget_released(void)
{
	__atomic_fetch_add(&usrc_process->releases, 1, __ATOMIC_RELEASE);
}

/*
 * Call these around work that may free something, such as dereg callbacks. A thread that is short
 * waits between them.
 */
static inline void usrc_budget_release_begin(void)
{
	__atomic_fetch_add(&usrc_process->releasing, 1, __ATOMIC_RELAXED);
}

static inline void usrc_budget_release_end(bool released)
{
	if (released)
		usrc_budget_released();
	__atomic_fetch_sub(&usrc_process->releasing, 1, __ATOMIC_RELEASE);
}

#pragma GCC visibility push(hidden)

/*
 * Frees something after a failed attempt, and returns whether another is worth making.
 * @client is NULL if it is not one of ours that is short.
 * No client's lock may be held. Callbacks of other clients run only for registrations.
 */
bool usrc_budget_reclaim(struct usrc_client *client, struct usrc_shortage *shortage);

/*
 * Keeps other clients from asking this one to give way, and waits for those that are.
 * Its lock must not be held. Fails if the caller is one of them, inside a callback.
 */
bool usrc_budget_close(struct usrc_client *client);
void usrc_budget_reopen(struct usrc_client *client);

#pragma GCC visibility pop

#endif
