/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_PEER_H
#define USRCACHE_PEER_H

#include <stddef.h>
#include <usrcache/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Single-copy transfers between processes
 *
 * The owner of some bytes exports them and sends the token, by any means, to a
 * process on the same node, which reads, writes or maps them. Every call is
 * thread-safe, and follows the rules in <usrcache/cache.h>. These errors always
 * mean the same:
 *
 *  - ESTALE: Revoked, pages replaced, owner gone, or never valid: all alike.
 *  - EACCES: A right is missing, or the caller's effective uid is not the owner's.
 *  - ERANGE: Outside the exported bytes.
 *  - EFAULT: The caller's own buffer.
 *  - EOPNOTSUPP: A token, right or memory that this process's transport cannot serve.
 *  - EPERM: The kernel forbids process_vm_readv(); the message says why.
 *
 * Or the owner shares a range of addresses, up to all that it has, and pins nothing.
 * Whoever gets that token attaches any part, and sees what is mapped there now.
 *
 * A peer keeps its pins as a cache keeps its entries. So once several threads have exported,
 * ending a pin can take a membarrier() call.
 *
 * After an error the destination may be partly written. In a forked child a peer
 * has no exports, shares or mappings; ending the parent's does nothing.
 */

struct usrcache_peer;

/**
 * struct usrcache_token - Names exported bytes or a share, and is the key to them
 * @bytes: Plain data, of which the first byte is the format.
 */
struct usrcache_token {
	unsigned char bytes[32];
};

/**
 * enum usrcache_peer_rights - What a token allows
 * @USRCACHE_PEER_READ: usrcache_peer_read()
 * @USRCACHE_PEER_WRITE: usrcache_peer_write(), and stores to a mapping.
 * @USRCACHE_PEER_MAP: usrcache_peer_map(). Implies READ, and needs an export
 *                     whose address and length are multiples of the page size.
 * @USRCACHE_PEER_ANY_USER: Whoever has the token may use it, if the admin has set
 *                          the module's peer_any_user parameter.
 */
enum usrcache_peer_rights {
	USRCACHE_PEER_READ = 1,
	USRCACHE_PEER_WRITE = 2,
	USRCACHE_PEER_MAP = 4,
	USRCACHE_PEER_ANY_USER = 8,
};

/**
 * enum usrcache_transport - How bytes move; both sides must use the same
 * @USRCACHE_TRANSPORT_AUTO: KERNEL if the module offers it, else CMA.
 * @USRCACHE_TRANSPORT_KERNEL: Through the module, or fail with -ENODEV.
 * @USRCACHE_TRANSPORT_CMA: Through process_vm_readv() and process_vm_writev().
 *
 * A token of the other transport gives -EOPNOTSUPP. Under CMA the peer's own library
 * checks bounds, rights, revocation and the owner's identity, before and after each step
 * of a copy. CMA is weaker than KERNEL in these ways:
 *
 *  - The peer needs ptrace rights over the owner, and the same pid namespace. Otherwise it
 *    gets -EPERM, with the reason, or -ESTALE.
 *  - A copy uses whatever is mapped at the address. Only a hole gives -ESTALE.
 *  - A copy in flight at a revoke may move 4 MiB more, at any later time if the peer is
 *    stopped. It then gives -ESTALE.
 *  - Read-only memory can be exported for writing. The write fails.
 *  - Once the owner's main thread has exited, copies give -ESTALE unless the peer can list
 *    the owner's threads in /proc, and has a library newer than 1.0.0.
 *  - %USRCACHE_PEER_MAP, %USRCACHE_PEER_ANY_USER and shares give -EOPNOTSUPP.
 */
enum usrcache_transport {
	USRCACHE_TRANSPORT_AUTO,
	USRCACHE_TRANSPORT_KERNEL,
	USRCACHE_TRANSPORT_CMA,
};

/**
 * struct usrcache_peer_attr - How to make a peer
 * @size: sizeof(struct usrcache_peer_attr)
 * @transport: &enum usrcache_transport
 * @flags: Must be zero.
 * @max_entries: How many ranges to keep pinned for later exports.
 * @max_bytes: And how many bytes. Both are as in &struct usrcache_attr. The default is
 *             shared with the process's caches, so an export may run a cache's dereg callback.
 * @max_mappings: How many unused mappings and attachments to keep; the default is 64.
 */
struct usrcache_peer_attr {
	size_t size;
	enum usrcache_transport transport;
	unsigned int flags;
	size_t max_entries, max_bytes;
	size_t max_mappings;
};

/**
 * usrcache_peer_create() - Make the object through which to export and to copy
 * @attr: Settings, or NULL.
 * @peer: Receives it.
 *
 * Return: 0, -ENODEV, -EINVAL, -E2BIG or -ENOMEM.
 */
int usrcache_peer_create(const struct usrcache_peer_attr *attr, struct usrcache_peer **peer);

/**
 * enum usrcache_peer_features - What a transport guarantees
 * @USRCACHE_PEER_SEES_REPLACEMENT: A token dies when its pages are replaced.
 *                                  Otherwise it follows the address.
 * @USRCACHE_PEER_REVOKE_WAITS: No copy is in flight when revoke returns. Otherwise
 *                              one may still move bytes, and will then fail.
 */
