// SPDX-License-Identifier: MIT
#include "cache/ranges.h"
#include "watch/before_fork.h"

void usrc_ranges_init(struct ranges *ranges, struct entry_chunks *memory,
		      const struct usrc_settings *settings, bool has_membarrier)
{
	/* A handle counts with no lock, which needs the barrier. Without that, entries get no records. */
	usrc_entry_pool_init(&ranges->pool, memory, has_membarrier);
	ranges->holders.pool = &ranges->pool;
	ranges->holders.has_membarrier = has_membarrier;
	ranges->host.max_bytes = settings->max_bytes;
	ranges->device.max_bytes = settings->max_device_bytes;
	ranges->counts_lingering = settings->memlock_binds;
	list_init(&ranges->host.lru);
	list_init(&ranges->device.lru);
	list_init(&ranges->retiring);
	list_init(&ranges->idle);
	list_init(&ranges->refused);
}

void usrc_ranges_destroy(struct ranges *ranges)
{
	usrc_index_free(&ranges->index);
	usrc_index_free(&ranges->spans);
	usrc_holders_destroy(&ranges->holders);
	usrc_entry_pool_destroy(&ranges->pool);
}

void usrc_track(struct ranges *ranges, struct entry *entry)
{
	struct kind *kind = kind_of(ranges, entry);

	usrc_tree_insert(&kind->tree, entry);
	kind->insertions++;
	entry->tracked = true;
}

void usrc_untrack(struct ranges *ranges, struct entry *entry)
{
	if (entry->tracked)
		usrc_tree_remove(&kind_of(ranges, entry)->tree, entry);
	entry->tracked = false;
}

static struct index *index_of(struct ranges *ranges, const struct entry *entry)
{
	return entry_is_span(entry) ? &ranges->spans : &ranges->index;
}

bool usrc_publish(struct ranges *ranges, struct entry *entry)
{
	struct kind *kind = kind_of(ranges, entry);
	struct entry_cold *cold = cold_of(entry);

	if (!usrc_index_insert(index_of(ranges, entry), entry))
		return false;
	entry->state = ENTRY_LIVE;
	cold->gets_seen = usrc_entry_refs(&ranges->holders, entry).gets;
	list_add_tail(&cold->link, &kind->lru);
	kind->entries++;
	kind->bytes += entry->reg.len;
	if (cold->over_limit)
		kind->over_limit_bytes += entry->reg.len;
	WRITE_ONCE(entry->slow_put, cold->eager);
	/* Pairs with a hit's acquire of the generation, after which it sees the whole entry. */
	store_release(&entry->generation, entry_next_generation(entry));
	return true;
}

void usrc_retire(struct ranges *ranges, struct entry *entry)
{
	struct kind *kind = kind_of(ranges, entry);
	struct entry_cold *cold = cold_of(entry);
	uint32_t was;

	/* Sequentially consistent, for the sake of open_record() in local.c. */
	was = __atomic_fetch_or(&entry->generation, GENERATION_HIDDEN, __ATOMIC_SEQ_CST);
	WRITE_ONCE(entry->slow_put, true);
	cold->needs_barrier = usrc_holders_close_records(&ranges->holders, entry) ||
			      !(was & GENERATION_UNSEEN);
	usrc_index_remove(index_of(ranges, entry), entry);
	kind->entries--;
	kind->bytes -= entry->reg.len;
	if (cold->over_limit)
		kind->over_limit_bytes -= entry->reg.len;
	list_move_tail(&cold->link, &ranges->retiring);
	entry->state = ENTRY_RETIRING;
}

void usrc_evict_entry(struct ranges *ranges, struct entry *entry)
{
	usrc_retire(ranges, entry);
	kind_of(ranges, entry)->evictions++;
}

void usrc_invalidate_entry(struct ranges *ranges, struct entry *entry)
{
	usrc_untrack(ranges, entry);
	if (entry->state == ENTRY_LIVE) {
		usrc_retire(ranges, entry);
		kind_of(ranges, entry)->invalidations++;
	}
}

void usrc_invalidate(struct ranges *ranges, struct kind *kind, uintptr_t start, uintptr_t end)
{
	struct entry *entry;

	tree_for_each(entry, kind->tree, start, end)
		usrc_invalidate_entry(ranges, entry);
}

/*
 * This is the clock algorithm, since a hit may not move an entry on a shared list. An entry
 * that is held, or was used since we last passed, goes round again.
 */
