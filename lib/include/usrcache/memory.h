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
 */

/* The most providers that one cache can have. */
#define USRCACHE_MAX_PROVIDERS 8

/**
 * enum usrcache_allocation_flags - Flags of &struct usrcache_allocation
 * @USRCACHE_ALLOCATION_NO_CACHE: Its pages can change while its identity does not, as
 *                                managed memory's do. Every get registers, and every
 *                                put deregisters.
 */
enum usrcache_allocation_flags {
	USRCACHE_ALLOCATION_NO_CACHE = 1,
};

/**
 * struct usrcache_allocation - A provider's answer for one address
 * @size: sizeof(struct usrcache_allocation), as the cache knows it. The cache sets this
 *        and zeroes the rest. A provider writes no field that lies beyond it.
 * @addr: The allocation's first byte, at any alignment.
 * @len: Its length. The address that was asked about lies within it.
 * @id: Its identity, which may be any number. While an address gives the same identity,
 *      it must have the same bounds and the same memory behind them. Once it has stopped
 *      giving an identity, it must never give that one again in this process.
 * @flags: &enum usrcache_allocation_flags. One that the cache does not know counts as
 *         %USRCACHE_ALLOCATION_NO_CACHE.
 */
struct usrcache_allocation {
	size_t size;
	void *addr;
	size_t len;
	uint64_t id;
	uint64_t flags;
};

/**
 * struct usrcache_provider - Who answers for one kind of memory
 * @size: sizeof(struct usrcache_provider)
 * @name: For messages. It must outlive the cache; may be NULL.
 * @ctx: The callbacks' first argument.
 * @query: Describes the allocation that holds @addr, which may be any address at all.
 *         -ENOENT means "not mine". After any other error the range is registered uncached.
 * @identify: Gives just the identity that @query would, or any error if there is none. A hit
 *            makes this one call, so it should be cheap. If NULL, @query is used.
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
