/* SPDX-License-Identifier: MIT */
#ifndef USRC_ENTRY_H
#define USRC_ENTRY_H

#include <usrcache/local.h>

#include "cache/driver.h"
#include "core/list.h"
#include "watch/watch.h"

/* An entry's generation counts its uses, above these flags. The quickest hit needs all of them clear. */
#define GENERATION_HIDDEN 1U	/* lookups may not find the entry */
#define GENERATION_UNSEEN 2U	/* this use has had no hit without the lock */
#define GENERATION_DEVICE 4U	/* every hit must ask a provider */
#define GENERATION_FLAGS (GENERATION_HIDDEN | GENERATION_UNSEEN | GENERATION_DEVICE)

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
	ENTRY_REFUSED,		/* the adapter would not deregister it */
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
	size_t turns;		/* the cache's lock: how often it has had one part checked */
	struct part parts[16383];
};

/* What a device entry's provider must still say, for the entry to be good. */
struct identity {
	uint64_t id;		/* of its only allocation, unless */
	struct span *span;	/* this is set. The entry owns it. */
};

/*
 * The memory of an entry stays an entry until the cache is destroyed, so a hit
 * may look at any that it once found, and trust it if its generation stays the same.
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
	bool over_limit : 1;	/* it is eager because there was no room for it: see room.h */
	bool never_cached : 1;	/* constant: no use of it is ever in the index */
} __aligned(ENTRY_SIZE);

_Static_assert(sizeof(struct entry) == ENTRY_SIZE && sizeof(struct entry_cold) == ENTRY_SIZE,
	       "an entry and its cold part are one section of a chunk apart");
_Static_assert(offsetofend(struct entry, record) == offsetof(struct entry, reg),
	       "programs read it there");

/* What a get is looking for. */
struct lookup {
	uintptr_t addr;
	size_t len;
	unsigned int access;
	bool exact;		/* an entry that covers more than the range will not do */
};

/* A chunk has a section of entries, one of their cold parts in the same order, and perhaps one of notes. */
static inline size_t chunk_section_bytes(unsigned int chunk)
{
	return (size_t)ENTRY_FIRST_CHUNK * ENTRY_SIZE << chunk;
}

static inline struct entry_cold *cold_of(const struct entry *entry)
{
	unsigned int chunk = doubling_chunk(entry->id, ENTRY_FIRST_CHUNK);

	return (struct entry_cold *)((char *)entry + chunk_section_bytes(chunk));
}

static inline struct entry *entry_of_cold(const struct entry_cold *cold)
{
	return (struct entry *)((char *)cold - chunk_section_bytes(cold->chunk));
}

/* ENTRY_SIZE more bytes that the core never looks at. Only a pool that has notes has them. */
static inline void *entry_note(const struct entry *entry)
{
	return (char *)entry + 2 * chunk_section_bytes(doubling_chunk(entry->id, ENTRY_FIRST_CHUNK));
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

/* Tells whether it is a device entry of several allocations. */
static inline bool entry_is_span(const struct entry *entry)
{
	return entry->provider && entry->identity.span;
}

/*
 * Tells whether a span that covers a request should serve it. A hit checks every one of a span's
 * allocations, since freeing any may end the whole registration. So a request within one of them,
 * or across only a few, is better off with an entry of its own.
 */
static inline bool span_suits(const struct span *span, uintptr_t addr, size_t len)
{
	size_t touched = 1;

	for (size_t i = 1; i < span->count && span->parts[i].addr < addr + len; i++)
		touched += span->parts[i].addr > addr;
	return touched > 1 && touched * 8 >= span->count;
}

/* Tells whether a device entry is of this one allocation. */
static inline bool entry_is_of(const struct entry *entry, unsigned int provider, uint64_t id)
{
	return entry->provider == provider && !entry->identity.span && entry->identity.id == id;
}

/* An entry must have at least the rights that are wanted, and exactly the other bits. */
static inline bool access_allows(unsigned int has, unsigned int wanted)
{
	return (has & (wanted | ~RIGHTS)) == wanted;
}

/* That of the entry's next use, which is not hidden. */
static inline uint32_t entry_next_generation(const struct entry *entry)
{
	return ((READ_ONCE(entry->generation) | GENERATION_FLAGS) + 1) | GENERATION_UNSEEN |
	       (entry->provider ? GENERATION_DEVICE : 0);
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

	while ((old & (GENERATION_HIDDEN | GENERATION_UNSEEN)) == GENERATION_UNSEEN)
		if (__atomic_compare_exchange_n(&entry->generation, &old, old & ~GENERATION_UNSEEN,
						true, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
			break;
	return !(old & GENERATION_HIDDEN);
}

/*
 * The next three may be used with no lock. Their loads pair with the stores in new_entry(): a
 * caller that sees the values of a later use then also sees that the generation has changed.
 */

static inline bool entry_has_access(const struct entry *entry, unsigned int access)
{
	return likely(load_fenced(&entry->reg.access) == access) ||
	       access_allows(load_acquire(&entry->reg.access), access);
}

/* False for an empty or wrapping range too, so that a hit need not check those. */
static inline bool entry_covers(const struct entry *entry, uintptr_t addr, size_t len)
{
	size_t last = addr - (uintptr_t)load_fenced(&entry->reg.addr);

	return likely(!__builtin_add_overflow(last, len - 1, &last)) &&
	       likely(last < load_fenced(&entry->reg.len));
}

static inline bool entry_serves(const struct entry *entry, const struct lookup *lookup)
{
	return entry_covers(entry, lookup->addr, lookup->len) && entry_has_access(entry, lookup->access) &&
	       (!lookup->exact || load_fenced(&entry->reg.len) == lookup->len);
}

static inline bool entry_is_hidden(const struct entry *entry)
{
	return READ_ONCE(entry->generation) & GENERATION_HIDDEN;
}

/* Tells whether a lookup for this access may use the entry. */
static inline bool entry_allows(const struct entry *entry, unsigned int access)
{
	return !entry_is_hidden(entry) && entry_has_access(entry, access);
}

#endif
