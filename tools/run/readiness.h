/* SPDX-License-Identifier: MIT */
/* Tells "usrcache run" whether this node can serve a program. */
#ifndef USRCACHE_TOOL_READINESS_H
#define USRCACHE_TOOL_READINESS_H

#include "core/util.h"

/* Returns NULL if the module seems usable, or else why not. On most nodes it opens no device. */
const char *why_module_is_unusable(void);

/* Whether the module has shares, and the admin allows them. It opens no device. */
bool module_offers_shares(void);

/* Whether XPMEM's own module has made its device. */
bool node_has_real_xpmem(void);

/* Makes the checks of "usrcache status", which open the device, and prints each failure. */
bool node_is_ready(void);

#endif
