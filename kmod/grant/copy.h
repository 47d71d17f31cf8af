/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_COPY_H
#define USRCACHE_COPY_H

#include "core/context.h"

int usrcache_ioctl_copy(const struct usrcache_call *call);

#endif
