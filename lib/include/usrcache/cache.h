/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_CACHE_H
#define USRCACHE_CACHE_H

#include <stddef.h>
#include <stdint.h>
#include <usrcache/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: The registration cache
 *
 * Every call is thread-safe. One that returns int gives 0 or a negative errno,
 * and on failure sets usrcache_last_error() and leaves its outputs alone.
 *
 * A struct that begins with @size may grow: set it to the struct's size and
 * zero every field that you do not use. A size that is too small is -EINVAL, as
 * are unknown flags, NULL pointers and ranges that are empty or wrap. Of a longer
 * struct than the library knows, the rest must be zero in an input (or -E2BIG),
 * and is zeroed in an output.
 *
 * No call is a cancellation point, and callbacks run with cancellation disabled.
 * The exception is a provider's check of an identity during a hit, which must not
 * itself reach a cancellation point.
 *
 * A hit in host memory takes the cache's lock only in these cases:
 *
 *  - An event from the module is pending. Events are counted for the whole process,
 *    so each cache takes its lock once when any of them has an event.
 *  - It is a thread's first call, or its first since the number of entries doubled.
 *  - It races with an eviction.
 *  - More than 1,023 threads are alive, and this thread is one of the rest.
 *  - membarrier() is forbidden.
 *
 * The caches, peers and libfabric monitor of a process share one open of the module
 * and one pin budget, the memlock limit. When either the module or an adapter has no
 * room, the cache that is short evicts its own idle entries, and then those of the
 * others in turn. Peers give up the pins of revoked exports, and the libfabric monitor
 * any of its watches. A request that can never fit thus evicts every idle entry of the
 * process before it fails.
 *
 *  - If the module is short, another cache's evicted entries give up their watches at
 *    once, and are deregistered in that cache's next call.
 *  - If an adapter is short, the other cache's dereg callback runs in the get that
 *    needs the room. But see %USRCACHE_DEFER_DEREG.
 *  - A get, put, progress, evict or flush also deregisters the dead entries of the other
 *    caches, except of those whose usrcache_fd() the program polls. A hit does not do
 *    this if its own cache is MANUAL or has a descriptor, since it cannot see their events.
 *  - If the library that contains a dereg callback is unloaded, other caches and fork()
 *    stop calling it, and its registrations leak. That is for good, even if it is loaded again.
 *    They cannot tell if the same file has meanwhile been loaded at the same address, or
 *    before glibc 2.35, if anything has been mapped there.
 *  - A second copy of libusrcache, such as the one in the Open MPI component, is under the
 *    same memlock limit. It has its own quotas, and evicts only for its own caches.
 *
 * A max_bytes or max_entries that the program leaves zero is a quota for the process.
 * When a quota is full, a cache takes room from those that use more than it does, and
 * otherwise evicts its own entries. A cache that stays quiet gradually loses the rest of
 * its room too. The other cache's dereg callback runs in the get or export that needs the
 * room. If the libfabric monitor needs it, every cache acts as under %USRCACHE_DEFER_DEREG.
 *
 * fork() first deregisters the idle entries in private memory, so that the kernel need
 * not copy their pages. An entry that another thread puts meanwhile ends at that put.
 * Entries that are held, or are in shared or device memory, stay.
 *
 *  - Under MANUAL, all host memory counts as private.
 *  - If another thread is in a dereg callback, fork() waits, for up to two seconds in all.
 *  - _Fork() and raw system calls deregister nothing. Nor does a fork() from a callback,
 *    or from a signal handler that has interrupted the library.
 *  - If private memory is still pinned and there are other threads, fork() switches
 *    glibc's fastbins off with mallopt(), and afterwards on again if they were on. A limit
 *    other than zero that the program gave M_MXFAST then returns to glibc's default.
 *  - In any child, even of a raw system call, a cache is empty and usable. Put and destroy
 *    succeed, and none of the parent's registrations reaches a callback. The library's
 *    descriptors stay open until the child execs, and give it access to nothing.
 *  - A child that is forked inside a callback must not return from that callback.
 *
 * If the program closes the library's descriptors, as a daemon's close_range() does, no
 * hit is stale. Existing caches keep no more host memory, existing peers fail with -EBADF,
 * and new ones open the module again. A file that is later given one of those numbers is
 * not read, written or closed. It can receive one ioctl that it does not know, because an
 * export, copy, revoke or eviction checks the descriptor only after a failure. Do not
 * close descriptors while another thread is inside the library.
 */

