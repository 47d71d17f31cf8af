/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_DETACH_H
#define USRCACHE_DETACH_H

#include "share/fault.h"

void usrcache_detach_add(struct usrcache_sharer *peer, struct usrcache_attachment *attachment);
void usrcache_detach_remove(struct usrcache_sharer *peer, struct usrcache_attachment *attachment);

void usrcache_detach_padding(struct usrcache_sharer *peer);
int usrcache_detach_at(struct usrcache_sharer *peer, unsigned long addr);
int usrcache_detach_tag(struct usrcache_sharer *peer, u64 tag);

#endif
