/* SPDX-License-Identifier: MIT */
#ifndef USRC_STATS_H
#define USRC_STATS_H

#include "cache/cache.h"

/* With the cache's lock this is exact. Without it, each figure is one that was true lately. */
__hidden void usrc_cache_peek_stats(const struct usrc_client *client, struct usrcache_stats *stats);

#endif
