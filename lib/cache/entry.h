/* SPDX-License-Identifier: MIT */
#ifndef USRC_ENTRY_H
#define USRC_ENTRY_H

#include <usrcache/cache.h>

#include "core/list.h"

#define RIGHTS (USRCACHE_LOCAL_WRITE | USRCACHE_REMOTE_WRITE | USRCACHE_REMOTE_READ | \
		USRCACHE_REMOTE_ATOMIC)

/* An entry's life counts up: it is odd while no lookup may find the entry. */
#define LIFE_HIDDEN 1

#define ENTRY_ALIGN 128

enum entry_state {
	ENTRY_FREE,		/* on the free list */
	ENTRY_PENDING,		/* a miss is registering it */
	ENTRY_LIVE,		/* in the index, and on the LRU list */
	ENTRY_RETIRING,		/* hidden, but a hit may not have noticed yet */
	ENTRY_HELD,		/* hidden, and waiting for its last put */
	ENTRY_IDLE,		/* waiting to be deregistered */
	ENTRY_DEREGISTERING,
};

/* Both only rise, and wrap. An entry is held while their sums over all threads differ. */
struct refs {
	uint32_t gets, puts;
};

/*
 * The memory of an entry stays an entry until the cache is destroyed, so a hit
 * may look at any that it once found, and trust it if its life stays the same.
 */
struct entry {
	/* Read with no lock, written under the cache's. */
	struct usrcache_reg reg;
	uint32_t life;
	uint32_t id;		/* constant */
	bool slow_put;		/* a put must take the lock, to see if it was the last */

	/* The cache's lock. */
	uint8_t state;
	uint8_t height;
	bool tracked;		/* in the tree: its pages are known to be unchanged */
	struct entry *left, *right;
	uintptr_t max_end;
	struct list link;
	struct refs locked_refs;
	uint32_t gets_seen;	/* when eviction last passed by */
	uint32_t uses;		/* how often it has been allocated */
	uint64_t watch;		/* the module's id, or 0 */
} __aligned(ENTRY_ALIGN);

static inline struct entry *entry_of(const struct usrcache_reg *reg)
{
	return container_of(reg, struct entry, reg);
}

static inline struct entry *entry_first(const struct list *list)
{
	return container_of(list->next, struct entry, link);
}

static inline uintptr_t entry_start(const struct entry *entry)
{
	return (uintptr_t)entry->reg.addr;
}

static inline uintptr_t entry_end(const struct entry *entry)
{
	return entry_start(entry) + entry->reg.len;
}

/* Names one use of one entry, for as long as that lasts. */
static inline uint64_t entry_cookie(const struct entry *entry)
{
	return (uint64_t)entry->uses << 32 | entry->id;
}

/* At least these rights, and exactly these other bits. */
static inline bool access_allows(unsigned int has, unsigned int wanted)
{
	return !((has ^ wanted) & (wanted | ~RIGHTS));
}

/* With no lock, only a hint. */
static inline bool entry_allows(const struct entry *entry, unsigned int access)
{
	return !(READ_ONCE(entry->life) & LIFE_HIDDEN) &&
	       access_allows(READ_ONCE(entry->reg.access), access);
}

/* False for an empty or wrapping range too, so that a hit need not check those. */
static inline bool entry_covers(const struct entry *entry, uintptr_t addr, size_t len)
{
	/* Acquire: if these belong to a later use, the life will be seen to change. */
	size_t offset = addr - (uintptr_t)load_acquire(&entry->reg.addr);
	size_t size = load_acquire(&entry->reg.len);

	return likely(offset < size) && likely(len - 1 < size - offset);
}

#endif
