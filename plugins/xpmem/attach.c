// SPDX-License-Identifier: MIT
/* Attaching and detaching. Like XPMEM's, these are not seen by a runtime's hooks in libc. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/pages.h"
#include "process.h"
#include "xpmem.h"

/* How /proc/self/maps ends the line of an attachment. */
#define ATTACHMENT_NAME " anon_inode:[usrcache-share]\n"

static bool overlap(uint64_t a, uint64_t b, size_t len)
{
	return a - b < len || b - a < len;
}

/* Without /proc it cannot tell, and says no. It calls malloc(), so do not hold the lock. */
static bool holds_an_attachment(uintptr_t addr, size_t len)
{
	FILE *maps = fopen("/proc/self/maps", "rce");
	char *line = NULL, *rest;
	bool found = false;
	size_t size = 0;

	if (!maps)
		return false;
	while (!found && getline(&line, &size, maps) > 0) {
		if (strtoul(line, &rest, 16) >= addr + len)
			break;
		found = strtoul(rest + 1, NULL, 16) > addr && strstr(rest, ATTACHMENT_NAME);
	}
	free(line);
	fclose(maps);
	return found;
}

static void unmap(uintptr_t addr, size_t len)
{
	(void)unhooked(munmap, (void *)addr, len);
}

/* Moves a new attachment to @at, or else removes it. */
static int move(struct usrcache_ioc_attach *attach, uintptr_t at)
{
	uintptr_t from = attach->out_addr;
	size_t len = attach->len;
	int err;

	if (syscall(SYS_mremap, from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, at) != -1) {
		attach->out_addr = at;
		return 0;
	}
	err = -errno;
	unmap(from, len);
	return err;
}

/* The first attachment is made before @at is touched, so that a refusal leaves what is there. */
static int attach_at(struct process *process, struct usrcache_ioc_attach *attach, uintptr_t at)
{
	int err = process_call(process, USRCACHE_IOC_ATTACH, attach);
	size_t len = attach->len;

	if (err || attach->out_addr == at)
		return err;
	if (!overlap(attach->out_addr, at, len))
		return move(attach, at);

	/* A mapping cannot move onto part of itself. Fill the place, and attach again. */
	unmap(attach->out_addr, len);
	if (unhooked(mmap, (void *)at, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0L) == -1)
		return -errno;
	err = process_call(process, USRCACHE_IOC_ATTACH, attach) ?: move(attach, at);
	if (err)
		unmap(at, len);
	return err;
}

static int64_t attach_segment(struct process *process, struct xpmem_addr addr, size_t len, uintptr_t at)
{
	const struct record *permit = table_find(&process->permits, addr.apid), *own;
	struct usrcache_ioc_attach attach = {
		.size = sizeof(attach),
		.offset = addr.offset,
		.len = len,
		.tag = addr.apid,
	};

	if (!permit)
		return -ENOENT;
	attach.id = permit->segid;
	attach.flags = permit->writable ? USRCACHE_ATTACH_WRITE : 0;
	if (!at)
		return process_call(process, USRCACHE_IOC_ATTACH, &attach) ?: (int64_t)attach.out_addr;

	/* That would destroy the memory that it is meant to show. */
	own = table_find_segid(&process->segments, permit->segid);
	if (own && overlap(own->start + addr.offset, at, len))
		return -EINVAL;
	return attach_at(process, &attach, at) ?: (int64_t)at;
}

void *xpmem_attach(struct xpmem_addr addr, size_t size, void *vaddr)
{
	size_t in_page = usrc_page_size() - 1, len = (size + in_page) & ~in_page;
	uintptr_t at = (uintptr_t)vaddr;
	struct process *process;

	/* The length is zero too if rounding it has overflowed. */
	if (addr.apid <= 0 || addr.offset < 0 || !len || (addr.offset | at) & in_page || at + len < at ||
	    (at && holds_an_attachment(at, len)))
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
		err = is_mapped((uintptr_t)vaddr) ? -EINVAL : 0;
	return (int)process_unlock(process, err);
}
