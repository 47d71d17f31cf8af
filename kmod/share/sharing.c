// SPDX-License-Identifier: GPL-2.0-only
/* The file in sysfs that says whether this node offers shares. */
#include <linux/device.h>

#include "compat.h"
#include "grant/grant.h"
#include "share/sharing.h"

static ssize_t sharing_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", usrcache_rights_offered() & USRCACHE_GRANT_MAP ? "on" : "off");
}
static DEVICE_ATTR_RO(sharing);

static struct attribute *attrs[] = {
	&dev_attr_sharing.attr,
	NULL,
};

const struct attribute_group usrcache_sharing_group = {
	.attrs = attrs,
};
