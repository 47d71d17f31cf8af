/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_LOOKUP_H
#define USRCACHE_LOOKUP_H

#include "share/batch.h"

int usrcache_lookup_try(struct usrcache_mirror *mirror, struct usrcache_batch *batch);
int usrcache_lookup_wait(struct usrcache_mirror *mirror, struct usrcache_batch *batch, struct pid *owner);

#endif
