// SPDX-License-Identifier: GPL-2.0-only
/*
 * What an admin can see: totals in sysfs, and each open's share in fdinfo.
 *
 * An open gate counts as a grant. The counters of a part that the build has left out are
 * shown all the same, as zero, since "usrcache ps" and monitoring scripts expect them.
 */
#include <linux/device.h>
#include <linux/pid.h>
#include <linux/proc_fs.h>

#include "compat.h"
#include "parts.h"
#include "show.h"

static ssize_t total_show(struct device *dev, struct device_attribute *attr, char *buf);

#define TOTAL(name) __ATTR(name, 0444, total_show, NULL)

static struct device_attribute total_attrs[USRCACHE_NR_COUNTERS] = {
	[USRCACHE_OPENS] = TOTAL(opens),
	[USRCACHE_WATCHES] = TOTAL(watches),
	[USRCACHE_PINNED_BYTES] = TOTAL(pinned_bytes),
	[USRCACHE_INVALIDATIONS] = TOTAL(invalidations),
	[USRCACHE_GRANTS] = TOTAL(grants),
	[USRCACHE_PEER_READ_BYTES] = TOTAL(peer_read_bytes),
	[USRCACHE_PEER_WRITTEN_BYTES] = TOTAL(peer_written_bytes),
	[USRCACHE_SHARES] = TOTAL(shares),
	[USRCACHE_SHARE_MAPPED_BYTES] = TOTAL(share_mapped_bytes),
	[USRCACHE_SHARE_FAULTED_BYTES] = TOTAL(share_faulted_bytes),
};

static ssize_t total_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	enum usrcache_counter counter = attr - total_attrs;
	s64 total = usrcache_total(counter);

	if (counter == USRCACHE_GRANTS)
		total += usrcache_gates_count_all();
	return sysfs_emit(buf, "%lld\n", max_t(s64, total, 0));
}

/* Lets "usrcache status" say what an older kernel costs. */
static ssize_t copy_on_write_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	static const char *const names[] = {
		[USRCACHE_COW_EXCLUSIVE] = "exclusive",
		[USRCACHE_COW_MAPCOUNT] = "mapcount",
		[USRCACHE_COW_REFCOUNT] = "refcount",
	};

	return sysfs_emit(buf, "%s\n", names[USRCACHE_COW]);
}
static DEVICE_ATTR_RO(copy_on_write);

static ssize_t parts_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", USRCACHE_PARTS);
}
static DEVICE_ATTR_RO(parts);

static struct attribute *attrs[] = {
	&dev_attr_parts.attr,
	&dev_attr_copy_on_write.attr,
	&total_attrs[USRCACHE_OPENS].attr,
	&total_attrs[USRCACHE_WATCHES].attr,
	&total_attrs[USRCACHE_PINNED_BYTES].attr,
	&total_attrs[USRCACHE_INVALIDATIONS].attr,
	&total_attrs[USRCACHE_GRANTS].attr,
	&total_attrs[USRCACHE_PEER_READ_BYTES].attr,
	&total_attrs[USRCACHE_PEER_WRITTEN_BYTES].attr,
	&total_attrs[USRCACHE_SHARES].attr,
	&total_attrs[USRCACHE_SHARE_MAPPED_BYTES].attr,
	&total_attrs[USRCACHE_SHARE_FAULTED_BYTES].attr,
	NULL,
};

static const struct attribute_group group = {
	.attrs = attrs,
};

const struct attribute_group *usrcache_groups[] = {
	&group,
#ifdef CONFIG_USRCACHE_SHARES
	&usrcache_sharing_group,
#endif
	NULL,
};

/**
 * usrcache_show_fdinfo() - Print an open's number, owner and counts
 * @m: Where to print.
 * @file: The open.
 */
void usrcache_show_fdinfo(struct seq_file *m, struct file *file)
{
	struct usrcache_context *ctx = file->private_data;
	pid_t owner = 0;
	int i;

	/* Once the owner has been reaped, its pid may be someone else's. */
	if (pid_has_task(ctx->owner, PIDTYPE_TGID))
		owner = pid_nr_ns(ctx->owner, proc_pid_ns(file_inode(m->file)->i_sb));
	/* The number lets a tool count an open once, however many descriptors it has. */
	seq_printf(m, "usrcache-id:\t%u\nusrcache-owner:\t%d\n", ctx->number, owner);
	for (i = USRCACHE_WATCHES; i < USRCACHE_NR_COUNTERS; i++)
		seq_printf(m, "usrcache-%s:\t%lld\n", total_attrs[i].attr.name,
			   atomic64_read(&ctx->counts.of[i]) +
			   (i == USRCACHE_GRANTS ? usrcache_gates_count(ctx) : 0));
}
