/* SPDX-License-Identifier: MIT */
/* Host memory. A watch follows it, or under the MANUAL monitor the program does. */
#ifndef USRC_HOST_H
#define USRC_HOST_H

#include "cache/attempt.h"

#pragma GCC visibility push(hidden)

extern const struct memory_ops usrc_host_ops;

/* Two of those steps, for another kind that is followed by watches. */
void usrc_host_plan(struct usrcache *cache, const struct miss *miss, struct plan *least);
int usrc_host_check(struct usrcache *cache, struct entry *entry, const struct plan *plan);

/* Brings a tracked entry's watch over to the cache's own channel, if need be. It needs the lock. */
void usrc_move_watch(struct usrcache *cache, struct entry *entry);

#pragma GCC visibility pop

#endif
