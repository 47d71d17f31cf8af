/* SPDX-License-Identifier: MIT */
/* Asking the providers whose memory a request is, and which of their allocations it touches. */
#ifndef USRC_SURVEY_H
#define USRC_SURVEY_H

#include "cache/attempt.h"

/*
 * Fills in what @miss has to say of device memory, and has the allocations prepared. A piece is
 * cut off at the end of the first allocation. Returns 0, or the error from preparing. It needs
 * the cache's lock, and drops it to ask.
 */
__hidden int usrc_survey(struct usrcache *cache, struct miss *miss);

/* Tells whether a request for device memory with this access may get whole allocations. */
static inline bool may_take_whole(const struct cache_config *config, unsigned int access)
{
	return !(config->attr.flags & USRCACHE_NO_MERGE) && !(access & config->driver.narrow_access);
}

#endif
