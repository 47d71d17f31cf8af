/* SPDX-License-Identifier: MIT */
/* The switch with which a user does without a guard that the site has preloaded. */
#ifndef USRC_REPORT_OPT_OUT_H
#define USRC_REPORT_OPT_OUT_H

#include "watch/settings.h"

#define USRC_GUARD_VARIABLE "USRCACHE_GUARD"

/* A value that is not a switch's leaves the guard on. */
static inline bool usrc_guard_is_wanted(void)
{
	bool on = true;

	return usrc_settings_read_switch(USRC_GUARD_VARIABLE, &on) || on;
}

#endif
