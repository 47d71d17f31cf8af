/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_LOCAL_H
#define USRCACHE_LOCAL_H

#include <usrcache/cache.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Hits that are inlined into the caller
 *
 * A handle gives one thread at a time a get and a put that make no call when they
 * hit. It may pass between threads under a lock of the caller's. It is a way into
 * its cache, and no cache of its own: it holds no reference, keeps nothing
 * registered, and its hits count in the cache's statistics.
 *
 * Any put, through any handle of the cache or through none, releases what any get
 * returned. Errors follow the rules of <usrcache/cache.h>. In a forked child a handle
 * stays open, on the child's empty cache. One that the child has not used does not keep
 * it from destroying the cache, and may then only be closed.
 *
 * A get calls the library, and is then an ordinary get, in these cases:
 *
 *  - It is the handle's first get of that entry, or is of device memory.
 *  - Two addresses compete for one slot of the handle's table.
 *  - The entry is not among the 262,144 for which the table has room.
 */

struct usrcache_local;

/**
 * usrcache_local_open() - Make a handle for inlined hits
 * @cache: The cache.
 * @local: Receives the handle.
 *
 * Close it before destroying the cache. Each open handle adds a little to the cost
 * of every eviction, so make one for a thread or a lock, and not for a message.
 *
 * An open handle counts as another thread. So ending an entry can then take a
 * membarrier() call, even in a program that has only one thread.
 *
 * A handle maps 16 MiB. Of that it touches 48 bytes for each entry, and from 4 KiB to
 * 4 MiB of slots. Under mlockall() all of it is resident.
 *
 * Return: 0, -EINVAL or -ENOMEM.
 */
int usrcache_local_open(struct usrcache *cache, struct usrcache_local **local);

/**
 * usrcache_local_close() - Free a handle
 * @local: The handle. NULL does nothing.
 *
 * Registrations that were got through it stay held until they are put. After
 * usrcache_destroy_ex() with %USRCACHE_DESTROY_FORCE, this is the only call that
 * the cache's handles still allow.
 */
void usrcache_local_close(struct usrcache_local *local);

/*
 * What follows, up to usrcache_local_get(), is for the inline calls alone.
 *
 * It is compiled into programs, so its layout and meaning never change. It says nothing
 * about how the cache finds or keeps its entries, how many records there are, or how large
 * a struct usrcache_reg is. A library that leaves the table and its first slot all zero,
 * and gives every registration the offset 0, gets every call.
 */

/*
 * What a handle knows of one registration. The uint32_t that lies just before a struct
 * usrcache_reg is the offset of its record, in every handle of its cache, and is constant.
 */
struct usrcache_local_record {
	/* The handle's user writes these, inside the library. */
	int64_t start;
	uint64_t end;
	const struct usrcache_reg *reg;

	/* Any thread may close the record, by setting these to all ones and to 0. */
	uint64_t refused;	/* access bits not to be asked; in the upper half, not to be left out */
	uintptr_t counter;	/* where the counter of changes lies, in bytes from the table */

	/* The inline calls add to these, and other threads read them. */
	uint32_t nr_gets, nr_puts;
};

/*
 * A handle is the address of this. An array of uint32_t follows it: the slots. A slot
 * holds the offset of a record, in bytes from @none.
 */
struct usrcache_local_table {
	uint64_t closed;	/* the counter of a closed record: never below @limit */
	uint64_t limit;		/* no event is pending while the counter is below this */
	uint64_t granule_mask, multiplier, nr_slots;
	struct usrcache_local_record none;	/* covers nothing, and is closed */
	uint64_t hits;
};

/**
 * usrcache_local_get_slow() - The part of usrcache_local_get() that is not inlined
 * @local: The handle.
 * @addr: The first byte.
 * @len: How many bytes.
 * @access: The least rights.
 * @reg: Receives the registration.
 * @counted: A registration whose get was counted and must be undone, or NULL.
 *
 * Programs do not call this themselves.
 *
 * Return: As usrcache_get().
 */
int usrcache_local_get_slow(struct usrcache_local *local, const void *addr, size_t len,
			    unsigned int access, const struct usrcache_reg **reg,
			    const struct usrcache_reg *counted) USRCACHE_NOPLT;

