/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_MEMORY_H
#define USRCACHE_MEMORY_H

#include <usrcache/cache.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Memory kinds
 *
 * The module cannot watch a GPU's memory. A provider stands in for it: it says
 * which addresses are its own, and gives each allocation an identity. A cache
 * that has providers in &struct usrcache_attr registers such an allocation
 * whole, and asks for the identity again at every hit. These are its device
 * entries. Everything that no provider claims is host memory, and must not
 * share a page with memory that one does. Before a provider claims pages that have
 * been used as host memory, unmap them or call usrcache_invalidate().
 *
 * What a miss registers depends on where the request lies:
 *
 *  - In one allocation, it registers all of that, to the byte. A request for more rights
 *    gets the union with those that the allocation has already.
 *  - In adjacent allocations of one provider, it registers them all. It keeps the entry if
 *    there are at most 16,383. A hit checks every one, so the entry serves only requests
 *    that touch several, and at least an eighth of them, or that may not register.
 *  - In an allocation that is too large for the limit, for the room beside held entries or
 *    for the adapter, it registers the request's pages, and keeps them if they fit. While
 *    it has such a part, it does not try the whole again.
 *  - In an allocation of more than 64 MiB, it evicts good entries to register the whole
 *    only for a request of at least a quarter of it. Two large allocations would
 *    otherwise keep evicting each other. Requests whose entries cannot be kept add up
 *    towards that quarter, each as at least 16 MiB.
 *  - In host and device memory, or in that of two providers, it registers the request's
 *    pages uncached, with no provider and perhaps unprepared.
 *
 * Under the default max_device_bytes, an entry for which there is no room is kept until its last
 * put, and serves other gets meanwhile. So a pool that the program holds is registered once.
 * Where that limit is a sixteenth of the GPU, the same goes for an entry over part of an
 * allocation, since it would keep all of that allocated. Such entries count as uncached, and
 * each put of one takes the lock.
 *
 * The identity is read before the registration and again after it. If it has changed,
 * the get starts again, and after three attempts registers uncached.
 *
 * A hit in host memory calls no provider, unless it first meets the entry of a freed allocation
 * at the same address. A miss there asks each provider about its first and last byte. Under
 * MANUAL it asks about every page, since there is no module to refuse device memory in the middle
 * of a range.
 *
 * A provider can tell the caches of each free, through on_free in &struct usrcache_allocation.
 * Whether or not it does, these drop entries whose identity has gone:
 *
 *  - a get or usrcache_check(), among the entries that it finds;
 *  - a miss in device memory that can be cached, at its allocations' addresses;
 *  - any miss that may register, and a thread's every 1,024th hit in device memory, in one
 *    allocation of each of the next 8 entries in turn. That hit takes the lock;
 *  - a miss in device memory, among all entries, once the cache has registered a 32nd of its
 *    smallest GPU, or of max_device_bytes, since they were last all checked. So however often
 *    a program frees and allocates, the cache keeps little more than it had at some moment;
 *  - usrcache_progress() and usrcache_evict(), among all entries;
 *  - any shortage, even another cache's, before a live entry of this cache is evicted. It
 *    checks all entries, or the next 1,024 in turn if there are more.
 *
 * When the adapter has no room for device memory, the idle device entries of all the
 * process's caches go before any host entry. To register a whole allocation, a cache evicts
 * about twice its length of device entries, and up to seven of its own host entries.
 */

/* The most providers that one cache can have. */
#define USRCACHE_MAX_PROVIDERS 8

/**
 * enum usrcache_allocation_flags - Flags of &struct usrcache_allocation
 * @USRCACHE_ALLOCATION_NO_CACHE: Its pages can change while its identity does not, as
 *                                managed memory's do. Every get registers the request's
 *                                pages, and every put deregisters them.
 */
enum usrcache_allocation_flags {
	USRCACHE_ALLOCATION_NO_CACHE = 1,
};

