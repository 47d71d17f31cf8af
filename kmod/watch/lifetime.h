/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_LIFETIME_H
#define USRCACHE_LIFETIME_H

#include "watch/watch.h"

int usrcache_watch_init(void);
void usrcache_watch_exit(void);

int usrcache_ioctl_watch(const struct usrcache_call *call);
int usrcache_ioctl_unwatch(const struct usrcache_call *call);

void usrcache_watch_destroy(struct usrcache_watch *watch);
void usrcache_watch_destroy_all(struct usrcache_context *ctx);

#endif
