/* SPDX-License-Identifier: MIT */
/* The providers. Each may be used once its load function has returned 0. */
#ifndef USRC_GPU_VENDORS_H
#define USRC_GPU_VENDORS_H

#include <usrcache/memory.h>

extern const struct usrcache_provider usrc_cuda_provider, usrc_rocm_provider, usrc_ze_provider;

int usrc_cuda_load(void);
int usrc_rocm_load(void);
int usrc_ze_load(void);

#endif
