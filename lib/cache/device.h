/* SPDX-License-Identifier: MIT */
/*
 * Device memory. Nothing follows it. Instead an entry records the identities that were read before
 * the registration. If the memory is freed and allocated again meanwhile, the registration may be of
 * the old memory or the new. The entry has the old identity either way, so no hit can use it.
 *
 * A miss registers whole allocations, so that any other buffer in them hits. UCX does the same
 * (REG_WHOLE_ALLOC, in cuda_copy_md.c), and like UCX we settle for the request's own pages
 * where the adapter's window onto the GPU is too small.
 */
#ifndef USRC_CACHE_DEVICE_H
#define USRC_CACHE_DEVICE_H

#include "cache/attempt.h"

extern __hidden const struct memory_ops usrc_device_ops;

#endif
