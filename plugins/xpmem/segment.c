// SPDX-License-Identifier: MIT
/* The owner's calls. */

#include "process.h"
#include "xpmem.h"

/* The release of XPMEM whose behaviour this library follows: 2.7.4. */
#define XPMEM_RELEASE 0x00027004

/* A share gives all of its users the same rights, so it is open to others only if the mode does. */
static uint32_t rights_of(uintptr_t mode, uint32_t offered)
{
	uintptr_t user = mode & 0600, others = user >> 3 | user >> 6;

	return (mode & 0400 ? USRCACHE_GRANT_READ : 0) | (mode & 0200 ? USRCACHE_GRANT_WRITE : 0) |
	       ((mode & others) == others ? offered & USRCACHE_GRANT_ANY_USER : 0);
}

static int unshare_segment(struct process *process, xpmem_segid_t segid)
{
	struct usrcache_ioc_unshare unshare = { .size = sizeof(unshare), .id = segid };

	return process_call(process, USRCACHE_IOC_UNSHARE, &unshare);
}

/* Makes and removes a share that gives nothing, since only that tells whether one can be made. */
static int try_segment(struct process *process)
{
	struct usrcache_ioc_share share = { .size = sizeof(share), .len = USRCACHE_SHARE_TO_END };

	return process_call(process, USRCACHE_IOC_SHARE, &share) ?:
	       unshare_segment(process, (int64_t)share.out_id);
}

int xpmem_version(void)
{
	struct process *process = process_lock();

	if (!process)
		return fail(ENOMEM);
	return (int)process_unlock(process, try_segment(process) ?: XPMEM_RELEASE);
}

static int64_t make_segment(struct process *process, uintptr_t start, size_t size, uintptr_t mode)
{
	struct usrcache_ioc_share share = {
		.size = sizeof(share),
		.addr = start,
		.len = size == XPMEM_MAXADDR_SIZE ? USRCACHE_SHARE_TO_END : size,
	};
	int offered = process_rights(process), err;
	struct record *segment;

	if (offered < 0)
		return offered;
	share.rights = rights_of(mode, offered);
	err = process_call(process, USRCACHE_IOC_SHARE, &share);
	if (err)
		return err;
	segment = table_add(&process->segments, (int64_t)share.out_id);
	if (!segment) {
		unshare_segment(process, (int64_t)share.out_id);
		return -ENOMEM;
	}
	segment->start = start;
	return segment->segid;
}

xpmem_segid_t xpmem_make(void *vaddr, size_t size, int permit_type, void *permit_value)
{
	uintptr_t mode = (uintptr_t)permit_value;
	struct process *process;

	if (permit_type != XPMEM_PERMIT_MODE || mode & ~(uintptr_t)0777)
		return fail(EINVAL);
	process = process_lock();
	if (!process)
		return fail(ENOMEM);
	return counted(USRC_XPMEM_SEGMENTS,
		       process_unlock(process, make_segment(process, (uintptr_t)vaddr, size, mode)));
}

static int remove_segment(struct process *process, xpmem_segid_t segid)
{
	struct record *segment = table_find_segid(&process->segments, segid);
	int err;

	if (!segment)
		return process_check(process, segid, false) ?: -EACCES;
	err = unshare_segment(process, segid);
	if (!err || err == -ENOENT)
		table_remove(&process->segments, segment);
	return err;
}

int xpmem_remove(xpmem_segid_t segid)
{
	struct process *process;

	if (segid <= 0)
		return fail(EINVAL);
	process = process_lock();
	if (!process)
		return fail(ENOMEM);
	return (int)process_unlock(process, remove_segment(process, segid));
}
