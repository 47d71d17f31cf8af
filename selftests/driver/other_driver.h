/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interface of a module for tests, which uses MMU notifiers as KVM and nvidia-uvm do.
 *
 * Each open has one notifier and one lock. The notifier's callback takes the lock if the
 * invalidation overlaps the notifier's range. It gives up after OTHER_TIMEOUT seconds, so a
 * deadlock is counted and does not hang the node. Any process may use the descriptor.
 */
#ifndef SELFTEST_OTHER_DRIVER_H
#define SELFTEST_OTHER_DRIVER_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define OTHER_NAME "usrcache-other-driver"
#define OTHER_TIMEOUT 20

/**
 * struct other_notifier - A notifier for the caller's address space
 * @start: The start of its range.
 * @len: The length of its range. That of a plain notifier may be zero.
 * @is_interval: An interval notifier, as nvidia-uvm has. Otherwise a plain one, as KVM has.
 */
struct other_notifier {
	__u64 start;
	__u64 len;
	__u64 is_interval;
};

/**
 * struct other_counts - What an open's notifiers have seen
 * @calls: Callbacks that wanted the lock.
 * @waiting: Those of them that are waiting for it now.
 * @timeouts: Those that gave up.
 * @could_reclaim: Those in which an allocation with GFP_KERNEL could have entered reclaim.
 * @lone_ends: Ends of an invalidation whose start the notifier had not heard.
 */
struct other_counts {
	__u32 calls;
	__u32 waiting;
	__u32 timeouts;
	__u32 could_reclaim;
	__u32 lone_ends;
};

#define OTHER_REGISTER _IOW(0xBC, 0, struct other_notifier)
#define OTHER_UNREGISTER _IO(0xBC, 1)
/*
 * The argument is zero, or the address of a buffer that the holder is going to invalidate. The
 * callback ignores that invalidation, as nvidia-uvm's ignores its own migrations.
 */
#define OTHER_LOCK _IO(0xBC, 2)
#define OTHER_UNLOCK _IO(0xBC, 3)
/* The argument is how many pages the next callback allocates, while it holds the lock. */
#define OTHER_ALLOCATE _IO(0xBC, 4)
#define OTHER_COUNTS _IOR(0xBC, 5, struct other_counts)

#endif
