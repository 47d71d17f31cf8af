// SPDX-License-Identifier: MIT
/* The inlined hit, with a handle for each thread. */
#include "null_device.h"

#define CACHE struct usrcache
#define make_cache() null_cache(USRCACHE_MONITOR_MANUAL)
#define HANDLE struct usrcache_local
#define make_handle open_handle
#define touch touch_inline

#include "hit.h"
