/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_LINUX_USRCACHE_H
#define _UAPI_LINUX_USRCACHE_H

#include <linux/ioctl.h>
#include <linux/types.h>

/**
 * DOC: The device that reports when pinned pages are replaced
 *
 * An open of /dev/usrcache belongs to the address space that made it. A watch
 * pins a range of that address space, and dies when any of its pages is
 * unmapped or replaced. Nothing else kills it, except that before Linux 5.19 it
 * also dies when the next write to a private page might replace that page.
 *
 * An address space has one set of limits, however often it opens the device, and
 * processes made with CLONE_VM share it.
 *
 * mmap() of one page at offset 0, shared and read-only, gives a
 * &struct usrcache_page. A forked child does not inherit the mapping.
 *
 * read() gives one &struct usrcache_death for each watch that has died, and
 * frees that watch unless it was made with %USRCACHE_WATCH_KEEP.
 * It first decides about every change to the address space
 * that began before the call, so a short count, or EAGAIN under O_NONBLOCK,
 * means that none of those killed a watch that is still unreported, unless the
 * buffer could not be written: a death that cannot be copied out stays queued.
 * poll() reports POLLIN when there is a death, or a change that read() has yet
 * to decide about.
 *
 * A grant opens bytes within a watch to whoever shows its token through an open
 * of their own. It ends when it is revoked, or when its watch dies or is removed.
 * A gated grant opens only what the owner says in a gate, which is memory that the
 * owner writes. So it can open and close bytes again and again with no system call.
 *
 * A share opens a range of addresses, whatever is mapped there, and pins nothing.
 * Whoever has its id attaches it through an open of their own. The module has
 * shares and gates from interface version 2 on.
 *
 * Every ioctl takes a struct that begins with its size. A struct may be longer
 * than the module's if the rest is zero. These errors are common to all calls:
 *
 *  - ENOTTY: The module does not know the ioctl.
 *  - E2BIG: The struct sets a field that the module does not know.
 *  - EOPNOTSUPP: The call is for grants or shares, and the module was built without them.
 *  - EINVAL: A size, flag, alignment or reserved field is wrong.
 *  - EFAULT: An address is not mapped.
 *  - EPERM: The descriptor was opened by another address space.
 *  - ENOMEM: The kernel, or the caller's cgroup, is out of memory.
 *  - EINTR: The caller is being killed.
 */

#define USRCACHE_DEVICE "/dev/usrcache"

/* Rises when the interface gains something. Nothing is ever taken away. */
#define USRCACHE_INTERFACE_VERSION 4

#define USRCACHE_IOC_TYPE 0xBB

/**
 * struct usrcache_page - What mmap() shows
 * @changes: Advances when a watch dies or may have died, before the page
 *           tables change. Load it, then read() until the count is short: while
 *           it keeps the value loaded, every unreported watch is alive.
 * @revocations: Takes a new value when a grant or a share that was mapped through
 *               this open ends.
 * @gates_allowed: Zero until this open has gates, and while the admin has turned
 *                 peer access off or made max_grants small. Make ordinary grants
 *                 then, so as to get their errors.
 * @protections: Advances when the protection of a watch's range may have changed.
 *               Opening a gate checks nothing, so if this has moved since a watch
 *               was made, make an ordinary grant on it, which does. It stays zero
 *               before interface version 3.
 */
struct usrcache_page {
	__aligned_u64 changes;
	__aligned_u64 revocations;
	__aligned_u64 gates_allowed;
	__aligned_u64 protections;
};

/**
 * enum usrcache_cause - Why a watch died
 * @USRCACHE_CAUSE_UNMAPPED: Part of the range was unmapped or moved. For shared
 *                           hugetlb memory that counts as replaced.
 * @USRCACHE_CAUSE_REPLACED: A page was dropped, or another took its place.
 */
enum usrcache_cause {
	USRCACHE_CAUSE_UNMAPPED = 1,
	USRCACHE_CAUSE_REPLACED = 2,
};

