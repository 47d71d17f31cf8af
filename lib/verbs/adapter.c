// SPDX-License-Identifier: MIT
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "verbs/adapter.h"

#define PCI_VENDOR_BROADCOM 0x14e4
#define PCI_VENDOR_QLOGIC 0x1077

/* glibc has these from 2.35 on. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/*
 * A live adapter refuses while a window is bound to the region, with an error of its
 * driver's choice. The errors below mean instead that the adapter has been removed, or
 * that the kernel has released the region already.
 */
int usrc_verbs_dereg(void *pd, void *handle)
{
	int err = usrc_verbs.dereg_mr(handle);

	(void)pd;
	if (!err || err == EIO || err == ENODEV || err == ENXIO || err == EBADF || err == ENOENT)
		return -err;
	return -EBUSY;
}

bool usrc_verbs_needs_dontfork(void)
{
	static int known_status = -1;
	int status = READ_ONCE(known_status);

	if (status < 0) {
		status = usrc_verbs.is_fork_initialized();
		WRITE_ONCE(known_status, status);
	}
	return status == IBV_FORK_ENABLED;
}

/*
 * After ibv_fork_init(), libibverbs counts the regions over each page, and marks those
 * that have any MADV_DONTFORK. For an idle entry that would hide the program's buffer
 * from a child, and split its mappings. So we take our region out of the count at once.
 * That is safe if the kernel copies pinned pages at fork. If not, we keep nothing idle.
 */
static bool keep_mr(void *handle)
{
	struct ibv_mr *mr = handle;

	return !usrc_verbs_needs_dontfork() && !usrc_verbs.dofork_range(mr->addr, mr->length);
}

/* With no length, ibv_dereg_mr() does not take the region out of that count again. */
int usrc_verbs_dereg_kept(void *pd, void *handle)
{
	struct ibv_mr *mr = handle;
	size_t length = mr->length;
	int err;

	mr->length = 0;
	err = usrc_verbs_dereg(pd, mr);
	if (err)
		mr->length = length;
	return err;
}

bool usrc_verbs_is_good_range(const struct usrcache_request *what)
{
	size_t offset = (uintptr_t)what->addr % getpagesize();

	return !(what->access & IBV_ACCESS_ON_DEMAND) &&
	       !madvise((char *)what->addr - offset, what->len + offset,
			what->access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

struct usrc_driver usrc_verbs_driver(const struct ibv_device_attr *device)
{
	/*
	 * qedr turns every failure to pin into EFAULT, the memlock limit's too, as bnxt_re
	 * does in Linux 6.1. bnxt_re says EIO when its firmware has no room for a region.
	 */
	struct usrc_driver driver = {
		.ambiguous_errors = { -EFAULT, -EIO },
		.keep = keep_mr,
		.dereg_kept = usrc_verbs_dereg_kept,
	};

	driver.adapter = (uint64_t)device->node_guid;
	driver.max_regs = device->max_mr > 0 ? device->max_mr : 0;
	driver.max_reg_len = device->max_mr_size < SIZE_MAX ? device->max_mr_size : SIZE_MAX;
	/* Only where it is needed, since it takes a disk file for good, which no adapter does. */
	if (device->vendor_id == PCI_VENDOR_BROADCOM || device->vendor_id == PCI_VENDOR_QLOGIC)
		driver.is_good_range = usrc_verbs_is_good_range;
	/* qedr says this when it is out of regions. */
	if (device->vendor_id == PCI_VENDOR_QLOGIC)
		driver.ambiguous_errors[2] = -EINVAL;
	return driver;
}
