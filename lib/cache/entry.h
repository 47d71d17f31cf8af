/* SPDX-License-Identifier: MIT */
#ifndef USRC_ENTRY_H
#define USRC_ENTRY_H

#include <usrcache/local.h>

#include "core/list.h"
#include "watch/watch.h"

#define RIGHTS (USRCACHE_LOCAL_WRITE | USRCACHE_REMOTE_WRITE | USRCACHE_REMOTE_READ | \
		USRCACHE_REMOTE_ATOMIC)

/*
 * An entry's generation counts its uses, above two flags. A hit through the index, with no lock,
 * needs both clear. HIDDEN: lookups may not find the entry. UNSEEN: this use has had no such hit.
 */
#define GENERATION_HIDDEN 1U
#define GENERATION_UNSEEN 2U
#define GENERATION_FLAGS (GENERATION_HIDDEN | GENERATION_UNSEEN)

/* Of an entry, and of its cold part: one cache line on most processors. */
#define ENTRY_SIZE 64

/*
 * Entries lie in chunks, in the order of their ids. The first has this many. Chunks double in
 * size, and a page of one costs nothing until it is used.
 */
#define ENTRY_FIRST_CHUNK 256

enum entry_state {
	ENTRY_FREE,		/* on the free list */
	ENTRY_PENDING,		/* a miss is registering it */
	ENTRY_LIVE,		/* in the index, and on the LRU list */
	ENTRY_RETIRING,		/* hidden, but a hit may not have noticed yet */
	ENTRY_HELD,		/* hidden, and waiting for its last put */
	ENTRY_IDLE,		/* waiting to be deregistered */
	ENTRY_UNWATCHED,	/* the same, and it has given its watch up already */
	ENTRY_DEREGISTERING,
	ENTRY_REFUSED,		/* the device would not deregister it */
};

/* Both only rise, and wrap. An entry is held while their sums over all threads differ. */
struct refs {
	uint32_t gets, puts;
};

/* One of the allocations that a device entry covers. */
struct part {
	uintptr_t addr;
	uint64_t id;
};

/* The allocations of an entry that has several, in address order. Unused pages cost nothing. */
struct span {
	size_t count;
	struct part parts[4095];
};

/* What a device entry's provider must still say, for the entry to be good. */
struct identity {
	uint64_t id;		/* of its only allocation, unless */
	struct span *span;	/* this is set. The entry owns it. */
};

/*
 * The memory of an entry stays an entry until the cache is destroyed, so a hit
 * may look at any that it once found, and trust it if its generation stays the same.
 *
 * It also stays a host entry, or a device entry. Otherwise a host hit that was delayed after
 * finding it could return its next use, and no identity would have been checked.
 */
struct entry {
	/* Read with no lock. Written under the cache's, except by entry_mark_seen(). */
	uint32_t generation;
	uint32_t record;	/* constant: see usrcache_local_put() */
	struct usrcache_reg reg;
	uint32_t id;		/* constant */
	bool slow_put;		/* a put must take the lock, to see if it was the last */

	/* The cache's lock. */
	uint8_t state;
	bool tracked;		/* in the tree: its pages are known to be unchanged */
	uint8_t provider;	/* its number, or 0 in a host entry. Holders may read it. */
	union {
		struct usrc_watch watch;	/* a host entry's */
		struct identity identity;	/* a device entry's; holders may read it */
	};
} __aligned(ENTRY_SIZE);

/*
 * The rest of an entry. It needs the cache's lock, except in the thread that is deregistering the
 * entry. It is kept apart so that the lines that hits read lie side by side: a processor fetches
 * lines in pairs, and would fill half of its cache with these.
 */
struct entry_cold {
	struct entry_cold *left, *right;
	uintptr_t max_end;
	struct list link;
	uint64_t cookie;	/* names this use of the entry */
	struct refs locked_refs;	/* besides those that threads count */
	uint32_t gets_seen;	/* when eviction last passed by */
	uint8_t height;
	uint8_t chunk;		/* constant: the number of the one that it is in */
	bool eager : 1;		/* it ends at its last put */
	bool kept : 1;		/* the driver has prepared it for being idle */
	bool needs_barrier : 1;	/* it is retiring, and another thread's hit may not show yet */
	bool refused : 1;	/* it is counted among the cache's refused */
	bool lingering : 1;	/* it is counted in lingering_bytes */
	bool never_cached : 1;	/* constant: no use of it is ever in an index */
} __aligned(ENTRY_SIZE);