/**
 * struct usrcache_death - What read() gives; it never grows
 * @id: The watch, which no longer exists unless it is kept.
 * @cookie: As given to USRCACHE_IOC_WATCH.
 * @cause: An &enum usrcache_cause. Later modules may add causes.
 * @__reserved: Zero.
 */
struct usrcache_death {
	__aligned_u64 id;
	__aligned_u64 cookie;
	__u32 cause;
	__u32 __reserved[3];
};

/**
 * struct usrcache_ioc_info - ioctl(USRCACHE_IOC_INFO)
 * @size: sizeof(struct usrcache_ioc_info)
 * @flags: Must be zero.
 * @out_version: The module's USRCACHE_INTERFACE_VERSION.
 * @out_max_watches: How many watches one address space may have.
 * @out_max_overlap: How many of them may cover one address.
 * @out_rights: The &enum usrcache_grant_rights that a grant may have at present.
 * @out_open_id: Names this open, and no other since the module was loaded. It is zero
 *               only before interface version 4.
 *
 * Any address space may ask.
 */
struct usrcache_ioc_info {
	__u32 size;
	__u32 flags;
	__u32 out_version;
	__u32 out_max_watches;
	__u32 out_max_overlap;
	__u32 out_rights;
	__aligned_u64 out_open_id;
};

#define USRCACHE_IOC_INFO _IO(USRCACHE_IOC_TYPE, 0)

/**
 * enum usrcache_watch_flags - Flags of &struct usrcache_ioc_watch
 * @USRCACHE_WATCH_WRITE: The pages will be written. Otherwise, only read.
 * @USRCACHE_WATCH_SHARED: Asks whether the range lies wholly in shared mappings, whose
 *                         pinned pages fork() need not copy. If it does not, a call that
 *                         succeeds clears this flag. From interface version 3 on.
 * @USRCACHE_WATCH_KEEP: read() reports the death once, but leaves the watch for
 *                       USRCACHE_IOC_UNWATCH, and takes no time to unpin it unless it has
 *                       hugetlb pages. The pins go when it is removed, when a new watch needs
 *                       their part of RLIMIT_MEMLOCK, or else shortly. Until it is removed it
 *                       counts for max_watches and max_overlap. From interface version 4 on.
 */
enum usrcache_watch_flags {
	USRCACHE_WATCH_WRITE = 1 << 0,
	USRCACHE_WATCH_SHARED = 1 << 1,
	USRCACHE_WATCH_KEEP = 1 << 2,
};

/**
 * struct usrcache_ioc_watch - ioctl(USRCACHE_IOC_WATCH)
 * @size: sizeof(struct usrcache_ioc_watch)
 * @flags: A combination of &enum usrcache_watch_flags.
 * @addr: The start of the range, a multiple of the page size.
 * @len: Its length, a multiple of the page size and not zero.
 * @cookie: Any value; it comes back in &struct usrcache_death.
 * @out_id: Names the watch within this open. Never zero.
 * @open_id: Zero, or what USRCACHE_IOC_INFO gave for the open that is meant. It protects a
 *           library whose descriptor the program may have closed or replaced.
 *
 * Faults the range in, breaks copy-on-write, and pins it. If another thread
 * changes the range meanwhile, the call may succeed and the watch die at once.
 *
 *  - EBADF: This is another open than @open_id names.
 *  - EACCES: The mapping's protection forbids the access.
 *  - EOPNOTSUPP: This memory cannot be watched: it is a device's or a driver's, such
 *    as a GPU's managed memory, or it is to be written and belongs to a file that is
 *    neither shmem nor hugetlb.
 *  - EFBIG: The range alone is more than RLIMIT_MEMLOCK or the RAM, or is 256 TiB or more.
 *  - EDQUOT: With the address space's other watches, it exceeds RLIMIT_MEMLOCK.
 *  - ENOSPC: The address space has max_watches watches.
 *  - EMLINK: An address is covered by max_overlap watches, or a page is pinned
 *    so often that its reference count is in danger.
 */
struct usrcache_ioc_watch {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 len;
	__aligned_u64 cookie;
	__aligned_u64 out_id;
	__aligned_u64 open_id;
};

#define USRCACHE_IOC_WATCH _IO(USRCACHE_IOC_TYPE, 1)

