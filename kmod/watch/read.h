/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_READ_H
#define USRCACHE_READ_H

#include <linux/fs.h>
#include <linux/poll.h>

ssize_t usrcache_read(struct file *file, char __user *buf, size_t count, loff_t *pos);
__poll_t usrcache_poll(struct file *file, poll_table *wait);

#endif
