/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_FREELIST_H
#define USRCACHE_FREELIST_H

#include <usrcache/cache.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Free lists of registered buffers
 *
 * An item is a descriptor with a payload that is registered with each of the
 * list's adapters. Items are made a slab at a time. The list never writes to a
 * payload, or to the caller's part of a descriptor. It never reads a payload either.
 *
 * Each thread keeps a thread cache of free items, and uses it with no lock or atomic
 * instruction. It takes the list's lock to move half of them at a time. A thread cache
 * holds the least of 126 items, 1 MiB of payload and a quarter of the list's maximum, but
 * at least two items. Below the maximum, a thread that finds no item grows the list, and
 * always gets one of the new items. Other threads go on getting and putting meanwhile.
 *
 * Before a get fails or waits, it empties every thread cache, even of a thread that is idle
 * or has ended. Trim and destroy do too. That costs one membarrier() call, and the next 256
 * calls take the lock. If a seccomp filter has forbidden membarrier() since the list was
 * made, the first such call waits 50 ms instead.
 *
 * Every call takes the lock where membarrier() is refused, in a forked child, under
 * %USRCACHE_FREELIST_CHECK, and on threads beyond the first 1,023 that are alive at once.
 *
 * Every call is thread-safe, and any thread may put what another got. None is
 * async-signal-safe. Errors, and structs that begin with @size, follow the rules
 * of <usrcache/cache.h>.
 *
 * In a forked child, a list that registers its payloads refuses to give or make
 * items, with -EPERM, and any other list starts again empty. The parent's items
 * stay readable, reach no callback, and are ignored when put. Under
 * %USRCACHE_FREELIST_CHECK, so is any foreign pointer. Destroy succeeds once the child's
 * own items are back, and leaves the child's copy of the parent's slabs mapped.
 */

struct usrcache_freelist;

/**
 * struct usrcache_item - The start of every descriptor; it never grows
 * @payload: The item's buffer, or NULL if the list has no payloads.
 * @regs: The payload's registration with each cache, in the order of
 *        &usrcache_freelist_attr.caches, or NULL if there is none. Each covers
 *        the whole slab and belongs to the list: never put it.
 * @priv: The list's own.
 *
 * Do not write to any of these.
 */
struct usrcache_item {
	void *payload;
	const struct usrcache_reg *const *regs;
	uintptr_t priv[2];
};

/**
 * enum usrcache_freelist_flags - Flags of &struct usrcache_freelist_attr
 * @USRCACHE_FREELIST_CHECK: Refuse and report the put of an item that is free
 *                           already, or of anything that is not an item of this
 *                           list. Every call then takes a lock, and a put takes
 *                           time in proportion to the number of slabs. A second put
 *                           goes unnoticed if the item was got again in between.
 *                           Without this flag, a bad put is undefined behaviour.
 */
enum usrcache_freelist_flags {
	USRCACHE_FREELIST_CHECK = 1,
};

/**
 * struct usrcache_freelist_attr - How to make a free list
 * @size: sizeof(struct usrcache_freelist_attr)
 * @item_size: Of the caller's descriptor, which begins with &struct usrcache_item.
 *             The default is that struct alone.
 * @item_align: A power of two. The default is 64.
 * @payload_size: The default is no payload, and then nothing is registered.
 * @payload_align: A power of two. The default is 64.
 * @initial: How many items to make at once.
 * @grow_by: How many to add when none is at hand. The default is 64, or fewer if
 *           their payloads would exceed 256 KiB. Like @initial, it is rounded up
 *           to fill the payloads' last page, as far as @max allows.
 * @max: The most items that ever exist. The default is no limit.
 * @caches: One for each adapter. The array is copied; the caches must outlive the list.
 * @n_caches: How many, at most 1024. May be 0.
 * @access: &enum usrcache_access and the adapter's own bits, for every registration.
 * @flags: &enum usrcache_freelist_flags
 * @ctx: The callbacks' first argument.
 * @construct: Runs once for each new item, when its payload is registered and the
 *             caller's part of the descriptor is zero. Returns 0 or a negative
 *             errno. An error ends the slab; the items before it are kept.
 * @destruct: Undoes one successful @construct, while the payload is still registered.
 * @slab_alloc: Supplies payload memory in place of mmap(): *@len bytes at *@addr,
 *              aligned to @align, which is at least a page. It may raise *@len by
 *              whole pages, and the list fills them. Returns 0 or a negative errno.
 * @slab_free: Takes that memory back, with the length that @slab_alloc left. Set
 *             both or neither.
 * @bad_put: Told of each put that %USRCACHE_FREELIST_CHECK refuses, on the thread
 *           that made it, with the sentence of usrcache_last_error().
 *
 * Every callback is optional, runs with no lock held, and must return. Apart from
 * @bad_put, those of one list never run at the same time, so a thread that needs
 * the list to grow waits for them. They may call the list, but what would wait
 * for their own return fails with -EDEADLK. A callback's -EAGAIN becomes -ENOMEM.
 * A child forked inside any callback must not return from it. Two lists whose
 * callbacks get from each other can deadlock.
 *
 * If a new slab's memory, or its registration with any adapter, cannot be had, that
 * slab is undone and the earlier ones stay. If @construct fails, a get still succeeds
 * as long as one item of the slab was made.
 */