struct usrcache;
struct usrcache_provider;

/* A jump through the PLT is a tenth of a hit, so callers skip it if they can. */
#ifdef __has_attribute
#if __has_attribute(__noplt__)
#define USRCACHE_NOPLT __attribute__((__noplt__))
#endif
#endif
#ifndef USRCACHE_NOPLT
#define USRCACHE_NOPLT
#endif

/**
 * enum usrcache_access - Rights, with the values of IBV_ACCESS_*
 * @USRCACHE_LOCAL_WRITE: The adapter may write for this process. It may always read.
 * @USRCACHE_REMOTE_WRITE: Peers may write. Implies local write.
 * @USRCACHE_REMOTE_READ: Peers may read.
 * @USRCACHE_REMOTE_ATOMIC: Peers may use atomics. Implies local write.
 *
 * A hit may have more rights than were asked. Any other bit reaches the
 * callback, and must match exactly for a hit. So relaxed ordering, for example,
 * never reaches a caller who did not ask for it.
 */
enum usrcache_access {
	USRCACHE_LOCAL_WRITE = 1,
	USRCACHE_REMOTE_WRITE = 2,
	USRCACHE_REMOTE_READ = 4,
	USRCACHE_REMOTE_ATOMIC = 8,
};

/**
 * enum usrcache_monitor - How a cache learns that pages were replaced
 * @USRCACHE_MONITOR_AUTO: KERNEL if the module can be opened, else NONE.
 * @USRCACHE_MONITOR_KERNEL: From the module, or fail with -ENODEV and a message that
 *                           says whether it is missing or not accessible.
 * @USRCACHE_MONITOR_MANUAL: The caller reports every change with usrcache_invalidate().
 * @USRCACHE_MONITOR_NONE: Not at all: every get registers, every put deregisters.
 *
 * A provider's memory needs no module, and is cached unless NONE was asked for. That
 * holds where AUTO has found no module, although the statistics then say NONE. Under
 * MANUAL, changes to a provider's memory need not be reported. The end of host memory
 * must be, also when device memory takes its place.
 */
enum usrcache_monitor {
	USRCACHE_MONITOR_AUTO,
	USRCACHE_MONITOR_KERNEL,
	USRCACHE_MONITOR_MANUAL,
	USRCACHE_MONITOR_NONE,
};

/**
 * enum usrcache_get_flags - Flags of &struct usrcache_request
 * @USRCACHE_GET_LOOKUP: Give -ENOENT rather than register.
 * @USRCACHE_GET_PRIVATE: Register exactly these bytes, unwatched and unshared,
 *                        and deregister them at the put.
 */
enum usrcache_get_flags {
	USRCACHE_GET_LOOKUP = 1,
	USRCACHE_GET_PRIVATE = 2,
};

/**
 * struct usrcache_request - What a caller wants, or what the adapter is to register
 * @size: sizeof(struct usrcache_request)
 * @addr: The first byte, at any alignment.
 * @len: How many bytes.
 * @access: &enum usrcache_access, and any bits of the adapter's own.
 * @flags: &enum usrcache_get_flags
 * @arg: Passed to the reg callback if this request has to register.
 * @provider: Leave it NULL. For the reg callback, it is the cache's copy of the provider
 *            whose memory the whole range is, or NULL. See <usrcache/memory.h>.
 */
struct usrcache_request {
	size_t size;
	void *addr;
	size_t len;
	unsigned int access, flags;
	void *arg;
	const struct usrcache_provider *provider;
};

/**
 * struct usrcache_reg - A registration, constant for as long as it is held
 * @addr: Its first byte, which may lie before what was asked for.
 * @len: Its length.
 * @access: Its rights.
 * @handle: What the reg callback gave.
 */
