// SPDX-License-Identifier: MIT
/* How entries leave: death, eviction and deregistration. All under the cache's lock. */
#include "cache/cache.h"
#include "cache/tree.h"

void usrc_untrack(struct usrcache *cache, struct entry *entry)
{
	if (entry->tracked)
		usrc_tree_remove(&cache->tree, entry);
	entry->tracked = false;
}

/* Takes a live entry out of the index. It stays tracked, for usrcache_check(). */
void usrc_retire(struct usrcache *cache, struct entry *entry)
{
	WRITE_ONCE(entry->life, entry->life + 1);
	WRITE_ONCE(entry->slow_put, true);
	usrc_index_remove(&cache->index, entry);
	cache->stats.entries--;
	cache->stats.bytes -= entry->reg.len;
	list_del(&entry->link);
	list_add_tail(&entry->link, &cache->retiring);
	entry->state = ENTRY_RETIRING;
}

static void kill_entry(struct usrcache *cache, struct entry *entry)
{
	usrc_untrack(cache, entry);
	if (entry->state == ENTRY_LIVE) {
		usrc_retire(cache, entry);
		cache->stats.invalidations++;
	}
}

void usrc_invalidate(struct usrcache *cache, uintptr_t start, uintptr_t end)
{
	struct entry *entry;

	tree_for_each(entry, cache->tree, start, end)
		kill_entry(cache, entry);
}

static void handle_death(struct usrcache *cache, uint64_t cookie)
{
	uint32_t id = (uint32_t)cookie;
	struct entry *entry;

	if (id < cache->first_id || id >= heritage_of(cache)->next_id)
		return;
	entry = usrc_entry_at(cache, id);
	if (entry_cookie(entry) != cookie || !entry->tracked)
		return;
	entry->watch = 0;
	kill_entry(cache, entry);
}

void usrc_collect(struct usrcache *cache)
{
	/* Loaded first: a change that comes while we read leaves the gate shut. */
	uint64_t changes = load_acquire(cache->changes);

	if (changes == cache->collected)
		return;
	while (cache->mode == USRCACHE_MONITOR_KERNEL) {
		/* Zeroed, so that no page fault can cut the module's copy short. */
		struct usrcache_death deaths[16] = {};
		int n = usrc_monitor_read(&cache->monitor, deaths, ARRAY_SIZE(deaths));

		for (int i = 0; i < n; i++)
			handle_death(cache, deaths[i].cookie);
		if (n < 0) {
			/* The program closed our descriptor, so nothing can be trusted again. */
			cache->mode = USRCACHE_MONITOR_NONE;
			usrc_invalidate(cache, 0, UINTPTR_MAX);
		}
		if (n < (int)ARRAY_SIZE(deaths))
			break;
	}
	cache->collected = changes;
}

/*
 * The clock algorithm, since a hit may not move an entry on a shared list. One
 * that was used since we last passed goes round again. So does a held one, but
 * we give up after @patience of those.
 */
bool usrc_evict_one(struct usrcache *cache, size_t patience)
{
	size_t entries = cache->stats.entries;

	for (size_t passed = 0; passed < 2 * entries; passed++) {
		struct entry *entry = entry_first(&cache->lru);
		struct refs refs = usrc_entry_refs(cache, entry);

		if (refs.gets == refs.puts && (refs.gets == entry->gets_seen || passed >= entries)) {
			usrc_retire(cache, entry);
			cache->stats.evictions++;
			return true;
		}
		entry->gets_seen = refs.gets;
		list_del(&entry->link);
		list_add_tail(&entry->link, &cache->lru);
		if (refs.gets != refs.puts && !patience--)
			break;
	}
	return false;
}

size_t usrc_evict(struct usrcache *cache, size_t count)
{
	size_t evicted = 0;

	while (evicted < count && usrc_evict_one(cache, SIZE_MAX))
		evicted++;
	return evicted;
}

/* At the front, so that a last put deregisters its own entry before any backlog. */
void usrc_set_idle(struct usrcache *cache, struct entry *entry)
{
	usrc_untrack(cache, entry);
	list_add(&entry->link, &cache->idle);
	entry->state = ENTRY_IDLE;
}

static bool fence_other_threads(const struct usrcache *cache)
{
	bool own_view = cache->views[usrc_self->number].refs;

	return cache->views_used == own_view || usrc_fence_threads();
}

/* Sorts the retiring entries into the held and the idle, with one barrier for all. */
static void sort_retiring(struct usrcache *cache)
{
	/*
	 * If a seccomp filter has since taken the barrier away, we cannot know that
	 * they are idle. They stay here, which keeps the gate shut for good.
	 */
	if (list_empty(&cache->retiring) || !fence_other_threads(cache))
		return;
	while (!list_empty(&cache->retiring)) {
		struct entry *entry = entry_first(&cache->retiring);

		list_del(&entry->link);
		entry->state = ENTRY_HELD;
		if (!usrc_entry_is_held(cache, entry))
			usrc_set_idle(cache, entry);
	}
}

static int call_dereg(const struct usrcache *cache, const struct entry *entry)
{
	const struct usrcache_attr *attr = attr_of(cache);
	int err = attr->dereg(attr->ctx, entry->reg.handle);

	cache_log(cache, err ? LOG_INFO : LOG_DEBUG, "dereg %p+%zu: %d", entry->reg.addr,
		  entry->reg.len, err);
	if (entry->watch)
		usrc_monitor_unwatch(&cache->monitor, entry->watch);
	return err;
}

void usrc_deregister(struct usrcache *cache, size_t most)
{
	unsigned int failures = 0;
	struct list batch, *link;
	size_t n = 0;

	sort_retiring(cache);
	if (list_empty(&cache->idle))
		return;

	/* Take the batch first: if that is all, the gate stays open for other threads. */
	list_init(&batch);
	for (; n < most && !list_empty(&cache->idle); n++) {
		struct entry *entry = entry_first(&cache->idle);

		list_del(&entry->link);
		list_add_tail(&entry->link, &batch);
		entry->state = ENTRY_DEREGISTERING;
	}

	cache->deregistering++;
	usrc_cache_step_out(cache);
	for (link = batch.next; link != &batch; link = link->next)
		failures += !!call_dereg(cache, container_of(link, struct entry, link));
	usrc_cache_step_in(cache);
	cache->deregistering--;

	cache->stats.deregistrations += n;
	cache->stats.dereg_failures += failures;
	while (!list_empty(&batch))
		usrc_entry_free(cache, entry_first(&batch));
}