struct usrcache_freelist_attr {
	size_t size;
	size_t item_size, item_align;
	size_t payload_size, payload_align;
	size_t initial, grow_by, max;
	struct usrcache *const *caches;
	size_t n_caches;
	unsigned int access;
	unsigned int flags;
	void *ctx;
	int (*construct)(void *ctx, struct usrcache_item *item);
	void (*destruct)(void *ctx, struct usrcache_item *item);
	int (*slab_alloc)(void *ctx, size_t *len, size_t align, void **addr);
	void (*slab_free)(void *ctx, void *addr, size_t len);
	void (*bad_put)(void *ctx, const void *item, const char *message);
};

/**
 * usrcache_freelist_create() - Make a free list
 * @attr: Its sizes, caches and callbacks.
 * @list: Receives the list.
 *
 * If the initial items cannot all be made, everything is undone. To keep those
 * that can, leave @attr->initial zero and call usrcache_freelist_reserve().
 *
 * Return: 0; -EINVAL, also for an alignment that is no power of two, sizes that
 * overflow, or more initial items than the maximum; -E2BIG; -ENOMEM; the error
 * of a callback or a registration.
 */
int usrcache_freelist_create(const struct usrcache_freelist_attr *attr,
			     struct usrcache_freelist **list);

/**
 * usrcache_freelist_get() - Take an item, growing the list if need be
 * @list: The list.
 *
 * Return: The item, as it was last put. Or NULL, with usrcache_last_error() and
 * errno set: EAGAIN if the maximum number are in use; ENOMEM, or the error of a
 * callback or a registration, if all are in use and the list could not grow;
 * EPERM in a forked child; EDEADLK; EINVAL.
 */
struct usrcache_item *usrcache_freelist_get(struct usrcache_freelist *list) USRCACHE_NOPLT;

/**
 * usrcache_freelist_get_wait() - Take an item, waiting for one if need be
 * @list: The list.
 * @timeout_ns: How long to wait for a put. Negative is for ever. Growth that has
 *              begun, on any thread, is not cut short.
 * @progress: If NULL, the thread sleeps. Otherwise it calls this again and again,
 *            with no lock held, to poll for completions and put their items.
 *            Returns positive if it did something, 0 to let other threads run,
 *            or a negative errno to end the wait.
 * @arg: The argument of @progress.
 * @item: Receives the item.
 *
 * It also waits if the list could not grow, and keeps trying that, unless the
 * list has no item that could be put. Waiters are served in no fixed order. It is
 * not a cancellation point, and signals do not end it. Like growth, another
 * thread's trim is waited out whatever the time-out.
 *
 * Return: 0; -ETIMEDOUT; the error of @progress; why a list with no items could
 * not grow; -EPERM in a forked child; -EDEADLK; -EINVAL.
 */
int usrcache_freelist_get_wait(struct usrcache_freelist *list, int64_t timeout_ns,
			       int (*progress)(void *arg), void *arg, struct usrcache_item **item);

