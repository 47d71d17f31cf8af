/* SPDX-License-Identifier: MIT */
#ifndef USRC_ENTRY_H
#define USRC_ENTRY_H

#include <usrcache/cache.h>

#include "core/list.h"

#define RIGHTS (USRCACHE_LOCAL_WRITE | USRCACHE_REMOTE_WRITE | USRCACHE_REMOTE_READ | \
		USRCACHE_REMOTE_ATOMIC)

/* A key is the access bits, this flag, and above it the entry's generation. */
#define KEY_HIDDEN	(1ULL << 32)
#define KEY_GENERATION	(1ULL << 33)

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
 * may look at any that it once found, and trust it if the key stays the same.
 */
struct entry {
	/* Read with no lock, written under the cache's. */
	struct usrcache_reg reg;
	uint64_t key;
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

/* Names one life of one entry. */
static inline uint64_t entry_cookie(const struct entry *entry)
{
	return (entry->key & -KEY_GENERATION) | entry->id;
}

/* Not hidden, with at least these rights and exactly these other bits. */
static inline bool key_allows(uint64_t key, unsigned int access)
{
	return !((key ^ access) & (access | ((KEY_GENERATION - 1) & ~(uint64_t)RIGHTS)));
}

/* False for an empty or wrapping range too, so that a hit need not check those. */
static inline bool entry_covers(const struct entry *entry, uintptr_t addr, size_t len)
{
	/* Acquire: if these belong to a later life, the key will be seen to change. */
	size_t offset = addr - (uintptr_t)load_acquire(&entry->reg.addr);
	size_t size = load_acquire(&entry->reg.len);

	return offset < size && len - 1 < size - offset;
}

#endif
