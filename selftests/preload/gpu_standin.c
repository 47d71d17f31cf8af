// SPDX-License-Identifier: GPL-2.0-only
/* Stands in for libusrcache-gpu, on a node whose only driver is CUDA's. */
#include <errno.h>
#include <string.h>
#include <usrcache/gpu.h>

#include "tests/fake_gpu.h"

struct fake_gpu standin_gpu;

static __attribute__((constructor)) void start(void)
{
	gpu_init(&standin_gpu, &(struct usrcache_attr) {});
}

int usrcache_gpu_providers(const char *names, const struct usrcache_provider *const **providers,
			   size_t *count)
{
	if (strcmp(names, "cuda") != 0)
		return -ENODEV;
	*providers = standin_gpu.list;
	*count = 1;
	return 0;
}

const char *usrcache_last_error(void)
{
	return "The stand-in has no such driver.";
}