/**
 * struct usrcache_ioc_unwatch - ioctl(USRCACHE_IOC_UNWATCH)
 * @size: sizeof(struct usrcache_ioc_unwatch)
 * @flags: Must be zero.
 * @id: The watch, dead or alive. It gives up its pins, and will not be reported.
 *
 *  - ENOENT: There is no such watch, perhaps because read() has reported it.
 */
struct usrcache_ioc_unwatch {
	__u32 size;
	__u32 flags;
	__aligned_u64 id;
};

#define USRCACHE_IOC_UNWATCH _IO(USRCACHE_IOC_TYPE, 2)

/**
 * enum usrcache_grant_rights - What a grant allows
 * @USRCACHE_GRANT_READ: USRCACHE_IOC_COPY from it.
 * @USRCACHE_GRANT_WRITE: USRCACHE_IOC_COPY to it. Needs USRCACHE_WATCH_WRITE.
 * @USRCACHE_GRANT_MAP: USRCACHE_IOC_MAP. Needs READ, and whole pages.
 * @USRCACHE_GRANT_ANY_USER: The caller's effective uid need not be the owner's.
 */
enum usrcache_grant_rights {
	USRCACHE_GRANT_READ = 1 << 0,
	USRCACHE_GRANT_WRITE = 1 << 1,
	USRCACHE_GRANT_MAP = 1 << 2,
	USRCACHE_GRANT_ANY_USER = 1 << 3,
};

/**
 * struct usrcache_grant_token - The key to a grant; it never grows
 * @tag: The owner's to choose. Like all the rest, it must match.
 * @context: Finds the owner's open.
 * @grant: Finds the grant there.
 * @secret: Random.
 *
 * These errors are common to the calls that use a token:
 *
 *  - ESTALE: The grant has ended, or never was.
 *  - EACCES: It lacks the right, or belongs to another user.
 *  - EOPNOTSUPP: The admin has since turned the right off.
 */
struct usrcache_grant_token {
	__aligned_u64 tag;
	__u32 context;
	__u32 grant;
	__aligned_u64 secret[2];
};

/**
 * struct usrcache_ioc_grant - ioctl(USRCACHE_IOC_GRANT)
 * @size: sizeof(struct usrcache_ioc_grant)
 * @rights: A combination of &enum usrcache_grant_rights, with READ or WRITE.
 * @id: The watch.
 * @addr: The first byte.
 * @len: How many bytes, not zero.
 * @tag: For the token.
 * @out_token: The token.
 *
 *  - ESTALE: There is no such watch, or it is dead.
 *  - ERANGE: The bytes are not all within it.
 *  - EACCES: WRITE was asked of a watch made for reading, or the protection that
 *    the bytes have now forbids the access. A later change does not end the grant.
 *  - EOPNOTSUPP: A right is not among those of USRCACHE_IOC_INFO.
 *  - ENOSPC: The address space has max_grants grants and shares.
 */
struct usrcache_ioc_grant {
	__u32 size;
	__u32 rights;
	__aligned_u64 id;
	__aligned_u64 addr;
	__aligned_u64 len;
	__aligned_u64 tag;
	struct usrcache_grant_token out_token;
};

#define USRCACHE_IOC_GRANT _IO(USRCACHE_IOC_TYPE, 3)

/**
 * struct usrcache_ioc_revoke - ioctl(USRCACHE_IOC_REVOKE)
 * @size: sizeof(struct usrcache_ioc_revoke)
 * @flags: Must be zero.
 * @token: Of a grant made through this open.
 *
 * On return, also with ESTALE, no copy is in flight and nothing maps the grant.
 */
struct usrcache_ioc_revoke {
	__u32 size;
	__u32 flags;
	struct usrcache_grant_token token;
};

#define USRCACHE_IOC_REVOKE _IO(USRCACHE_IOC_TYPE, 4)

/**
 * enum usrcache_copy_flags - Flags of &struct usrcache_ioc_copy
 * @USRCACHE_COPY_WRITE: Copy to the grant. Otherwise, from it.
 */
enum usrcache_copy_flags {
	USRCACHE_COPY_WRITE = 1 << 0,
};

