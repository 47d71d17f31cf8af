/* SPDX-License-Identifier: MIT */
/* A cache of bare watches, for grants to be made on. */
#ifndef USRC_WATCHES_H
#define USRC_WATCHES_H

#include <usrcache/cache.h>

#include "monitor/monitor.h"

/*
 * Holds an entry of exactly these pages, so that nothing but their own fate can
 * kill it, and gives its watch. An error is the module's, or -EAGAIN if the pages
 * keep changing; only -EINVAL comes with a message.
 */
__hidden int usrc_get_watch(struct usrcache *cache, void *addr, size_t len, bool write,
			    const struct usrcache_reg **reg, uint64_t *id);

/* This process's open of the device, or NULL. */
__hidden const struct usrc_monitor *usrc_cache_monitor(struct usrcache *cache);

#endif
