/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_COMPARE_H
#define USRCACHE_COMPARE_H

#include "watch/watch.h"

void usrcache_compare_unpublished(struct usrcache_watch *watch);
bool usrcache_compare_suspects(struct usrcache_context *ctx, bool is_owner);

#endif
