/* SPDX-License-Identifier: MIT */
/* What DKMS has done about our module for the running kernel. */
#ifndef USRCACHE_TOOL_DKMS_H
#define USRCACHE_TOOL_DKMS_H

#include <sys/utsname.h>

enum dkms_state {
	DKMS_UNUSED,		/* it has no version of the module */
	DKMS_BUILT,
	DKMS_NOT_BUILT,		/* it never tried, or a later build has replaced the log */
	DKMS_FAILED,
};

struct dkms {
	enum dkms_state state;
	struct utsname system;	/* @system.release is the running kernel */
	char log[320];		/* the log's path, if DKMS_FAILED */
};

void dkms_inspect(struct dkms *dkms);

#endif
