/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_SHARE_CHARGE_H
#define USRCACHE_SHARE_CHARGE_H

#include "core/space.h"

int usrcache_charge_attachment(struct usrcache_space *space);
void usrcache_uncharge_attachment(struct usrcache_space *space);

#endif