/**
 * struct usrcache_ioc_copy - ioctl(USRCACHE_IOC_COPY)
 * @size: sizeof(struct usrcache_ioc_copy)
 * @flags: A combination of &enum usrcache_copy_flags.
 * @token: The grant.
 * @offset: From its first byte.
 * @addr: The caller's buffer.
 * @len: How many bytes. Zero just checks the token.
 *
 * Success means that the owner mapped these pages from start to finish. After
 * an error the destination may be partly written.
 *
 *  - ERANGE: The bytes are not all within the grant.
 */
struct usrcache_ioc_copy {
	__u32 size;
	__u32 flags;
	struct usrcache_grant_token token;
	__aligned_u64 offset;
	__aligned_u64 addr;
	__aligned_u64 len;
};

#define USRCACHE_IOC_COPY _IO(USRCACHE_IOC_TYPE, 5)

/**
 * struct usrcache_ioc_map - ioctl(USRCACHE_IOC_MAP)
 * @size: sizeof(struct usrcache_ioc_map)
 * @flags: Must be zero.
 * @token: The grant.
 * @out_addr: Where all of it is now mapped, writable if it has WRITE.
 * @out_len: Its length, for munmap().
 *
 * Once the grant has ended, a touch gives SIGBUS. The mapping cannot be pinned,
 * and a forked child does not inherit it. Other errors are those of mmap(), and:
 *
 *  - EMLINK: The grant is mapped 4096 times already.
 */
struct usrcache_ioc_map {
	__u32 size;
	__u32 flags;
	struct usrcache_grant_token token;
	__aligned_u64 out_addr;
	__aligned_u64 out_len;
};

#define USRCACHE_IOC_MAP _IO(USRCACHE_IOC_TYPE, 6)

/* As a share's length: all the rest of the address space. */
#define USRCACHE_SHARE_TO_END (~(__u64)0)

/**
 * struct usrcache_ioc_share - ioctl(USRCACHE_IOC_SHARE)
 * @size: sizeof(struct usrcache_ioc_share)
 * @rights: Any of USRCACHE_GRANT_READ, _WRITE and _ANY_USER. Attaching needs READ.
 * @addr: The start of the range, a multiple of the page size. It need not be mapped.
 * @len: Its length, a multiple of the page size and not zero, or USRCACHE_SHARE_TO_END.
 * @out_id: Names the share on this node. It is random, not zero, and below 2^63.
 *
 * The share ends when it is removed, when this open is closed, when the process
 * exits or calls exec(), and when any of its threads changes its user or group
 * ids, its user namespace or its capabilities. Pages leave the peers at once,
 * but for that last kind of change. It is noticed at the next attach or fault,
 * and within a second if the owner had a capability or more than one id. An exit
 * or exec() is noticed in the same way while a peer waits in a fault that the
 * owner's userfaultfd or file system has not answered.
 *
 *  - EACCES: The process's threads differ in those credentials.
 *  - EOPNOTSUPP: USRCACHE_GRANT_MAP, or a right, is not among those of USRCACHE_IOC_INFO.
 *  - ENOSPC: The address space has max_grants grants and shares.
 */
struct usrcache_ioc_share {
	__u32 size;
	__u32 rights;
	__aligned_u64 addr;
	__aligned_u64 len;
	__aligned_u64 out_id;
};

#define USRCACHE_IOC_SHARE _IO(USRCACHE_IOC_TYPE, 7)

/**
 * struct usrcache_ioc_unshare - ioctl(USRCACHE_IOC_UNSHARE)
 * @size: sizeof(struct usrcache_ioc_unshare)
 * @flags: Must be zero.
 * @id: A share that was made through this open. On return no peer maps a page of it.
 *
 *  - ESTALE: This open has no such share.
 */
struct usrcache_ioc_unshare {
	__u32 size;
	__u32 flags;
	__aligned_u64 id;
};

#define USRCACHE_IOC_UNSHARE _IO(USRCACHE_IOC_TYPE, 8)

/**
 * enum usrcache_attach_flags - Flags of &struct usrcache_ioc_attach
 * @USRCACHE_ATTACH_WRITE: Map it writable. Otherwise, read-only.
 */
