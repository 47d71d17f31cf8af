/* SPDX-License-Identifier: MIT */
/*
 * Making an entry, for any kind of memory: plan, follow, register, check, insert.
 *
 * The entry is tracked before its memory is followed, so that a death or usrcache_invalidate()
 * can reach it however early its pages go.
 */
#ifndef USRC_MISS_H
#define USRC_MISS_H

#include "cache/attempt.h"

/*
 * Returns 0 with *@entry held, or an error. It needs the cache's lock, and drops it meanwhile.
 * It may shorten a piece. After an error, the request names the provider whose memory it is.
 */
__hidden int usrc_miss(struct usrcache *cache, struct usrcache_request *request, enum miss_of of,
		       struct entry **entry);

#endif
