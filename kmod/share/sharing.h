/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_SHARING_H
#define USRCACHE_SHARING_H

#include <linux/device.h>

extern const struct attribute_group usrcache_sharing_group;

bool usrcache_kvm_forbids_shares(struct device *dev);

#endif
