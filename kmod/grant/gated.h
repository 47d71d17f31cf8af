/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_GATED_H
#define USRCACHE_GATED_H

#include "core/context.h"

int usrcache_ioctl_map_gates(const struct usrcache_call *call);
int usrcache_ioctl_grant_gated(const struct usrcache_call *call);

#endif