struct usrcache_reg {
	void *addr;
	size_t len;
	unsigned int access;
	void *handle;
};

/**
 * enum usrcache_flags - Flags of &struct usrcache_attr
 * @USRCACHE_DEFER_DEREG: A put never runs the dereg callback. That is left to
 *                        its later gets and to usrcache_progress(). No call on
 *                        another cache runs it either, nor does fork(): so call
 *                        usrcache_evict() with SIZE_MAX before that. When another
 *                        cache needs room, this one evicts and makes usrcache_fd()
 *                        readable, but the room comes free only at its next call.
 *                        Its puts deregister nothing for other caches either.
 * @USRCACHE_EAGER: Share a registration while it is held, but deregister it at
 *                  the last put.
 * @USRCACHE_NO_MERGE: Never register more pages than one request names.
 * @USRCACHE_NO_FORK: In a forked child gets fail with -EPERM, because the
 *                    callbacks' adapter belongs to the parent.
 * @USRCACHE_RETRY_DEREG: -EBUSY from the dereg callback means that the registration
 *                        still stands. It counts against the limits, but does not make
 *                        usrcache_fd() readable. Each miss tries one such registration
 *                        again. Progress, evict, flush and a shortage try them all.
 *                        Destroy tries once more, and then forgets them.
 * @USRCACHE_DEREG_IN_FREE: The dereg callback may also run inside a provider's free, such as
 *                          cudaFree(), so that the memory is free when that returns. It must
 *                          then not call the GPU's driver or a cache, or take a lock that is held
 *                          around a call of the driver. %USRCACHE_DEFER_DEREG overrides this flag.
 */
enum usrcache_flags {
	USRCACHE_DEFER_DEREG = 1,
	USRCACHE_EAGER = 2,
	USRCACHE_NO_MERGE = 4,
	USRCACHE_NO_FORK = 8,
	USRCACHE_RETRY_DEREG = 16,
	USRCACHE_DEREG_IN_FREE = 32,
};

/**
 * struct usrcache_attr - How to make a cache
 * @size: sizeof(struct usrcache_attr)
 * @name: For messages and statistics. Copied; may be NULL.
 * @reg: Registers @what, on the thread that asked, perhaps more than once for a
 *       get. Returns 0 or a negative errno. -ENOMEM, -ENOSPC and -EAGAIN are
 *       shortages: the cache evicts idle entries, its own and then those of
 *       the process's other caches, and calls again. Any other error fails the get.
 * @dereg: Undoes one successful @reg, once, in any call but usrcache_invalidate().
 *         That includes calls on other caches, and fork(). An error is
 *         counted, and the registration forgotten, but see %USRCACHE_RETRY_DEREG.
 * @ctx: The callbacks' first argument.
 * @monitor: &enum usrcache_monitor
 * @flags: &enum usrcache_flags
 * @max_entries: How many registrations to keep. SIZE_MAX, the default, is no limit.
 * @max_bytes: How many bytes of host memory to keep. SIZE_MAX is no limit. The default
 *             bounds all of the process's caches and peers that have it, together. It is
 *             the least of a quarter of the memory cgroup's limit, a quarter of a memlock
 *             limit that binds the process, and half of the RAM in proportion to the CPUs
 *             that it may run on. The cgroup's limit is the lowest memory.max or
 *             memory.high (in version 1, memory.limit_in_bytes) of the process's cgroup
 *             and its ancestors. Ranks share it, so in version 2 it counts in proportion
 *             to the process's part of that cgroup's CPUs. Ranks that are not bound to
 *             CPUs, or are under version 1, each take the whole quarter.
 * @private_access: Access bits that make a request %USRCACHE_GET_PRIVATE.
 * @providers: Who answers for device memory, in the order in which to ask them. The
 *             array and its structs are copied. See <usrcache/memory.h>.
 * @nr_providers: How many there are, up to %USRCACHE_MAX_PROVIDERS.
 * @max_device_bytes: How many bytes of device memory to keep. SIZE_MAX is no limit.
 *                    The default is a sum over the GPUs whose memory the cache has met: for
 *                    each, its size or three quarters of its window, whichever is less.
 *                    A GPU of unknown size counts for 4 GiB, as does having met none. An idle
 *                    entry can keep freed memory allocated. So unless the providers tell of
 *                    frees and the cache has %USRCACHE_DEREG_IN_FREE, the default is also at
 *                    most a sixteenth of the smallest GPU, or 4 GiB for one of unknown size.
 *
 * The limits count held and idle entries, and the other defaults are read when the cache
 * is made. Idle entries are evicted in roughly LRU order, so that buffers in constant use
 * survive a stream of others. If only held entries are in the way, a new registration
 * goes uncached, but see <usrcache/memory.h> for device memory. @max_entries counts host
 * and device entries together.
 *
 * The callbacks run with no lock of the cache held, perhaps at the same time,
 * and may allocate, free, unmap and call the cache, but see %USRCACHE_DEREG_IN_FREE.
 */
