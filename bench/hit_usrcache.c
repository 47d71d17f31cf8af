// SPDX-License-Identifier: MIT
/* MANUAL needs no module, and shares its hit path with KERNEL: cost.c checks that. */
#include "null_device.h"

#define CACHE struct usrcache
#define make_cache() null_cache(USRCACHE_MONITOR_MANUAL)

#include "hit.h"
