/* SPDX-License-Identifier: MIT */
#ifndef USRC_SETTINGS_H
#define USRC_SETTINGS_H

#include <usrcache/cache.h>

#include "core/util.h"

/* The size that is assumed of a GPU whose provider does not give one. */
#define USRC_UNKNOWN_DEVICE_BYTES (sizeof(size_t) > 4 ? (size_t)(4ULL << 30) : SIZE_MAX)

enum usrc_log_level {
	USRC_LOG_OFF,
	USRC_LOG_INFO,
	USRC_LOG_DEBUG,
};

struct usrc_settings {
	char name[64];
	size_t max_entries, max_bytes, max_device_bytes;
	bool device_limit_is_default;	/* so the size of the GPUs may replace it */
	/* The limits of the quotas that the client is under, or SIZE_MAX: see quota.h. */
	size_t process_entries, process_bytes;
	uint64_t adapter;	/* a number that names it, or 0 */
	bool memlock_binds;	/* the process has a memlock limit, and may not exceed it */
	enum usrcache_monitor monitor;
	enum usrc_log_level log;
	bool summary;		/* print the statistics at the end */
};

/*
 * Fills in whatever the program left zero. The defaults stay within a device that has
 * @max_regs registrations of @max_reg_len bytes, either of which may be SIZE_MAX.
 * Returns 0, or -EINVAL with a message.
 */
__hidden int usrc_settings_complete(struct usrc_settings *settings, const char *name,
				    size_t max_regs, size_t max_reg_len);

/*
 * Reads a variable that is on or off, in any of the usual words, and leaves *@on alone if it
 * is unset or blank. Returns 0, or -EINVAL with a message.
 */
__hidden int usrc_settings_read_switch(const char *name, bool *on);

#endif