struct usrcache_attr {
	size_t size;
	const char *name;
	int (*reg)(void *ctx, const struct usrcache_request *what, void **handle);
	int (*dereg)(void *ctx, void *handle);
	void *ctx;
	enum usrcache_monitor monitor;
	unsigned int flags;
	size_t max_entries, max_bytes;
	uint64_t private_access;
	const struct usrcache_provider *const *providers;
	size_t nr_providers;
	size_t max_device_bytes;
};

/**
 * usrcache_create() - Make a cache
 * @attr: Its callbacks and settings. The environment fills in those left zero.
 * @cache: Receives the cache.
 *
 * Return: 0; -ENODEV if the KERNEL monitor is demanded and cannot be had;
 * -EINVAL, also for a bad environment variable; -E2BIG; -ENOMEM.
 */
int usrcache_create(const struct usrcache_attr *attr, struct usrcache **cache);

/**
 * usrcache_get() - Find or make a registration, and hold it
 * @cache: The cache.
 * @addr: The first byte that it must cover.
 * @len: How many bytes.
 * @access: The least rights that it must have.
 * @reg: Receives the registration. Give it back with usrcache_put().
 *
 * A range that cannot be watched or kept is registered uncached.
 *
 * A miss may register more than was asked, but no page, and no right on a page, that
 * no caller has asked for:
 *
 *  - If entries cover the request with other rights, it gets the union of the rights. So
 *    two kinds of request that alternate settle into hits.
 *  - It takes in overlapping entries that have the same access, up to three times the
 *    request or 128 KiB, whichever is larger.
 *  - Where requests keep overlapping, it extends into its neighbours so that later requests
 *    across the join hit. It may then be up to 3 MiB, or three times the request if that
 *    is more.
 *
 * If the larger registration fails, just the request is registered. Entries that the new
 * one covers leave the cache, and their holders carry on. Idle entries are also evicted
 * if more than 16 with the same rights cover either end of the new one.
 *
 * Return: 0; the reg callback's error; -EINVAL; -EPERM under %USRCACHE_NO_FORK;
 * -ENOMEM.
 */
int usrcache_get(struct usrcache *cache, const void *addr, size_t len, unsigned int access,
		 const struct usrcache_reg **reg) USRCACHE_NOPLT;

/**
 * usrcache_get_ex() - usrcache_get(), with flags and an argument for the callback
 * @cache: The cache.
 * @request: What to find or register.
 * @reg: Receives the registration.
 *
 * Return: As usrcache_get(); -ENOENT under %USRCACHE_GET_LOOKUP; -E2BIG.
 */
int usrcache_get_ex(struct usrcache *cache, const struct usrcache_request *request,
		    const struct usrcache_reg **reg);

