/* SPDX-License-Identifier: MIT */
/* What "usrcache run --gpu" checks before it leaves the work to the preload library. */
#ifndef USRCACHE_TOOL_GPU_H
#define USRCACHE_TOOL_GPU_H

#include "core/util.h"

#define GPU_LISTS "cuda, rocm or ze, or several with commas between them"

bool is_gpu_list(const char *text);

/*
 * Says so if there is no libusrcache-gpu beside @preload. With @require it returns false then,
 * and also loads each driver, which otherwise would delay every rank.
 */
bool check_gpus(const char *list, const char *preload, bool require);

#endif
