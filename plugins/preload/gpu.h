/* SPDX-License-Identifier: MIT */
/* The providers that "usrcache run --gpu" asks for. */
#ifndef USRC_PRELOAD_GPU_H
#define USRC_PRELOAD_GPU_H

#include <usrcache/memory.h>

struct usrc_gpus {
	const struct usrcache_provider *providers[USRCACHE_MAX_PROVIDERS];
	size_t count;
};

/*
 * Loads libusrcache-gpu and the drivers, if any were asked for, and leaves out those that this
 * node lacks. Hold no lock: a library's constructor may be waiting for it, under the loader's.
 */
void usrc_gpus_load(struct usrc_gpus *gpus);

#endif