/**
 * usrcache_get_pieces() - Cover the start of a range with several registrations
 * @cache: The cache.
 * @request: The range. With %USRCACHE_GET_LOOKUP, covering stops at the first gap.
 * @regs: Receives the registrations in address order. Put each of them.
 * @count: On entry the room in @regs, on return how many it holds.
 * @covered: Receives how many leading bytes of the range they cover.
 *
 * Reuses what is cached, and registers each gap in one call. When @regs is full
 * or the adapter runs short it covers less than was asked: send that much, put
 * the pieces and ask for the rest. It merges nothing, but neighbouring pieces may
 * overlap. Each allocation of device memory is a piece of its own, unless the
 * request reaches it from host memory that is not cached.
 *
 * Return: 0 if at least one byte is covered. Otherwise as usrcache_get_ex(),
 * with nothing held.
 */
int usrcache_get_pieces(struct usrcache *cache, const struct usrcache_request *request,
			const struct usrcache_reg **regs, size_t *count, size_t *covered);

/**
 * usrcache_hold() - Take one more reference
 * @cache: The cache.
 * @reg: A registration that is held. NULL does nothing.
 */
void usrcache_hold(struct usrcache *cache, const struct usrcache_reg *reg);

/**
 * usrcache_check() - Ask whether a registration held for long is still good
 * @cache: The cache.
 * @reg: A registration that is held.
 *
 * Return: 0 if its pages are known to be those mapped now. -ESTALE if they were
 * replaced, or if nobody can tell because it is private or could not be watched.
 */
int usrcache_check(struct usrcache *cache, const struct usrcache_reg *reg);

/**
 * usrcache_put() - Drop a reference, which any thread may have taken
 * @cache: The cache.
 * @reg: The registration. NULL does nothing.
 */
void usrcache_put(struct usrcache *cache, const struct usrcache_reg *reg) USRCACHE_NOPLT;

/**
 * usrcache_put_evict() - Drop a reference, and the registration if it was the last
 * @cache: The cache.
 * @reg: The registration. NULL does nothing.
 */
void usrcache_put_evict(struct usrcache *cache, const struct usrcache_reg *reg);

/**
 * usrcache_invalidate() - Report that a range's pages are being replaced
 * @cache: The cache, under any monitor.
 * @addr: The first byte.
 * @len: How many bytes.
 *
 * No later get returns a registration that overlaps the range and was begun
 * before this call. It allocates nothing and runs no callback, so an allocator
 * may call it.
 *
 * Return: 0 or -EINVAL.
 */
int usrcache_invalidate(struct usrcache *cache, const void *addr, size_t len);

/**
 * usrcache_progress() - Deregister everything that is dead and not held
 * @cache: The cache.
 *
 * Each get or put does this for up to 16 entries, and for more only in a shortage.
 * A program that goes quiet should call it, or memory that it has freed stays pinned
 * by the adapter. Only this call and usrcache_evict() are sure to find all device
 * entries whose memory has been freed, at one query for each of their allocations.
 * usrcache_fd() does not become readable for those.
 *
 * Return: 0 or -EINVAL.
 */
int usrcache_progress(struct usrcache *cache);

/**
 * usrcache_fd() - Get a descriptor that is readable while progress has work to do
 * @cache: The cache, which owns the descriptor: only poll it.
 * @fd: Receives it. A forked child must ask again.
 *
 * From now on the cache has an open of the module to itself, so that other caches'
 * events do not wake it. Ask early: an entry whose pages cannot be watched there,
 * after mprotect() or at a limit, is dropped.
 *
 * Return: 0, -EINVAL, or the error from making it, such as -EMFILE.
 */
int usrcache_fd(struct usrcache *cache, int *fd);

/**
 * usrcache_evict() - Deregister idle entries, least recently used first
 * @cache: The cache.
 * @count: The most to evict. SIZE_MAX is all that are idle.
 * @evicted: Receives how many there were. May be NULL.
 *
 * Host and device entries each have their own order, and it takes from whichever
 * are more. Those that are dead go too, and are not counted.
 *
 * Return: 0, also if nothing was idle, or -EINVAL.
 */
int usrcache_evict(struct usrcache *cache, size_t count, size_t *evicted);

/**
 * usrcache_flush() - Empty the cache
 * @cache: The cache.
 *
 * Idle entries are deregistered now, and held ones at their last put.
 *
 * Return: 0 or -EINVAL.
 */
int usrcache_flush(struct usrcache *cache);