enum usrcache_peer_features {
	USRCACHE_PEER_SEES_REPLACEMENT = 1,
	USRCACHE_PEER_REVOKE_WAITS = 2,
};

/**
 * struct usrcache_peer_info - What a peer can do
 * @size: sizeof(struct usrcache_peer_info)
 * @transport: The one in use, never AUTO.
 * @rights: The &enum usrcache_peer_rights that an export may give.
 * @features: &enum usrcache_peer_features
 * @reserved: Zero.
 */
struct usrcache_peer_info {
	size_t size;
	enum usrcache_transport transport;
	unsigned int rights, features, reserved;
};

/**
 * usrcache_peer_query() - Ask which transport is in use, and what it offers
 * @peer: The peer.
 * @info: Receives the answer. Set its size first.
 *
 * Return: 0, -EINVAL or -E2BIG.
 */
int usrcache_peer_query(struct usrcache_peer *peer, struct usrcache_peer_info *info);

/**
 * usrcache_peer_export() - Open exactly these bytes to whoever gets the token
 * @peer: The peer.
 * @addr: The first byte.
 * @len: How many; may be zero.
 * @rights: &enum usrcache_peer_rights, with READ, WRITE or MAP among them.
 * @token: Receives the token. Revoke it when done, even if it has gone stale.
 *
 * The pages stay pinned after the revoke, until fork() drops those in private memory or a
 * limit is reached. Exporting them again then costs the same whatever their number. For up
 * to 64 exports at once in a process, neither that nor the revoke makes a system call.
 * Further exports, and those with MAP or ANY_USER, make one ioctl each way.
 *
 * Each export is checked against the pages' present protection. So after mprotect() or a
 * NUMA scan, the next export of each range makes those ioctls too.
 *
 * An export survives fork(), mprotect() and other events that leave its pages in place.
 * The exception is a page of a file that has dropped out of the owner's page tables, if
 * the file is on FUSE or userfaultfd would have to supply the page.
 *
 * An owner that enters a user namespace, where its uid stands for another user of the node,
 * must make a new peer. The old peer would export its cached pages for the old user.
 *
 * Return: 0; -EFAULT if the range is not mapped; -EACCES if its protection forbids
 * a right; -ENOMEM if it cannot be pinned within the limits; -EAGAIN if other
 * threads keep replacing its pages; -EOPNOTSUPP; -EINVAL.
 */
int usrcache_peer_export(struct usrcache_peer *peer, void *addr, size_t len, unsigned int rights,
			 struct usrcache_token *token);

/**
 * usrcache_peer_revoke() - End an export
 * @peer: The peer that made it.
 * @token: Its token.
 *
 * On return no copy is in flight, none can start, and every mapping of it gives
 * SIGBUS. It waits for at most 128 KiB of copying by each processor, even if peers are
 * stopped or stuck in a page fault. It takes time in proportion to what peers have mapped.
 *
 * Return: 0, also if the pages were replaced; -ESTALE if @peer has no such export;
 * -EBADF once the library has noticed that the program closed its descriptor. The export
 * has then ended too, unless a forked child still has that descriptor.
 */
int usrcache_peer_revoke(struct usrcache_peer *peer, const struct usrcache_token *token);

/**
 * usrcache_peer_read() - Copy from exported bytes
 * @peer: The caller's own peer.
 * @token: From the owner.
 * @offset: From the first exported byte.
 * @dst: Where to.
 * @len: How many bytes; may be zero.
 *
 * Return: 0 once all of them have arrived, or an error.
 */
int usrcache_peer_read(struct usrcache_peer *peer, const struct usrcache_token *token,
		       size_t offset, void *dst, size_t len);

/**
 * usrcache_peer_write() - Copy to exported bytes
 * @peer: The caller's own peer.
 * @token: From the owner.
 * @offset: From the first exported byte.
 * @src: Where from.
 * @len: How many bytes; may be zero.
 *
 * Return: 0 once all of them have arrived, or an error.
 */
int usrcache_peer_write(struct usrcache_peer *peer, const struct usrcache_token *token,
			size_t offset, const void *src, size_t len);

/**
 * usrcache_peer_map() - Map exported bytes, for loads, stores and atomics
 * @peer: The caller's own peer.
 * @token: From the owner, with %USRCACHE_PEER_MAP.
 * @offset: From the first exported byte, at any alignment.
 * @len: How many bytes are needed; not zero.
 * @addr: Receives the address of the byte at @offset.
 *
 * All maps of one token share a mapping, which is writable if the token allows.
 * Otherwise mprotect() cannot make it so. Unused mappings are kept, so mapping a
 * token again makes no system call.
 *
 * A touch gives SIGBUS once the token is revoked, and from about 10 ms after its
 * pages are replaced or its owner exits. Until then the mapping shows the old pages,
 * and mapping the token again succeeds too. A copy of zero bytes tells for certain
 * whether a token is good.
 *
 * A kernel booted with page_table_check=on does not offer %USRCACHE_PEER_MAP.
 *
 * Return: 0, -ENOMEM, or an error as for a copy.
 */
