// SPDX-License-Identifier: MIT
/* Attaching and detaching. Like XPMEM's, these are not seen by a runtime's hooks in libc. */
#include "core/pages.h"
#include "process.h"
#include "xpmem.h"

static bool overlap(uint64_t a, uint64_t b, size_t len)
{
	return a - b < len || b - a < len;
}

static int64_t attach_segment(struct process *process, struct xpmem_addr addr, size_t len, uintptr_t at)
{
	const struct record *permit = table_find(&process->permits, addr.apid), *own;
	struct usrcache_ioc_attach attach = {
		.size = sizeof(attach),
		.offset = addr.offset,
		.len = len,
		.tag = addr.apid,
		.addr = at,
	};
	int err;

	if (!permit)
		return -ENOENT;
	attach.id = permit->segid;
	attach.flags = permit->writable ? USRCACHE_ATTACH_WRITE : 0;
	/* That would destroy the memory that it is meant to show. */
	own = at ? table_find_segid(&process->segments, permit->segid) : NULL;
	if (own && overlap(own->start + addr.offset, at, len))
		return -EINVAL;

	err = process_call(process, USRCACHE_IOC_ATTACH, &attach);
	/* Without address randomization a process cannot attach its own stack, but it has that already. */
	own = err == -EDEADLK && !at ? table_find_segid(&process->segments, permit->segid) : NULL;
	if (!own)
		return err ?: (int64_t)attach.out_addr;
	process->uses_own_stack = true;
	return (int64_t)(own->start + addr.offset);
}

void *xpmem_attach(struct xpmem_addr addr, size_t size, void *vaddr)
{
	size_t in_page = usrc_page_size() - 1, len = (size + in_page) & ~in_page;
	uintptr_t at = (uintptr_t)vaddr;
	struct process *process;

	/* The length is zero too if rounding it has overflowed. */
	if (addr.apid <= 0 || addr.offset < 0 || !len || (addr.offset | at) & in_page || at + len < at)
		return (void *)(intptr_t)fail(EINVAL);
	process = process_lock();
	if (!process)
		return (void *)(intptr_t)fail(ENOMEM);
	return (void *)(intptr_t)counted(USRC_XPMEM_ATTACHMENTS,
					 process_unlock(process, attach_segment(process, addr, len, at)));
}

static bool is_mapped(uintptr_t addr)
{
	unsigned char resident;

	return !syscall(SYS_mincore, addr & -usrc_page_size(), 1UL, &resident) || errno != ENOMEM;
}

int xpmem_detach(void *vaddr)
{
	struct usrcache_ioc_detach detach = { .size = sizeof(detach), .addr = (uintptr_t)vaddr };
	struct process *process;
	int err;

	if (!vaddr)
		return 0;
	process = process_lock();
	if (!process)
		return fail(ENOMEM);
	err = process_call(process, USRCACHE_IOC_DETACH, &detach);
	/* The same errno also says that there is no device to open. */
	if (err == -ENOENT && process->is_open)
		err = is_mapped((uintptr_t)vaddr) && !process->uses_own_stack ? -EINVAL : 0;
	return (int)process_unlock(process, err);
}
