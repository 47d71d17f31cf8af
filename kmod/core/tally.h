/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_TALLY_H
#define USRCACHE_TALLY_H

#include "core/context.h"

int usrcache_ioctl_tally(const struct usrcache_call *call);

#endif