enum usrcache_attach_flags {
	USRCACHE_ATTACH_WRITE = 1 << 0,
};

/**
 * struct usrcache_ioc_attach - ioctl(USRCACHE_IOC_ATTACH)
 * @size: sizeof(struct usrcache_ioc_attach)
 * @flags: A combination of &enum usrcache_attach_flags.
 * @id: The share.
 * @offset: From its start, a multiple of the page size.
 * @len: How many bytes, a multiple of the page size. Zero only checks the rest.
 * @tag: Any value, for USRCACHE_IOC_DETACH.
 * @out_addr: Where those bytes are now mapped, or zero.
 * @out_share_len: The length of the whole share.
 * @addr: Zero, or where to map them: a multiple of the page size. As with MAP_FIXED,
 *        they replace what is there, unless that is an attachment.
 *
 * The mapping always shows what the owner has at those addresses. A touch gives
 * SIGBUS if the owner has nothing there, has a device's memory or an attachment
 * there, or could not make that access itself, and once the share has ended. The
 * mapping cannot be pinned, and a forked child does not inherit it. It outlives
 * this open, and munmap() removes it.
 *
 * Without @addr, the mapping starts at a multiple of 2 MiB and is padded to one, so
 * that no other memory comes near it. The padding gives SIGBUS. If munmap() leaves
 * nothing else of an attachment, the next attach or detach removes the padding.
 *
 * The first attach also maps the anchor, an inaccessible page. It is the caller's
 * last page, or if that is in use, one below the main stack. If the anchor is
 * unmapped or moved, the attachments that exist give SIGBUS from then on.
 *
 * Other errors are those of mmap(), and:
 *
 *  - EEXIST: Another attachment lies in the way of @addr.
 *  - EDEADLK: The anchor is below the stack, as it is without address randomization,
 *    and the owner could deadlock on it. The owner is the caller's relative by fork()
 *    with no exec(); or it is the caller, and the bytes reach memory above the anchor.
 *  - ESTALE: The share has ended, or never was.
 *  - EACCES: It lacks the right, or its owner has another effective uid.
 *  - EOPNOTSUPP: The admin has since turned the right off.
 *  - ERANGE: The bytes are not all within the share.
 *  - EMLINK: The owner's shares have max_attachments attachments.
 */
struct usrcache_ioc_attach {
	__u32 size;
	__u32 flags;
	__aligned_u64 id;
	__aligned_u64 offset;
	__aligned_u64 len;
	__aligned_u64 tag;
	__aligned_u64 out_addr;
	__aligned_u64 out_share_len;
	__aligned_u64 addr;
};

#define USRCACHE_IOC_ATTACH _IO(USRCACHE_IOC_TYPE, 9)

/**
 * struct usrcache_ioc_detach - ioctl(USRCACHE_IOC_DETACH)
 * @size: sizeof(struct usrcache_ioc_detach)
 * @flags: Must be zero.
 * @addr: An address in the attachment to unmap, or zero.
 * @tag: Or else the tag of all the attachments to unmap. Exactly one of the two is zero.
 *
 * Unlike munmap(), this spares whatever has taken the place of an attachment, or of
 * part of one, before the call.
 *
 *  - ENOENT: No attachment is mapped at the address.
 */
struct usrcache_ioc_detach {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 tag;
};

#define USRCACHE_IOC_DETACH _IO(USRCACHE_IOC_TYPE, 10)

/* How many gates an open has. */
#define USRCACHE_GATES 64

