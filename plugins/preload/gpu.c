// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"
#include "report/summary.h"

static char names[128];
static char library_path[PATH_MAX + sizeof(USRC_GPU_LIBRARY)];	/* empty unless it is wanted */

/* Now, because the program may change its environment, or its working folder. */
static __attribute__((__constructor__)) void find_library(void)
{
	const char *wanted = secure_getenv(USRC_GPU_VARIABLE);
	Dl_info self;

	if (!wanted || !*wanted || !dladdr(names, &self) || !realpath(self.dli_fname, library_path)) {
		*library_path = '\0';
		return;
	}
	snprintf(names, sizeof(names), "%s", wanted);
	memcpy(strrchr(library_path, '/') + 1, USRC_GPU_LIBRARY, sizeof(USRC_GPU_LIBRARY));
}

static void add(struct usrc_gpus *gpus, const struct usrcache_provider *provider)
{
	for (size_t i = 0; i < gpus->count; i++)
		if (gpus->providers[i] == provider)
			return;
	if (gpus->count < USRCACHE_MAX_PROVIDERS)
		gpus->providers[gpus->count++] = provider;
}

/* One vendor at a time, so that a job can span nodes with different GPUs. */
static void add_each(struct usrc_gpus *gpus, usrc_gpu_providers_t *gpu_providers)
{
	char list[sizeof(names)], *rest = memcpy(list, names, sizeof(names)), *name;

	while ((name = strsep(&rest, ","))) {
		const struct usrcache_provider *const *providers;
		size_t count;

		if (gpu_providers(name, &providers, &count))
			continue;
		for (size_t i = 0; i < count; i++)
			add(gpus, providers[i]);
	}
}

void usrc_gpus_load(struct usrc_gpus *gpus)
{
	int saved_errno = errno;
	void *library, *call;

	gpus->count = 0;
	if (!*library_path)
		return;
	/* It is never closed, since the caches call into it. */
	library = dlopen(library_path, RTLD_NOW | RTLD_LOCAL);
	call = library ? dlsym(library, USRC_GPU_CALL) : NULL;
	if (call)
		add_each(gpus, (usrc_gpu_providers_t *)call);
	/* What we did not find is no error of the program's. */
	dlerror();
	errno = saved_errno;
}
