// SPDX-License-Identifier: MIT
/*
 * Reads DKMS's own folder, since "dkms status" does not report failures.
 *
 * DKMS builds each version in VERSION/build, which it empties first. On success it
 * moves the results to VERSION/KERNEL/ARCH. On failure VERSION/build/make.log stays,
 * and its first line names the kernel.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/files.h"
#include "dkms.h"

#define DKMS_TREE "/var/lib/dkms/usrcache"

/* The other entries are links named "kernel-...", and "original_module". */
static int is_version(const struct dirent *entry)
{
	return entry->d_name[0] >= '0' && entry->d_name[0] <= '9';
}

static bool log_is_for(const char *log, const char *kernel)
{
	char line[256], words[128];

	read_text(line, sizeof(line), "%s", log);
	line[strcspn(line, "\n")] = '\0';
	snprintf(words, sizeof(words), " for kernel %s (", kernel);
	return strstr(line, words);
}

static enum dkms_state state_of(struct dkms *dkms, const char *version)
{
	char results[512];

	snprintf(dkms->log, sizeof(dkms->log), DKMS_TREE "/%s/build/make.log", version);
	if (log_is_for(dkms->log, dkms->system.release))
		return DKMS_FAILED;
	snprintf(results, sizeof(results), DKMS_TREE "/%s/%s/%s/module", version,
		 dkms->system.release, dkms->system.machine);
	return access(results, F_OK) ? DKMS_NOT_BUILT : DKMS_BUILT;
}

void dkms_inspect(struct dkms *dkms)
{
	struct dirent **versions = NULL;
	int count = scandir(DKMS_TREE, &versions, is_version, versionsort);

	uname(&dkms->system);
	/* Only the newest version counts, as it does for "dkms autoinstall". */
	dkms->state = count > 0 ? state_of(dkms, versions[count - 1]->d_name) : DKMS_UNUSED;
	for (int i = 0; i < count; i++)
		free(versions[i]);
	free(versions);
}
