/* SPDX-License-Identifier: MIT */
/* A cache as a client of lib/watch: what it hears from there, and what it gives up for the others. */
#ifndef USRC_OTHERS_H
#define USRC_OTHERS_H

#include "cache/cache.h"

extern __hidden const struct usrc_client_ops usrc_cache_client_ops;

/* The module itself unpins a watch that dies, so a cache of pins takes no part in sweeps. */
extern __hidden const struct usrc_client_ops usrc_pins_client_ops;

#endif