/**
 * usrcache_local_put_slow() - The part of usrcache_local_put() that is not inlined
 * @local: The handle.
 * @reg: The registration, whose put has been counted in its record.
 *
 * Programs do not call this themselves.
 */
void usrcache_local_put_slow(struct usrcache_local *local,
			     const struct usrcache_reg *reg) USRCACHE_NOPLT;

/* Left to itself, GCC calls a get that is used twice. */
#define USRCACHE_LOCAL_INLINE __attribute__((__always_inline__))

#if defined(__x86_64__) && defined(__LP64__) && !defined(__SANITIZE_THREAD__)
#define USRCACHE_LOCAL_X86 1
#endif
#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#undef USRCACHE_LOCAL_X86
#endif
#endif

/*
 * INC adds one to a count that only this thread writes. It is a release, and a compiler
 * barrier. LOAD, with a compiler barrier after it, is an acquire. PEEK is a load with no
 * ordering. On x86-64 every store and load is strong enough, and GCC makes fewer instructions
 * of those that are not atomic.
 *
 * HIDE changes nothing, but keeps GCC from spending an instruction on a record's address.
 */
#define USRCACHE_LOCAL_BARRIER() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#ifdef USRCACHE_LOCAL_X86
#define USRCACHE_LOCAL_INC(count) (USRCACHE_LOCAL_BARRIER(), ++*(count), USRCACHE_LOCAL_BARRIER())
#define USRCACHE_LOCAL_LOAD(p) (*(volatile const uint64_t *)(p))
#define USRCACHE_LOCAL_PEEK(p) (*(p))
#define USRCACHE_LOCAL_HIDE(value) __asm__("" : "+r"(value))
#else
#define USRCACHE_LOCAL_INC(count) \
	(__atomic_store_n(count, *(count) + 1, __ATOMIC_RELEASE), USRCACHE_LOCAL_BARRIER())
#define USRCACHE_LOCAL_LOAD(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define USRCACHE_LOCAL_PEEK(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define USRCACHE_LOCAL_HIDE(value) ((void)(value))
#endif

/*
 * All three ways agree, because the number of slots is 0 or a power of two below 2^32.
 * Clang cannot assemble the instruction under -masm=intel, and needs no help to choose it.
 */
USRCACHE_LOCAL_INLINE
static inline uint32_t *usrcache_local_slot(struct usrcache_local_table *table, const void *addr)
{
	uint64_t hash = ((uintptr_t)addr & table->granule_mask) * table->multiplier, index;

#if defined(USRCACHE_LOCAL_X86) && defined(__clang__)
	index = (uint64_t)((__uint128_t)hash * table->nr_slots >> 64);
#elif defined(USRCACHE_LOCAL_X86)
	__asm__("mul{q} %2" : "=d"(index), "+a"(hash) : "m"(table->nr_slots) : "cc");
#else
	index = (hash >> 32) * table->nr_slots >> 32;
#endif
	return (uint32_t *)(table + 1) + index;
}

USRCACHE_LOCAL_INLINE
static inline struct usrcache_local_record *usrcache_local_at(struct usrcache_local_table *table,
							      size_t *offset)
{
	USRCACHE_LOCAL_HIDE(*offset);
	return (struct usrcache_local_record *)(void *)((char *)&table->none + *offset);
}

/* If the address and the length are both positive, their sum cannot wrap. */
USRCACHE_LOCAL_INLINE
static inline int usrcache_local_serves(struct usrcache_local_table *table, size_t *offset,
					uint64_t addr, uint64_t len, unsigned int access)
{
	uint64_t wanted = (uint64_t)~access << 32 | access;

	return __builtin_expect((int64_t)len > 0, 1) &&
	       __builtin_expect((int64_t)addr >= usrcache_local_at(table, offset)->start, 1) &&
	       __builtin_expect(addr + len <= usrcache_local_at(table, offset)->end, 1) &&
	       __builtin_expect(!(wanted &
				  USRCACHE_LOCAL_PEEK(&usrcache_local_at(table, offset)->refused)), 1);
}

