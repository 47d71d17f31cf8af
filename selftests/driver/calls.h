/* SPDX-License-Identifier: GPL-2.0-only */
/* The test module's calls, for programs. */
#ifndef SELFTEST_DRIVER_CALLS_H
#define SELFTEST_DRIVER_CALLS_H

#include <fcntl.h>
#include <sys/ioctl.h>

#include "driver/other_driver.h"
#include "peer/rank.h"

#define OTHER_DEVICE "/dev/" OTHER_NAME
#define NEEDS_OTHER_DRIVER "needs root and the module in selftests/driver"

struct notifier {
	int fd;
	struct other_notifier range;
};

static inline bool has_other_driver(void)
{
	return !access(OTHER_DEVICE, R_OK);
}

/* Call it before starting the rank that will register the notifier. */
static inline struct notifier *notifier_open(void)
{
	struct notifier *notifier = common_alloc(sizeof(*notifier));

	notifier->fd = open(OTHER_DEVICE, O_RDONLY);
	must(notifier->fd >= 0);
	return notifier;
}

/* These two are for rank_call(). */
static inline long notifier_register(void *arg)
{
	struct notifier *notifier = arg;

	must(!ioctl(notifier->fd, OTHER_REGISTER, &notifier->range));
	return 0;
}

static inline long notifier_unregister(void *arg)
{
	struct notifier *notifier = arg;

	must(!ioctl(notifier->fd, OTHER_UNREGISTER));
	return 0;
}

static inline void notifier_lock(struct notifier *notifier, void *ignored)
{
	must(!ioctl(notifier->fd, OTHER_LOCK, ignored));
}

static inline void notifier_unlock(struct notifier *notifier)
{
	must(!ioctl(notifier->fd, OTHER_UNLOCK));
}

static inline struct other_counts notifier_counts(struct notifier *notifier)
{
	struct other_counts counts;

	must(!ioctl(notifier->fd, OTHER_COUNTS, &counts));
	return counts;
}

#endif