/**
 * usrcache_freelist_get_bulk() - Take several items, all or none
 * @list: The list.
 * @items: Receives them.
 * @count: How many. May be 0.
 *
 * Return: 0, or the negative of an errno of usrcache_freelist_get(). A @count
 * above the list's maximum is -EINVAL.
 */
int usrcache_freelist_get_bulk(struct usrcache_freelist *list, struct usrcache_item **items,
			       size_t count);

/**
 * usrcache_freelist_put() - Give an item back
 * @list: The list that it came from.
 * @item: The item. NULL does nothing.
 *
 * It cannot run short of memory, and never shrinks the list.
 */
void usrcache_freelist_put(struct usrcache_freelist *list,
			   struct usrcache_item *item) USRCACHE_NOPLT;

/**
 * usrcache_freelist_put_bulk() - Give several items back
 * @list: The list that they came from.
 * @items: The items. NULL elements are skipped.
 * @count: How many elements. May be 0.
 *
 * Return: 0 or -EINVAL, also if %USRCACHE_FREELIST_CHECK refused some of the
 * items. The others have then been put.
 */
int usrcache_freelist_put_bulk(struct usrcache_freelist *list, struct usrcache_item *const *items,
			       size_t count);

/**
 * usrcache_freelist_reserve() - Grow a list to a given size
 * @list: The list.
 * @count: The least number of items, free or in use, that it is to have.
 *
 * What is lacking is made as one slab, rounded up to fill its last page as far as
 * the maximum allows. Items made before a failure are kept.
 *
 * Return: 0; -EINVAL, also if @count is above the maximum; -ENOMEM; the error of
 * a callback or a registration; -EPERM in a forked child; -EDEADLK.
 */
int usrcache_freelist_reserve(struct usrcache_freelist *list, size_t count);

/**
 * usrcache_freelist_trim() - Deregister and free slabs that have no item in use
 * @list: The list.
 * @keep: A slab stays if fewer items than this would be left without it.
 * @freed: Receives how many items went. May be NULL.
 *
 * Return: 0, also if no slab was idle; -EINVAL; -EDEADLK.
 */
int usrcache_freelist_trim(struct usrcache_freelist *list, size_t keep, size_t *freed);

/**
 * struct usrcache_freelist_stats - What a free list has, and what it has done
 * @size: sizeof(struct usrcache_freelist_stats)
 * @items: Items that exist now.
 * @in_use: Those that are out. Exact if no get or put is running.
 * @peak_items: The most that have existed at once.
 * @slabs: Slabs that exist now.
 * @payload_bytes: Their payload memory, which each adapter has registered.
 * @grows: Slabs ever made.
 * @grow_failures: Attempts to grow that failed, wholly or part way.
 * @trims: Slabs freed by usrcache_freelist_trim().
 * @reclaims: Times that free items were called in from other threads or from handles.
 *            If this keeps rising, a higher maximum would make the list faster.
 * @waits: Calls of usrcache_freelist_get_wait() that found no item at first.
 * @get_failures: Gets of any kind that ended with none, bad arguments apart.
 * @bad_puts: Puts refused by %USRCACHE_FREELIST_CHECK.
 */
struct usrcache_freelist_stats {
	size_t size;
	uint64_t items, in_use, peak_items;
	uint64_t slabs, payload_bytes;
	uint64_t grows, grow_failures, trims, reclaims;
	uint64_t waits, get_failures, bad_puts;
};

/**
 * usrcache_freelist_get_stats() - Read a list's statistics
 * @list: The list.
 * @stats: Receives them. Set its size first.
 *
 * Return: 0, -EINVAL or -E2BIG.
 */
int usrcache_freelist_get_stats(struct usrcache_freelist *list,
				struct usrcache_freelist_stats *stats);

/**
 * usrcache_freelist_destroy() - Destruct, deregister and free everything
 * @list: The list. NULL does nothing.
 *
 * Other threads may still be putting what they hold, but must begin no other call.
 *
 * Return: 0, or -EBUSY with nothing changed while an item is out, a thread waits,
 * a callback runs, or a handle from usrcache_freelist_local_open() is open.
 */
int usrcache_freelist_destroy(struct usrcache_freelist *list);

#ifdef __cplusplus
}
#endif

#endif