_Static_assert(sizeof(struct entry) == ENTRY_SIZE && sizeof(struct entry_cold) == ENTRY_SIZE,
	       "an entry and its cold part are half a chunk apart");
_Static_assert(offsetofend(struct entry, record) == offsetof(struct entry, reg),
	       "programs read it there");

/* A chunk's first half holds its entries, and the second their cold parts in the same order. */
static inline size_t half_chunk_bytes(unsigned int chunk)
{
	return (size_t)ENTRY_FIRST_CHUNK * ENTRY_SIZE << chunk;
}

static inline struct entry_cold *cold_of(const struct entry *entry)
{
	unsigned int chunk = doubling_chunk(entry->id, ENTRY_FIRST_CHUNK);

	return (struct entry_cold *)((char *)entry + half_chunk_bytes(chunk));
}

static inline struct entry *entry_of_cold(const struct entry_cold *cold)
{
	return (struct entry *)((char *)cold - half_chunk_bytes(cold->chunk));
}

static inline struct entry *entry_of(const struct usrcache_reg *reg)
{
	return container_of(reg, struct entry, reg);
}

static inline struct entry *entry_of_link(const struct list *link)
{
	return entry_of_cold(container_of(link, struct entry_cold, link));
}

static inline struct entry *entry_first(const struct list *list)
{
	return entry_of_link(list->next);
}

static inline uintptr_t entry_start(const struct entry *entry)
{
	return (uintptr_t)entry->reg.addr;
}

static inline uintptr_t entry_end(const struct entry *entry)
{
	return entry_start(entry) + entry->reg.len;
}

static inline struct usrc_watch_range entry_watch_range(const struct entry *entry)
{
	return (struct usrc_watch_range) {
		entry_start(entry), entry->reg.len, cold_of(entry)->cookie
	};
}

/* Tells whether a fork may have to copy the entry's pages. Only a watch can show that it need not. */
static inline bool entry_may_be_private(const struct entry *entry)
{
	return !entry->provider && !entry->watch.shared;
}

/* Tells whether a device entry is of this one allocation. */
static inline bool entry_is_of(const struct entry *entry, unsigned int provider, uint64_t id)
{
	return entry->provider == provider && !entry->identity.span && entry->identity.id == id;
}

/* An entry must have at least the rights that are wanted, and exactly the other bits. */
static inline bool access_allows(unsigned int has, unsigned int wanted)
{
	unsigned int differing = has ^ wanted;

	if (differing & wanted)
		return false;
	/* Merged into one, the two tests would take a register that a hit cannot spare. */
	hide_value(differing);
	return !(differing & ~RIGHTS);
}

/* That of the entry's next use, which is not hidden. */
static inline uint32_t entry_next_generation(const struct entry *entry)
{
	return ((READ_ONCE(entry->generation) | GENERATION_FLAGS) + 1) | GENERATION_UNSEEN;
}

/* The generation as only the cache's lock changes it: at each insertion and retirement. */
static inline uint32_t entry_phase(const struct entry *entry)
{
	return READ_ONCE(entry->generation) & ~GENERATION_UNSEEN;
}

/*
 * Lets hits with no lock use an entry, and so makes its retirement need a barrier. Returns false
 * if it is hidden. It needs no lock: usrc_retire() changes the same word atomically, so either
 * it sees the mark, or we see the entry hidden. The acquires pair with the release that made the
 * entry live, so that a put that follows sees this use's slow_put.
 */
static inline bool entry_mark_seen(struct entry *entry)
{
	uint32_t old = load_acquire(&entry->generation);

	while ((old & GENERATION_FLAGS) == GENERATION_UNSEEN)
		if (__atomic_compare_exchange_n(&entry->generation, &old, old & ~GENERATION_UNSEEN,
						true, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
			break;
	return !(old & GENERATION_HIDDEN);
}

/* Tells whether a lookup for this access may use the entry. With no lock it is only a hint. */
static inline bool entry_allows(const struct entry *entry, unsigned int access)
{
	return !(READ_ONCE(entry->generation) & GENERATION_HIDDEN) &&
	       access_allows(READ_ONCE(entry->reg.access), access);
}

/* False for an empty or wrapping range too, so that a hit need not check those. */
static inline bool entry_covers(const struct entry *entry, uintptr_t addr, size_t len)
{
	/* Pairs with usrc_miss_begin(): if these are a later use's, we see the generation change. */
	size_t last = addr - (uintptr_t)load_fenced(&entry->reg.addr);

	return likely(!__builtin_add_overflow(last, len - 1, &last)) &&
	       likely(last < load_fenced(&entry->reg.len));
}

#endif
