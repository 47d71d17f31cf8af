/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_UNPIN_H
#define USRCACHE_UNPIN_H

#include "watch/watch.h"

void usrcache_watch_unpin(struct usrcache_watch *watch);
void usrcache_unpin_dying(struct usrcache_context *ctx);
void usrcache_unpin_queued(struct usrcache_space *space);
void usrcache_unpin_for_worker(struct usrcache_context *ctx);

#endif
