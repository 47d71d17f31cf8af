/* SPDX-License-Identifier: MIT */
/*
 * Limits the memory that one user's files can make the command keep. Each user has allowances
 * of their own, so a user who writes endless different strings uses up nobody else's.
 */
#ifndef USRCACHE_TOOL_ALLOWANCE_H
#define USRCACHE_TOOL_ALLOWANCE_H

#include "core/util.h"

struct allowance {
	size_t bytes_left;
	bool ran_out;
};

/* There are two, so that a user who has very many jobs still has room for names. */
struct allowances {
	struct allowance names;		/* of programs and runtimes, reasons and notes */
	struct allowance records;	/* of jobs, hard links, and files that were left out */
};

#define FULL_ALLOWANCES ((struct allowances){ .names.bytes_left = 1 << 20, .records.bytes_left = 32 << 20 })

/* Takes @bytes if that many are left. NULL is an allowance with no limit. */
static inline bool allowance_take(struct allowance *allowance, size_t bytes)
{
	if (!allowance)
		return true;
	if (bytes > allowance->bytes_left) {
		allowance->ran_out = true;
		return false;
	}
	allowance->bytes_left -= bytes;
	return true;
}

static inline bool allowances_ran_out(const struct allowances *allowances)
{
	return allowances->names.ran_out || allowances->records.ran_out;
}

#endif
