// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/files.h"
#include "common/tool.h"
#include "readiness.h"
#include "status/checks.h"
#include "watch/device.h"

/* A device file can outlive the module, and another driver can then get its number. */
static bool is_our_device(const struct stat *file)
{
	char link[64], target[PATH_MAX];
	ssize_t length;

	if (!S_ISCHR(file->st_mode))
		return false;
	snprintf(link, sizeof(link), "/sys/dev/char/%u:%u", major(file->st_rdev),
		 minor(file->st_rdev));
	length = readlink(link, target, sizeof(target) - 1);
	/* A container may have the device without the host's /sys. */
	if (length < 0)
		return access("/sys/dev/char", F_OK);
	target[length] = '\0';
	return !strcmp(basename(target), "usrcache");
}

const char *why_module_is_unusable(void)
{
	struct stat file;

	if (stat(USRCACHE_DEVICE, &file) || !is_our_device(&file))
		return access("/sys/module/usrcache", F_OK) ? "the module is not loaded" :
			USRCACHE_DEVICE " is missing, or is not the module's device";
	/* The kernel asks the job's device cgroup here, as it does for open(). */
	if (access(USRCACHE_DEVICE, R_OK))
		return "you may not open " USRCACHE_DEVICE;
	if (usrc_module_is_too_old())
		return "the module is too old";
	return NULL;
}

bool module_offers_shares(void)
{
	char sharing[8];

	read_text(sharing, sizeof(sharing), USRC_SHARING_FILE);
	return !strcmp(sharing, "on");
}

/* An admin may have linked that name to our device, for programs that look for it. */
bool node_has_real_xpmem(void)
{
	struct stat theirs, ours;

	return !stat("/dev/xpmem", &theirs) && !stat(USRCACHE_DEVICE, &ours) &&
	       theirs.st_rdev != ours.st_rdev;
}

bool node_is_ready(void)
{
	struct verdict verdicts[N_CHECKS];
	struct node node;
	bool ready;

	node_inspect(&node);
	ready = run_checks(&node, verdicts);
	node_release(&node);
	for (size_t i = 0; i < N_CHECKS; i++)
		if (verdicts[i].result == RESULT_FAILURE)
			complain("this node is not ready: %s: %s. %s", verdicts[i].check,
				 verdicts[i].detail, verdicts[i].remedy);
	return ready;
}
