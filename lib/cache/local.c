// SPDX-License-Identifier: MIT
/* Handles: opening and closing them, and what their inlined get and put leave to the library. */
#include "cache/get.h"
#include "cache/hit.h"
#include "core/pages.h"
#include "watch/fork.h"

/* What a forked child inherits. It lies just before the front table. */
struct local_settings {
	struct usrcache *cache;		/* it may be gone, unless the table is linked */
};

static struct front *front_of(struct usrcache_local *local)
{
	return container_of(local, struct front, table);
}

static struct local_settings *settings_behind(struct front *front)
{
	return (struct local_settings *)front - 1;
}

/*
 * Adds a table to the cache's list: at open, and again in a forked child. The child may have
 * counted a put in the table already. The cache sees that count only from now on, so
 * usrcache_local_put_slow() calls this before it checks whether the put was the last.
 */
static __noinline void link_front(struct usrcache *cache, struct front *front)
{
	usrc_front_init(front);
	usrc_cache_lock(cache);
	front->table.limit = cache->changes_handled + 1;
	usrc_holders_add_front(&cache->ranges.holders, front);
	usrc_cache_unlock(cache);
}

int usrcache_local_open(struct usrcache *cache, struct usrcache_local **local)
{
	struct front *front;

	if (!cache || !local)
		return fail_null(cache ? "local" : "cache");
	front = usrc_fork_alloc(sizeof(struct local_settings), sizeof(*front));
	if (!front)
		return usrc_fail(-ENOMEM, "No memory for a handle: free some, or use usrcache_get().");
	usrc_pages_forbid_huge(front, sizeof(*front));
	settings_behind(front)->cache = cache;
	link_front(cache, front);
	*local = (struct usrcache_local *)&front->table;
	return 0;
}

void usrcache_local_close(struct usrcache_local *local)
{
	struct front *front;

	if (!local)
		return;
	front = front_of(local);
	/* It is unlinked after a forced destroy, and in a child that has not used it. */
	if (front->linked) {
		struct usrcache *cache = settings_behind(front)->cache;

		usrc_cache_lock(cache);
		usrc_holders_remove_front(&cache->ranges.holders, front);
		usrc_cache_unlock(cache);
	}
	usrc_clients_wait_for_walkers();
	usrc_fork_free(front, sizeof(struct local_settings), sizeof(*front));
}

/*
 * Opens the record of an entry that we hold, unless the entry has been retired or ends at
 * its last put. It takes no lock.
 *
 * Another thread may be retiring the entry, or giving the cache a new counter. It first
 * stores the generation or the counter's address, and then looks whether the record is
 * open. We first open the record, and then look at those two again. All of these accesses
 * are sequentially consistent, so either it closes the record or we do.
 */
static bool open_record(struct usrcache *cache, struct front *front, const struct entry *entry)
{
	struct usrcache_local_record *record = front_record(front, entry->record);
	/* Pairs with unshare_device(): with the new counter, we also see the old limit gone. */
	const uint64_t *changes = load_acquire(&cache->changes);
	uint32_t generation = load_acquire(&entry->generation);
	unsigned int access = entry->reg.access;

	/* The inlined get checks no identity, and compares addresses as signed numbers. */
	if (generation & (GENERATION_HIDDEN | GENERATION_DEVICE) || READ_ONCE(entry->slow_put) ||
	    (int64_t)(uint64_t)entry_end(entry) < 0)
		return false;
	record->start = entry_start(entry);
	record->end = entry_end(entry);
	WRITE_ONCE(record->refused, (uint64_t)(access & ~RIGHTS) << 32 | ~access);
	record->reg = &entry->reg;

	__atomic_store_n(&record->counter, (uintptr_t)changes - (uintptr_t)&front->table,
			 __ATOMIC_SEQ_CST);
	if (!(__atomic_load_n(&entry->generation, __ATOMIC_SEQ_CST) & GENERATION_HIDDEN) &&
	    __atomic_load_n(&cache->changes, __ATOMIC_SEQ_CST) == changes)
		return true;
	front_close_record(record);
	return false;
}

/* Makes the next get of @addr find an entry that we hold. */
static void remember(struct usrcache *cache, struct front *front, const struct entry *entry,
		     uintptr_t addr)
{
	bool closed;

	if (!entry->record)
		return;
	/* Retiring an entry closes its records, so an open record is current. */
	closed = !load_acquire(&front_record(front, entry->record)->counter);
	if (!closed || open_record(cache, front, entry))
		usrc_front_point(front, addr, entry->id, closed);
}

/*
 * Takes back a get that was counted in a record, and then could not use it. It takes the lock,
 * since the entry may be in a later use by now, which may end with no barrier.
 */
static __noinline void undo_get(struct usrcache *cache, struct front *front,
				const struct usrcache_reg *reg)
{
	local_inc(front_record(front, entry_of(reg)->record)->nr_puts);
	usrc_finish_put(cache, reg, NULL);
}

int usrcache_local_get_slow(struct usrcache_local *local, const void *addr, size_t len,
			    unsigned int access, const struct usrcache_reg **reg,
			    const struct usrcache_reg *counted)
{
	struct usrcache *cache;
	struct front *front;
	int err;

	if (unlikely(!local || !reg))
		return fail_null(local ? "reg" : "local");
	front = front_of(local);
	cache = settings_behind(front)->cache;
	if (unlikely(!front->linked))
		link_front(cache, front);
	if (unlikely(counted))
		undo_get(cache, front, counted);

	err = usrc_get_through(cache, front, addr, len, access, reg);
	if (likely(!err))
		remember(cache, front, entry_of(*reg), (uintptr_t)addr);
	return err;
}

void usrcache_local_put_slow(struct usrcache_local *local, const struct usrcache_reg *reg)
{
	struct entry *entry = entry_of(reg);
	struct front *front = front_of(local);
	struct usrcache *cache = settings_behind(front)->cache;

	/* A put of an entry with no record was counted in the table's "none", which nobody reads. */
	if (!entry->record) {
		usrcache_put(cache, reg);
		return;
	}
	if (unlikely(!front->linked))
		link_front(cache, front);
	/* The record may merely never have been opened. This pairs as in usrcache_put(). */
	if (READ_ONCE(entry->slow_put) || !is_quiet(cache))
		usrc_finish_put(cache, reg, NULL);
}
