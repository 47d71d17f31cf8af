/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_UNPIN_H
#define USRCACHE_UNPIN_H

#include "watch/watch.h"

void usrcache_watch_unpin(struct usrcache_watch *watch);
void usrcache_unpin_dying(struct usrcache_context *ctx);

#endif