/**
 * struct usrcache_gate - Opens part of a gated grant to one token; it never grows
 * @key: Zero while the gate is closed. Otherwise a random number, whose remainder by
 *       USRCACHE_GATES is the gate's own number. Never use one twice: a copy that was
 *       waiting for a page fault would go on, under the terms that it first read.
 * @secret: The first secret of the grant's token.
 * @offset: Of the first byte, from the start of the watch.
 * @len: How many bytes. Unless all are within the watch, the gate counts as closed.
 * @rights: USRCACHE_GRANT_READ, USRCACHE_GRANT_WRITE or both. Only those that the
 *          grant has count.
 * @copies: How many peers may be copying through it. Never store to this, even while
 *          the gate is closed: a late copy counts itself before it notices that.
 * @__reserved: Ignored. A meaning for it would come with a flag for the grant.
 *
 * To open a gate, store @secret, @offset, @len and @rights, and then the key, with release
 * ordering. Change nothing else until it is closed. Peers use the grant's token with the
 * key as its second secret.
 *
 * To close it, store zero as the key, execute a full memory barrier, and wait until a
 * load of @copies, with acquire ordering, gives zero. Then no copy is in flight, and
 * none can start. The wait is as short as a revoke's. When the grant ends, the module
 * closes the gates that are open for it.
 */
struct usrcache_gate {
	__aligned_u64 key;
	__aligned_u64 secret;
	__aligned_u64 offset;
	__aligned_u64 len;
	__u32 rights;
	__u32 copies;
	__aligned_u64 __reserved[3];
};

/**
 * struct usrcache_ioc_map_gates - ioctl(USRCACHE_IOC_MAP_GATES)
 * @size: sizeof(struct usrcache_ioc_map_gates)
 * @flags: Must be zero.
 * @out_addr: Where a writable page is now mapped, which begins with this open's
 *            USRCACHE_GATES gates. They start closed.
 *
 * Every call maps the same page, and munmap() removes the mapping. It does not keep
 * the open alive, and a forked child does not inherit it. Other errors are those of
 * mmap().
 */
struct usrcache_ioc_map_gates {
	__u32 size;
	__u32 flags;
	__aligned_u64 out_addr;
};

#define USRCACHE_IOC_MAP_GATES _IO(USRCACHE_IOC_TYPE, 11)

/**
 * struct usrcache_ioc_grant_gated - ioctl(USRCACHE_IOC_GRANT_GATED)
 * @size: sizeof(struct usrcache_ioc_grant_gated)
 * @flags: Must be zero.
 * @id: The watch.
 * @tag: For the token.
 * @out_token: The token, whose second secret is zero. That is how USRCACHE_IOC_REVOKE
 *             wants it. Peers need a gate's key there.
 *
 * Makes a grant on the whole watch, which peers can use only through this open's gates.
 * It has USRCACHE_GRANT_READ, and USRCACHE_GRANT_WRITE if the watch allows that, for
 * the caller's present effective uid. It does not count against max_grants.
 *
 *  - ESTALE: There is no such watch, or it is dead.
 *  - EEXIST: The watch has a gated grant already.
 *  - EOPNOTSUPP: The admin has turned peer access off.
 *  - ENOSPC: The admin has made max_grants too small for gates.
 */
struct usrcache_ioc_grant_gated {
	__u32 size;
	__u32 flags;
	__aligned_u64 id;
	__aligned_u64 tag;
	struct usrcache_grant_token out_token;
};

#define USRCACHE_IOC_GRANT_GATED _IO(USRCACHE_IOC_TYPE, 12)

/* How many tallies the module has. */
#define USRCACHE_TALLIES 256

/**
 * enum usrcache_tally_flags - Flags of &struct usrcache_ioc_tally
 * @USRCACHE_TALLY_ADD: First add one to the tally.
 */
enum usrcache_tally_flags {
	USRCACHE_TALLY_ADD = 1 << 0,
};

/**
 * struct usrcache_ioc_tally - ioctl(USRCACHE_IOC_TALLY)
 * @size: sizeof(struct usrcache_ioc_tally)
 * @flags: A combination of &enum usrcache_tally_flags.
 * @number: Which tally, below USRCACHE_TALLIES.
 * @out_count: Its value.
 *
 * A tally counts events that only user space can see, for the whole node, from the
 * loading of the module. The module gives the numbers no meaning, and anyone may add.
 * From interface version 4 on.
 */
struct usrcache_ioc_tally {
	__u32 size;
	__u32 flags;
	__aligned_u64 number;
	__aligned_u64 out_count;
};

#define USRCACHE_IOC_TALLY _IO(USRCACHE_IOC_TYPE, 13)

#endif