int usrcache_peer_map(struct usrcache_peer *peer, const struct usrcache_token *token,
		      size_t offset, size_t len, void **addr);

/**
 * usrcache_peer_unmap() - Undo one usrcache_peer_map()
 * @peer: The peer that mapped it.
 * @addr: What that call gave.
 *
 * Return: 0, or -EINVAL if it is not mapped.
 */
int usrcache_peer_unmap(struct usrcache_peer *peer, void *addr);

/* As a share's length: every address from its first one on. */
#define USRCACHE_PEER_SHARE_ALL ((size_t)-1)

/**
 * usrcache_peer_share() - Open a range of addresses to whoever gets the token
 * @peer: The peer.
 * @addr: The start, a multiple of the page size. It may be NULL, and need not be mapped.
 * @len: A multiple of the page size and not zero, or %USRCACHE_PEER_SHARE_ALL.
 * @rights: %USRCACHE_PEER_READ or %USRCACHE_PEER_MAP, which here mean the same, and
 *          perhaps %USRCACHE_PEER_WRITE and %USRCACHE_PEER_ANY_USER.
 * @token: Receives the token, which is for usrcache_peer_attach() alone.
 *
 * Nothing is pinned, and the memlock limit does not apply. The share ends when the
 * process exits, calls exec(), or changes its user or group ids or its capabilities.
 *
 * Return: 0; -EOPNOTSUPP if the peer does not offer %USRCACHE_PEER_MAP or a right; -EACCES
 * if the process's threads differ in their credentials; -ENOMEM; -EINVAL.
 */
int usrcache_peer_share(struct usrcache_peer *peer, void *addr, size_t len, unsigned int rights,
			struct usrcache_token *token);

/**
 * usrcache_peer_unshare() - End a share
 * @peer: The peer that made it.
 * @token: Its token.
 *
 * On return every attachment of it gives SIGBUS. It waits for no peer, however stopped
 * or stuck, but takes time in proportion to what peers have touched.
 *
 * Return: 0; -ESTALE if @peer has no such share; -EBADF as for usrcache_peer_revoke().
 */
int usrcache_peer_unshare(struct usrcache_peer *peer, const struct usrcache_token *token);

/**
 * usrcache_peer_attach() - Map part of a share, for loads, stores and atomics
 * @peer: The caller's own peer.
 * @token: From the owner's usrcache_peer_share().
 * @offset: From the share's start, at any alignment. If that is NULL, the owner's address.
 * @len: How many bytes are needed; not zero. The owner need not have mapped them.
 * @addr: Receives the address of the byte at @offset.
 *
 * The mapping always shows what the owner has at those addresses, and is writable if the
 * share is. A touch gives SIGBUS where the owner has nothing, or could not make that access
 * itself, and once the share has ended. It cannot be registered, exported or shared onward.
 *
 * A touch also gives SIGBUS where the owner has device memory or an attachment of its own.
 * Wherever a touch would give SIGBUS, a system call gives EFAULT.
 *
 * Attachments cover aligned spans of 8 MiB and are kept with the unused mappings, so
 * attaching the same or nearby bytes again makes no system call.
 *
 * A touch of memory that the owner has not yet used allocates up to 16 pages, or one huge
 * page. A load does so too, if the attachment is writable. The pages are the owner's. They go
 * where the memory policy and the node of its main thread would put them, within the caller's
 * cpuset. A page is mapped here only while the owner maps it, so reclaim takes it from both.
 *
 * An attachment works as the buffer of read() or write(), and as the local buffer of
 * process_vm_readv() or process_vm_writev(). These uses give EFAULT:
 *
 *  - the buffer of O_DIRECT, the source of vmsplice(), or the remote buffer of
 *    process_vm_readv() or process_vm_writev(), as with XPMEM;
 *  - a process-shared futex;
 *  - a private futex on a page of a disk file or of userfaultfd that the owner has not mapped.
 *
 * Return: 0, -ESTALE, -EACCES, -ERANGE, -EOPNOTSUPP, -ENOMEM or -EINVAL. Without address
 * randomization, -EDEADLK for the caller's own main stack and memory near it, or for the
 * share of a relative by fork() with no exec().
 */
int usrcache_peer_attach(struct usrcache_peer *peer, const struct usrcache_token *token,
			 size_t offset, size_t len, void **addr);

/**
 * usrcache_peer_detach() - Undo one usrcache_peer_attach()
 * @peer: The peer that attached it.
 * @addr: What that call gave. Do not munmap() it instead.
 *
 * Return: 0, or -EINVAL if it is not attached.
 */
int usrcache_peer_detach(struct usrcache_peer *peer, void *addr);

/**
 * usrcache_peer_destroy() - End every export and share, remove every mapping, and free a peer
 * @peer: The peer, which no other thread may be using. NULL does nothing.
 *
 * Return: 0.
 */
int usrcache_peer_destroy(struct usrcache_peer *peer);

#ifdef __cplusplus
}
#endif

#endif