static size_t evict_one(struct ranges *ranges, struct kind *kind, size_t patience)
{
	size_t entries = kind->entries;

	usrc_holders_drop_ended(&ranges->holders);
	for (size_t passed = 0; passed < 2 * entries; passed++) {
		struct entry *entry = entry_first(&kind->lru);
		struct refs refs = usrc_entry_refs(&ranges->holders, entry);
		struct entry_cold *cold = cold_of(entry);

		if (refs.gets == refs.puts && (refs.gets == cold->gets_seen || passed >= entries)) {
			usrc_evict_entry(ranges, entry);
			return entry->reg.len;
		}
		cold->gets_seen = refs.gets;
		evict_last(ranges, entry);
		if (refs.gets != refs.puts && !patience--)
			break;
	}
	return 0;
}

/* Where either kind will do, it is the one with more entries, so that neither starves the other. */
size_t usrc_evict_one(struct ranges *ranges, struct kind *kind, size_t patience)
{
	bool more_device = ranges->device.entries > ranges->host.entries;

	if (kind)
		return evict_one(ranges, kind, patience);
	return evict_one(ranges, more_device ? &ranges->device : &ranges->host, patience) ?:
	       evict_one(ranges, more_device ? &ranges->host : &ranges->device, patience);
}

size_t usrc_evict(struct ranges *ranges, struct kind *kind, size_t count, size_t bytes)
{
	size_t evicted = 0, len;

	while (evicted < count && bytes && (len = usrc_evict_one(ranges, kind, SIZE_MAX))) {
		bytes -= min_size(bytes, len);
		evicted++;
	}
	return evicted;
}

void usrc_set_idle(struct ranges *ranges, struct entry *entry)
{
	struct entry_cold *cold = cold_of(entry);

	usrc_untrack(ranges, entry);
	if (cold->lingering)
		ranges->host.lingering_bytes -= entry->reg.len;
	cold->lingering = false;
	list_move(&cold->link, &ranges->idle);
	entry->state = ENTRY_IDLE;
}

void usrc_settle(struct ranges *ranges, struct entry *entry, bool evict)
{
	if (is_inherited(&ranges->pool, entry) || entry_is_held(&ranges->holders, entry))
		return;
	if (entry->state == ENTRY_HELD)
		usrc_set_idle(ranges, entry);
	else if (entry->state == ENTRY_LIVE && (evict || cold_of(entry)->eager))
		usrc_retire(ranges, entry);
	else if (entry->state == ENTRY_LIVE && usrc_is_forking() && entry_may_be_private(entry))
		usrc_evict_entry(ranges, entry);
}

static void set_held(struct ranges *ranges, struct entry *entry)
{
	list_del(&cold_of(entry)->link);
	entry->state = ENTRY_HELD;
	if (ranges->counts_lingering && !entry->provider) {
		cold_of(entry)->lingering = true;
		ranges->host.lingering_bytes += entry->reg.len;
	}
}

void usrc_sort_retiring(struct ranges *ranges)
{
	bool fenced = false;

	while (!list_empty(&ranges->retiring)) {
		struct entry *entry = entry_first(&ranges->retiring);

		usrc_holders_drop_ended(&ranges->holders);
		/* A held entry always needs the barrier, so that its last put sees slow_put. */
		if ((fenced || !cold_of(entry)->needs_barrier) && !entry_is_held(&ranges->holders, entry))
			usrc_set_idle(ranges, entry);
		else if (fenced)
			set_held(ranges, entry);
		else if (usrc_holders_fence(&ranges->holders))
			fenced = true;
		else
			/*
			 * A seccomp filter has since forbidden the barrier, so we cannot know that
			 * the rest are idle. They stay on the list, and every get now takes the lock.
			 */
			return;
	}
}

void usrc_deregistered(struct ranges *ranges, struct entry *entry, bool refused)
{
	struct kind *kind = kind_of(ranges, entry);
	struct entry_cold *cold = cold_of(entry);

	if (cold->refused) {
		kind->nr_refused--;
		kind->refused_bytes -= entry->reg.len;
	}
	if (!refused) {
		usrc_entry_free(&ranges->pool, entry);
		return;
	}
	kind->nr_refused++;
	kind->refused_bytes += entry->reg.len;
	cold->refused = true;
	entry->state = ENTRY_REFUSED;
	list_move_tail(&cold->link, &ranges->refused);
}
