/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_COMPARE_H
#define USRCACHE_COMPARE_H

#include "core/context.h"

void usrcache_compare_for_owner(struct usrcache_context *ctx);
void usrcache_compare_work(struct work_struct *work);

#endif