/**
 * struct usrcache_stats - What a cache has done, and how it is set
 * @size: sizeof(struct usrcache_stats)
 * @hits: Gets, and pieces, served from the cache.
 * @misses: Those that were not.
 * @registrations: Successful calls of the reg callback.
 * @deregistrations: Calls of the dereg callback.
 * @uncached: Misses that could not be watched or kept. Private ones do not count.
 * @evictions: Entries dropped for a limit, a shortage or a fork, or on request.
 * @invalidations: Entries dropped because their pages were replaced.
 * @merges: Entries dropped because a new one covers them.
 * @reg_failures: Failed calls of the reg callback.
 * @dereg_failures: Failed calls of the dereg callback.
 * @entries: Registrations in the cache now: held, idle, or refused by dereg.
 * @bytes: Their total length.
 * @max_entries: The limit in force.
 * @max_bytes: The limit in force.
 * @monitor: The &enum usrcache_monitor in force, never AUTO.
 * @device_hits: The part of @hits that was in a provider's memory.
 * @device_misses: The same of @misses, but for lookups, which ask no provider.
 * @device_registrations: The same of @registrations.
 * @device_uncached: The same of @uncached.
 * @device_evictions: The same of @evictions.
 * @device_invalidations: The same of @invalidations: mostly, memory that was freed.
 * @device_entries: The same of @entries.
 * @device_bytes: The same of @bytes. The rest is what @max_bytes limits.
 * @max_device_bytes: The limit in force, or 0 for a cache with no provider.
 * @dmabuf_registrations: The part of @device_registrations that went through a dma-buf.
 * @provider_failures: Queries that failed, other than with -ENOENT, or gave bounds that
 *                     cannot be right, and failed calls of prepare.
 */
struct usrcache_stats {
	size_t size;
	uint64_t hits, misses;
	uint64_t registrations, deregistrations;
	uint64_t uncached, evictions, invalidations, merges;
	uint64_t reg_failures, dereg_failures;
	uint64_t entries, bytes;
	uint64_t max_entries, max_bytes;
	uint64_t monitor;
	uint64_t device_hits, device_misses, device_registrations;
	uint64_t device_uncached, device_evictions, device_invalidations;
	uint64_t device_entries, device_bytes, max_device_bytes;
	uint64_t dmabuf_registrations, provider_failures;
};

/**
 * usrcache_get_stats() - Read a cache's statistics
 * @cache: The cache.
 * @stats: Receives them. Set its size first.
 *
 * Return: 0, -EINVAL or -E2BIG.
 */
int usrcache_get_stats(struct usrcache *cache, struct usrcache_stats *stats);

/**
 * usrcache_destroy() - Deregister everything and free the cache
 * @cache: The cache. NULL does nothing.
 *
 * Other threads may still be putting what they hold, but must make no other call.
 *
 * Return: 0, or -EBUSY with nothing changed while a registration is held, or a
 * handle from usrcache_local_open() is open.
 */
int usrcache_destroy(struct usrcache *cache);

/**
 * enum usrcache_destroy_flags - Flags of usrcache_destroy_ex()
 * @USRCACHE_DESTROY_FORCE: Go ahead although registrations are held. They must
 *                          not be used or put afterwards. Open handles may only be closed.
 * @USRCACHE_DESTROY_FORGET: Do not call dereg, because the adapter is being closed. Even
 *                           so, destroy the cache first: until then a call on any
 *                           cache, or fork(), may run its dereg.
 */
enum usrcache_destroy_flags {
	USRCACHE_DESTROY_FORCE = 1,
	USRCACHE_DESTROY_FORGET = 2,
};

/**
 * usrcache_destroy_ex() - usrcache_destroy(), with flags
 * @cache: The cache. NULL does nothing.
 * @flags: &enum usrcache_destroy_flags
 *
 * Return: As usrcache_destroy(), or -EINVAL. Even with FORCE, -EBUSY from inside
 * a callback.
 */
int usrcache_destroy_ex(struct usrcache *cache, unsigned int flags);

#ifdef __cplusplus
}
#endif

#endif
