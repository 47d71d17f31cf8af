/* SPDX-License-Identifier: MIT */
/*
 * The only code that talks to /dev/usrcache. Apart from usrc_monitor_explain(),
 * none of it allocates or is a cancellation point, so it may run under a lock.
 */
#ifndef USRC_MONITOR_H
#define USRC_MONITOR_H

#include <errno.h>
#include <linux/usrcache.h>
#include <sys/ioctl.h>

#include "core/util.h"

struct usrc_monitor {
	int fd;
	const struct usrcache_page *page;	/* NULL while closed; absent in a forked child */
};

#pragma GCC visibility push(hidden)

int usrc_monitor_open(struct usrc_monitor *monitor);
void usrc_monitor_close(struct usrc_monitor *monitor);

/* Sets the thread's message for an error from usrc_monitor_open(); returns -ENODEV. */
int usrc_monitor_explain(int err);

int usrc_monitor_watch(const struct usrc_monitor *monitor, uintptr_t addr, size_t len, bool write,
		       uint64_t cookie, uint64_t *id);
void usrc_monitor_unwatch(const struct usrc_monitor *monitor, uint64_t id);

/* Returns how many deaths it read, or an error. Fewer than @max means no more. */
int usrc_monitor_read(const struct usrc_monitor *monitor, struct usrcache_death *deaths, int max);

/* Any ioctl of <linux/usrcache.h>; returns 0 or a negative errno. */
static inline int usrc_monitor_call(const struct usrc_monitor *monitor, unsigned long command,
				    void *arg)
{
	return ioctl(monitor->fd, command, arg) ? -errno : 0;
}

#pragma GCC visibility pop

#endif
