/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_WINDOW_H
#define USRCACHE_WINDOW_H

#include "core/context.h"

int usrcache_ioctl_map(const struct usrcache_call *call);

#endif
