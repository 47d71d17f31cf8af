// SPDX-License-Identifier: GPL-2.0-only
/* What an admin can see: totals in sysfs, and each open's share in fdinfo. */
#include <linux/device.h>
#include <linux/percpu.h>

#include "compat.h"
#include "core/stats.h"
#include "grant/gate.h"

/* Per processor, because every message of every rank on the node changes one of them. */
static DEFINE_PER_CPU(s64, totals[USRCACHE_NR_COUNTERS]);

/**
 * usrcache_count() - Change one of an open's counts, and the node's total with it
 * @counts: The open's counts.
 * @counter: Which of them.
 * @delta: What to add.
 */
void usrcache_count(struct usrcache_counts *counts, enum usrcache_counter counter, s64 delta)
{
	atomic64_add(delta, &counts->of[counter]);
	this_cpu_add(totals[counter], delta);
}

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
	s64 total = attr == &total_attrs[USRCACHE_GRANTS] ? usrcache_gates_count_all() : 0;
	int cpu;

	for_each_possible_cpu(cpu)
		total += READ_ONCE(per_cpu(totals[attr - total_attrs], cpu));
	/* We may have seen a fall on one processor, and missed the rise on another. */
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

static struct attribute *attrs[] = {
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

const struct attribute_group usrcache_stats_group = {
	.attrs = attrs,
};

/**
 * usrcache_show_counts() - Print an open's counts as lines of fdinfo
 * @m: Where to print.
 * @counts: The open's counts.
 * @open_gates: How many of its gates are open. Each counts as a grant.
 */
void usrcache_show_counts(struct seq_file *m, const struct usrcache_counts *counts,
			  unsigned int open_gates)
{
	int i;

	for (i = USRCACHE_WATCHES; i < USRCACHE_NR_COUNTERS; i++)
		seq_printf(m, "usrcache-%s:\t%lld\n", total_attrs[i].attr.name,
			   atomic64_read(&counts->of[i]) + (i == USRCACHE_GRANTS ? open_gates : 0));
}
