/* SPDX-License-Identifier: MIT */
/*
 * XPMEM's interface, over the shares of usrcache. A program that was built with either
 * project's header runs with either's libxpmem.so.0.
 *
 * Every call is thread-safe, and fails by returning -1 with errno set. If the module cannot
 * be used, errno is that of opening /dev/usrcache, or EOPNOTSUPP if it offers no shares.
 * A forked child has none of its parent's segments, permits or attachments. A program that
 * closes the library's descriptor can no longer remove its segments: they end once no child
 * has the descriptor either, or when the program does.
 */
#ifndef XPMEM_H
#define XPMEM_H

#include <linux/types.h>
#include <stddef.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names a segment, which is a shared range of addresses, to any process on the node. */
typedef __s64 xpmem_segid_t;
/* Names a permit, which is one process's access to a segment, to that process alone. */
typedef __s64 xpmem_apid_t;

/**
 * struct xpmem_addr - A place in a segment
 * @apid: From xpmem_get().
 * @offset: From the segment's start, a multiple of the page size.
 */
struct xpmem_addr {
	xpmem_apid_t apid;
	off_t offset;
};

/* As a segment's size: every address from its first one on. */
#define XPMEM_MAXADDR_SIZE ((size_t)-1)

/* Defined for programs that test for it. This library never sets errno to it. */
#define XPMEM_ERRNO_NOPROC 2004

#define XPMEM_RDONLY 0x1
#define XPMEM_RDWR 0x2

/* The only type of permission: a file's mode bits. */
enum { XPMEM_PERMIT_MODE = 0x1 };

/**
 * xpmem_version() - Tell whether segments can be made
 *
 * Return: 0x00027004, which stands for XPMEM 2.7.4, or -1.
 */
int xpmem_version(void);

/**
 * xpmem_make() - Share a range of addresses
 * @vaddr: The start, a multiple of the page size. It may be NULL, and need not be mapped.
 * @size: A multiple of the page size and not zero, or %XPMEM_MAXADDR_SIZE.
 * @permit_type: %XPMEM_PERMIT_MODE.
 * @permit_value: A mode of at most 0777, whose user bits say what peers may do. Other users
 *                may do the same only if the group's and the others' bits both allow all
 *                of it, and the admin has set the module's peer_any_user.
 *
 * Return: A positive id, or -1 with EINVAL, ENOMEM, or EACCES if the process's threads
 * differ in their credentials.
 */
xpmem_segid_t xpmem_make(void *vaddr, size_t size, int permit_type, void *permit_value);

/**
 * xpmem_remove() - End a segment, so that its attachments give SIGBUS
 * @segid: From this process's xpmem_make().
 *
 * Return: 0, or -1 with EINVAL, ENOENT, or EACCES if it is another process's.
 */
int xpmem_remove(xpmem_segid_t segid);

/**
 * xpmem_get() - Get a permit to attach a segment
 * @segid: From the owner's xpmem_make().
 * @flags: %XPMEM_RDONLY or %XPMEM_RDWR. Zero means the latter.
 * @permit_type: %XPMEM_PERMIT_MODE.
 * @permit_value: Ignored.
 *
 * Return: A positive id, or -1 with EINVAL, ENOENT, EACCES or ENOMEM.
 */
xpmem_apid_t xpmem_get(xpmem_segid_t segid, int flags, int permit_type, void *permit_value);

/**
 * xpmem_release() - End a permit, and unmap every attachment that was made with it
 * @apid: From xpmem_get().
 *
 * Return: 0, or -1 with EINVAL or ENOENT.
 */
int xpmem_release(xpmem_apid_t apid);

/**
 * xpmem_attach() - Map part of a segment
 * @addr: The permit, and the first byte.
 * @size: How many bytes; not zero. It is rounded up to whole pages.
 * @vaddr: Where to map them, in place of whatever is there; or NULL for anywhere. The range
 *         may not hold an attachment, nor the very bytes that are being attached.
 *
 * The mapping always shows what the owner has at those addresses. A touch gives SIGBUS where
 * the owner has nothing, or could not make that access itself.
 *
 * A process that runs without address randomization, as under gdb, cannot attach the segment of
 * a relative by fork() with no exec(). If it asks for its own main stack, it gets the stack's address.
 *
 * Return: The address, or (void *)-1 with EINVAL, ENOENT, EACCES, ENOMEM, or EDEADLK for such a relative.
 */
void *xpmem_attach(struct xpmem_addr addr, size_t size, void *vaddr);

/**
 * xpmem_detach() - Unmap an attachment, as munmap() also may
 * @vaddr: Any address in it.
 *
 * Return: 0, even if nothing is mapped there; or -1 with EINVAL if something else is.
 */
int xpmem_detach(void *vaddr);

#ifdef __cplusplus
}
#endif

#endif
