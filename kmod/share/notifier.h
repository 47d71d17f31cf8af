/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_NOTIFIER_H
#define USRCACHE_NOTIFIER_H

#include "share/sharer.h"

struct usrcache_sharer *usrcache_sharer_get(struct usrcache_space *space);

#endif
