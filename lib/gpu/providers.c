// SPDX-License-Identifier: MIT
/* From a list of names to an array of providers. */
#include <pthread.h>
#include <string.h>
#include <usrcache/gpu.h>

#include "core/error.h"
#include "gpu/vendors.h"

static const struct {
	const struct usrcache_provider *provider;
	int (*load)(void);
} vendors[] = {
	{ &usrc_cuda_provider, usrc_cuda_load },
	{ &usrc_rocm_provider, usrc_rocm_load },
	{ &usrc_ze_provider, usrc_ze_load },
};

/* An array for every set of vendors. Bit i of the index stands for vendors[i]. */
static const struct usrcache_provider *const sets[1 << ARRAY_SIZE(vendors)][ARRAY_SIZE(vendors)] = {
	[1] = { &usrc_cuda_provider },
	[2] = { &usrc_rocm_provider },
	[3] = { &usrc_cuda_provider, &usrc_rocm_provider },
	[4] = { &usrc_ze_provider },
	[5] = { &usrc_cuda_provider, &usrc_ze_provider },
	[6] = { &usrc_rocm_provider, &usrc_ze_provider },
	[7] = { &usrc_cuda_provider, &usrc_rocm_provider, &usrc_ze_provider },
};

static unsigned int bit_of(const char *name, size_t len)
{
	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++) {
		const char *known = vendors[i].provider->name;

		if (strlen(known) == len && !memcmp(known, name, len))
			return 1U << i;
	}
	return 0;
}

static int parse(const char *names, unsigned int *set)
{
	for (;;) {
		size_t len = strcspn(names, ",");
		unsigned int bit = bit_of(names, len);

		if (!bit)
			return usrc_fail(-EINVAL,
					 "There is no GPU provider \"%.*s\": name cuda, rocm or ze, with commas between them.",
					 (int)min_size(len, 40), names);
		*set |= bit;
		if (!names[len])
			return 0;
		names += len + 1;
	}
}

int usrcache_gpu_providers(const char *names, const struct usrcache_provider *const **providers,
			   size_t *count)
{
	unsigned int set = 0;
	int err, cancel;

	if (!providers || !count)
		return usrc_fail(-EINVAL, "The pointer for the providers or their count is NULL: pass both.");
	/* No provider has run on its hardware, so the default set is empty. */
	err = names ? parse(names, &set) : 0;
	/* A driver's constructors may open files. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	for (size_t i = 0; i < ARRAY_SIZE(vendors) && !err; i++)
		if (set & 1U << i)
			err = vendors[i].load();
	pthread_setcancelstate(cancel, NULL);
	if (err)
		return err;
	*providers = sets[set];
	*count = __builtin_popcount(set);
	return 0;
}