/*
 * Counts a get or a put, and then returns nonzero if the record is open and no event is
 * pending. The orderings, and what each pairs with:
 *
 * 1. The count is a release. A thread that finds the registration idle has read the puts
 *    with an acquire, so it deregisters after our last use.
 * 2. Only a compiler barrier parts the count from the loads. Another thread that closes a
 *    record runs membarrier() before it reads the counts: either it sees ours, or we see the
 *    record closed.
 * 3. The limit is an acquire. The thread that handles an event closes the records of the
 *    dead first, and then raises the limit with a release.
 * 4. The counter needs none. It advances before the call that changes the pages returns,
 *    and so before anything that tells this thread of that.
 */
USRCACHE_LOCAL_INLINE
static inline int usrcache_local_count(struct usrcache_local_table *table, size_t *offset,
				       uint32_t *count)
{
	const uint64_t *counter;
	uint64_t limit;

	USRCACHE_LOCAL_INC(count);
	limit = USRCACHE_LOCAL_LOAD(&table->limit);
	USRCACHE_LOCAL_BARRIER();
	counter = (const uint64_t *)((uintptr_t)table +
		  __atomic_load_n(&usrcache_local_at(table, offset)->counter, __ATOMIC_RELAXED));
	return USRCACHE_LOCAL_PEEK(counter) < limit;
}

/* Tells the compiler that a get gives no NULL, so that a put nearby need not check. */
USRCACHE_LOCAL_INLINE
static inline int usrcache_local_give(const struct usrcache_reg *found,
				      const struct usrcache_reg **reg)
{
	if (!found)
		__builtin_unreachable();
	*reg = found;
	return 0;
}

/**
 * usrcache_local_get() - usrcache_get(), with the hit inlined
 * @local: The handle, which no other thread is using.
 * @addr: The first byte that the registration must cover.
 * @len: How many bytes.
 * @access: The least rights that it must have.
 * @reg: Receives the registration. Give it back with usrcache_local_put() or usrcache_put().
 *
 * Return: As usrcache_get().
 */
USRCACHE_LOCAL_INLINE
static inline int usrcache_local_get(struct usrcache_local *local, const void *addr, size_t len,
				     unsigned int access, const struct usrcache_reg **reg)
{
	struct usrcache_local_table *table = (struct usrcache_local_table *)local;
	const struct usrcache_reg *counted = NULL, *found;
	size_t offset;
	int err;

	if (__builtin_expect(!local || !reg, 0)) {
		err = usrcache_local_get_slow(local, addr, len, access, NULL, NULL);
		if (!err)
			__builtin_unreachable();
		return err;
	}
	offset = *usrcache_local_slot(table, addr);
	if (usrcache_local_serves(table, &offset, (uintptr_t)addr, len, access)) {
		uint32_t *count = &usrcache_local_at(table, &offset)->nr_gets;

		if (__builtin_expect(usrcache_local_count(table, &offset, count), 1)) {
			USRCACHE_LOCAL_INC(&table->hits);
			return usrcache_local_give(usrcache_local_at(table, &offset)->reg, reg);
		}
		counted = usrcache_local_at(table, &offset)->reg;
	}
	/* Through @found, so that the caller's own variable can stay in a register. */
	err = usrcache_local_get_slow(local, addr, len, access, &found, counted);
	return err ? err : usrcache_local_give(found, reg);
}

/**
 * usrcache_local_put() - usrcache_put(), inlined
 * @local: A handle of the registration's cache, which no other thread is using.
 * @reg: The registration, from any get. NULL does nothing.
 */
USRCACHE_LOCAL_INLINE
static inline void usrcache_local_put(struct usrcache_local *local, const struct usrcache_reg *reg)
{
	struct usrcache_local_table *table = (struct usrcache_local_table *)local;
	uint32_t *count;
	size_t offset;

	if (__builtin_expect(!local || !reg, 0))
		return;
	offset = ((const uint32_t *)(const void *)reg)[-1];
	count = &usrcache_local_at(table, &offset)->nr_puts;
	if (__builtin_expect(!usrcache_local_count(table, &offset, count), 0))
		usrcache_local_put_slow(local, reg);
}

#undef USRCACHE_LOCAL_BARRIER
#undef USRCACHE_LOCAL_HIDE
#undef USRCACHE_LOCAL_INC
#undef USRCACHE_LOCAL_INLINE
#undef USRCACHE_LOCAL_LOAD
#undef USRCACHE_LOCAL_PEEK
#undef USRCACHE_LOCAL_X86

#ifdef __cplusplus
}
#endif

#endif
