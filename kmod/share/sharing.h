/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_SHARING_H
#define USRCACHE_SHARING_H

#include <linux/sysfs.h>

extern const struct attribute_group usrcache_sharing_group;

#endif
