// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/tool.h"
#include "gpu.h"
#include "report/summary.h"

bool is_gpu_list(const char *text)
{
	static const char *const vendors[] = { "cuda", "rocm", "ze" };

	for (;; text++) {
		size_t length = strcspn(text, ","), i = 0;

		while (strlen(vendors[i]) != length || strncmp(text, vendors[i], length) != 0)
			if (++i == ARRAY_SIZE(vendors))
				return false;
		text += length;
		if (!*text)
			return true;
	}
}

static bool drivers_load(const char *list, const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	usrc_gpu_providers_t *call = library ? (usrc_gpu_providers_t *)dlsym(library, USRC_GPU_CALL) : NULL;
	const struct usrcache_provider *const *providers;
	const char *(*last_error)(void);
	size_t count;

	if (!call) {
		complain("%s: install usrcache again", dlerror());
		return false;
	}
	if (!call(list, &providers, &count))
		return true;
	/* The message is in the libusrcache that it has loaded, and not in our copy. */
	last_error = (__typeof__(last_error))dlsym(library, "usrcache_last_error");
	complain("--gpu=%s: %s", list, last_error ? last_error() : "a driver cannot be loaded");
	return false;
}

bool check_gpus(const char *list, const char *preload, bool require)
{
	char path[PATH_MAX + sizeof(USRC_GPU_LIBRARY)];

	if (!realpath(preload, path))
		snprintf(path, PATH_MAX, "%s", preload);
	memcpy(strrchr(path, '/') + 1, USRC_GPU_LIBRARY, sizeof(USRC_GPU_LIBRARY));
	if (!access(path, F_OK))
		return !require || drivers_load(list, path);
	complain("there is no %s%s: install it, or leave out --gpu", path,
		 require ? "" : ", so GPU memory is not cached");
	return !require;
}
