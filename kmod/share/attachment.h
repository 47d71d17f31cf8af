/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_ATTACHMENT_H
#define USRCACHE_ATTACHMENT_H

#include "core/context.h"

int usrcache_ioctl_attach(const struct usrcache_call *call);
int usrcache_ioctl_detach(const struct usrcache_call *call);

#endif
