/* SPDX-License-Identifier: MIT */
/*
 * An open of /dev/usrcache. This is the only code that talks to the module.
 *
 * The program can close the descriptor behind our back, as a daemon's close_range()
 * does, and some other file then gets its number. So every call makes sure that
 * the descriptor is still ours. Once it is not, the open is lost for good.
 *
 * Apart from usrc_device_explain(), nothing here calls malloc() or is a cancellation
 * point, so it may run under a lock.
 */
#ifndef USRC_DEVICE_H
#define USRC_DEVICE_H

#include <errno.h>
#include <linux/usrcache.h>
#include <sys/ioctl.h>

#include "core/util.h"

/* The error from usrc_device_open() for a module with an older interface. It still sets the version. */
#define USRC_MODULE_TOO_OLD (-EPROTONOSUPPORT)

/* It holds "on" or "off". A module with no shares lacks it. */
#define USRC_SHARING_FILE "/sys/class/misc/usrcache/sharing"

/* It names the parts that the module was built with. */
#define USRC_PARTS_FILE "/sys/class/misc/usrcache/parts"

struct usrc_device {
	int fd;
	bool lost;
	uint32_t version;			/* of the module's interface */
	uint64_t open_id;
	const struct usrcache_page *page;	/* not mapped in a forked child */

	/* These are atomic, and belong to gate.h. */
	struct usrcache_gate *gates;		/* NULL until they are mapped */
	uint64_t gates_taken;			/* a bit for each */
};

#pragma GCC visibility push(hidden)

/* Those that return int give a negative errno on failure: -EBADF if the open is lost. */
int usrc_device_open(struct usrc_device *device);
void usrc_device_close(struct usrc_device *device);

/* Opens the device and closes it again. Returns what usrc_device_open() did. */
int usrc_device_probe(void);

/* For callers that have no use for an open yet. On most nodes it makes none. */
bool usrc_module_is_too_old(void);

/* Sets the thread's message for an error from usrc_device_open(), and returns -ENODEV. */
int usrc_device_explain(int err);

/* Checks the descriptor. If it finds the open lost, both counters in the page change. */
bool usrc_device_is_open(struct usrc_device *device);

/* Makes any ioctl of <linux/usrcache.h>. */
int usrc_device_call(struct usrc_device *device, unsigned long command, void *arg);

/* Makes USRCACHE_IOC_WATCH, which checks the descriptor in the same system call. */
int usrc_device_watch(struct usrc_device *device, struct usrcache_ioc_watch *arg);

/* Adds one to one of the node's tallies. A failure loses only that, so none is reported. */
void usrc_device_tally(struct usrc_device *device, unsigned int number);

/* Returns how many deaths it read. Fewer than @max means that there are no more. */
int usrc_device_read(struct usrc_device *device, struct usrcache_death *deaths, int max);

/*
 * Makes an ioctl that names the open, a watch or a grant, such as UNWATCH, GRANT or COPY.
 * A second system call would add a fifth to a small message, so these check the descriptor
 * only after a failure. Any other kind of file refuses them. Another open of the device
 * makes the same copy, and knows no such open, watch or token.
 */
static inline int usrc_device_call_by_id(struct usrc_device *device, unsigned long command, void *arg)
{
	int err;

	if (unlikely(READ_ONCE(device->lost)))
		return -EBADF;
	if (likely(!ioctl(device->fd, command, arg)))
		return 0;
	err = -errno;
	return usrc_device_is_open(device) ? err : -EBADF;
}

#pragma GCC visibility pop

#endif