/* Tells the caches that the device memory in a range is about to be freed. */
typedef void (*usrcache_on_free_t)(const void *addr, size_t len);

/**
 * struct usrcache_allocation - A provider's answer for one address
 * @size: sizeof(struct usrcache_allocation), as the cache knows it. The cache sets this and
 *        @on_free, and zeroes the rest. A provider writes no field that lies beyond it.
 * @addr: The allocation's first byte, at any alignment.
 * @len: Its length. The address that was asked about lies within it.
 * @id: Its identity, which may be any number. While an address gives the same identity,
 *      it must have the same bounds and the same memory behind them. Once it has stopped
 *      giving an identity, it must never give that one again in this process.
 * @flags: &enum usrcache_allocation_flags. One that the cache does not know counts as
 *         %USRCACHE_ALLOCATION_NO_CACHE.
 * @device: Which of the provider's GPUs it is on, from 0 to 63.
 * @device_bytes: How much memory that GPU has, or 0 if the provider cannot tell. This and the
 *                next set the default of max_device_bytes: see &struct usrcache_attr.
 * @window_bytes: How much of it adapters can map at once, or 0 for all of it.
 * @on_free: The provider may call this just before it frees any range of its memory, from any
 *           thread and under any lock of its own. The caches then drop their idle entries over
 *           that range, and call no provider meanwhile. Held ones end at their last put. All
 *           caches have the same function, unless the process has several copies of libusrcache.
 *           That of a static copy in a plugin goes when the plugin is unloaded.
 * @calls_on_free: Set it to 1 to promise that call. Once a cache has met an allocation without
 *                 that promise, its default max_device_bytes stays low.
 */
struct usrcache_allocation {
	size_t size;
	void *addr;
	size_t len;
	uint64_t id;
	uint64_t flags;
	uint64_t device, device_bytes, window_bytes;
	usrcache_on_free_t on_free;
	uint64_t calls_on_free;
};

/**
 * struct usrcache_provider - Who answers for one kind of memory
 * @size: sizeof(struct usrcache_provider)
 * @name: For messages. It must outlive the cache; may be NULL.
 * @ctx: The callbacks' first argument.
 * @query: Describes the allocation that holds @addr, which may be any address at all.
 *         -ENOENT means "not mine". After any other error, or impossible bounds, the range is
 *         registered uncached, unless a later provider claims it.
 * @identify: Gives just the identity that @query would, or any error if there is none, which
 *            drops the entry. A hit makes this one call, so it should be cheap. If NULL,
 *            @query is used.
 * @export_dmabuf: Gives a new dma-buf descriptor for a range of the provider's memory, and
 *                 the offset of @addr in it. The caller closes it. The range has any
 *                 alignment, and may span allocations. After an error, or if this is NULL,
 *                 a verbs cache registers by address.
 * @prepare: Makes an allocation fit for an adapter to use, before it is first registered. It
 *           may run again for the same allocation, and runs for
 *           %USRCACHE_ALLOCATION_NO_CACHE too. An error fails the get. May be NULL.
 *
 * The callbacks return 0 or a negative errno. They run with no lock of the cache held, on
 * any thread, perhaps at the same time, and may allocate and call the cache. @query and
 * @identify also run in a get on another cache that has run short, even with
 * %USRCACHE_DEFER_DEREG. So no get may be made under a lock that they take.
 */
struct usrcache_provider {
	size_t size;
	const char *name;
	void *ctx;
	int (*query)(void *ctx, const void *addr, struct usrcache_allocation *allocation);
	int (*identify)(void *ctx, const void *addr, uint64_t *id);
	int (*export_dmabuf)(void *ctx, const void *addr, size_t len, int *fd, uint64_t *offset);
	int (*prepare)(void *ctx, const struct usrcache_allocation *allocation);
};

#ifdef __cplusplus
}
#endif

#endif
