/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_EVENTS_H
#define USRCACHE_EVENTS_H

#include <linux/poll.h>

#include "watch.h"

extern const struct mmu_interval_notifier_ops usrcache_notifier_ops;

void usrcache_events_publish(struct usrcache_watch *watch);
void usrcache_events_withdraw(struct usrcache_watch *watch);
void usrcache_settle_now(struct usrcache_context *ctx);
void usrcache_settle_work(struct work_struct *work);

ssize_t usrcache_read(struct file *file, char __user *buf, size_t count, loff_t *pos);
__poll_t usrcache_poll(struct file *file, poll_table *wait);

#endif
