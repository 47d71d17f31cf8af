/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_REAPER_H
#define USRCACHE_REAPER_H

struct usrcache_reaper_guard;

int usrcache_reaper_init(void);
void usrcache_reaper_exit(void);

int usrcache_reaper_guard(struct usrcache_reaper_guard **slot);
void usrcache_reaper_unguard(struct usrcache_reaper_guard **slot);

#endif
