// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether this node offers shares, and the file in sysfs that says so.
 *
 * We clear a peer's entries with no lock that keeps it from registering a notifier: see
 * mirror.c. One that it registers meanwhile hears the end of an invalidation and not its
 * start, which KVM answers with BUG() or a warning. So whoever may use both KVM and shares
 * can crash the node, and only the admin can tell whether everybody who may is trusted.
 */
#include <linux/miscdevice.h>
#include <linux/moduleparam.h>

#include "compat.h"
#include "grant/grant.h"
#include "share/sharing.h"

static bool shares_with_kvm;
module_param(shares_with_kvm, bool, 0644);
MODULE_PARM_DESC(shares_with_kvm, "Offer shares although KVM is loaded: only if all who can open /dev/kvm are trusted");

/**
 * usrcache_kvm_forbids_shares() - Tell whether KVM is loaded, without the admin's consent to shares
 * @dev: Our device, which is of the same class as KVM's.
 *
 * Return: True if no share may be made.
 */
bool usrcache_kvm_forbids_shares(struct device *dev)
{
	struct device *kvm;

	if (READ_ONCE(shares_with_kvm))
		return false;
	kvm = class_find_device_by_devt(dev->class, MKDEV(MISC_MAJOR, KVM_MINOR));
	put_device(kvm);
	return kvm;
}

static ssize_t sharing_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	if (!(usrcache_rights_offered() & USRCACHE_GRANT_MAP))
		return sysfs_emit(buf, "off\n");
	return sysfs_emit(buf, "%s\n", usrcache_kvm_forbids_shares(dev) ? "kvm" : "on");
}
static DEVICE_ATTR_RO(sharing);

static struct attribute *attrs[] = {
	&dev_attr_sharing.attr,
	NULL,
};

const struct attribute_group usrcache_sharing_group = {
	.attrs = attrs,
};
