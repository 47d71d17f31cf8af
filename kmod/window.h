/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_WINDOW_H
#define USRCACHE_WINDOW_H

#include "context.h"

struct usrcache_windows;

/* Free it with kfree(). */
struct usrcache_windows *usrcache_windows_alloc(void);
void usrcache_windows_close(struct usrcache_windows *windows);

int usrcache_ioctl_map(const struct usrcache_call *call);

#endif
