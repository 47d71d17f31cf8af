/* SPDX-License-Identifier: MIT */
#ifndef USRC_CREATE_H
#define USRC_CREATE_H

#include "cache/config.h"

/* Makes a cache, with a copy of a complete @config. Returns 0, or an error with its message. */
__hidden int usrc_cache_make(const struct cache_config *config, struct usrcache **cache);

#endif
