/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_SHOW_H
#define USRCACHE_SHOW_H

#include <linux/seq_file.h>
#include <linux/sysfs.h>

extern const struct attribute_group *usrcache_groups[];

void usrcache_show_fdinfo(struct seq_file *m, struct file *file);

#endif
