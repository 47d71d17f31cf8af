/* SPDX-License-Identifier: MIT */
/* What USRCACHE_LOG and USRCACHE_STATS print. Hold no lock: printing can block. */
#ifndef USRC_REPORT_H
#define USRC_REPORT_H

#include "watch/client.h"

#define usrc_log(settings, level, ...) do {				\
	if (unlikely((settings)->log >= (level)))			\
		usrc_print(settings, __VA_ARGS__);			\
} while (0)

#pragma GCC visibility push(hidden)

__printf(2, 3) void usrc_print(const struct usrc_settings *settings, const char *format, ...);

/* Logs a new client's settings, and has its summary printed at exit if that is wanted. */
void usrc_report_start(struct usrc_client *client, enum usrcache_monitor monitor);

/* Prints the summary if it is due, once. A client that a child inherited has none. */
void usrc_report_summary(struct usrc_client *client);

#pragma GCC visibility pop

#endif
