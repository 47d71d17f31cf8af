// SPDX-License-Identifier: MIT
/* Giving back what retired entries have of the device and of the module. */
#include "cache/cache.h"

/* Queues an entry at the front, so that a last put deregisters its own before any backlog. */
void usrc_set_idle(struct usrcache *cache, struct entry *entry)
{
	usrc_untrack(cache, entry);
	if (cold_of(entry)->lingering)
		cache->host.lingering_bytes -= entry->reg.len;
	cold_of(entry)->lingering = false;
	list_add(&cold_of(entry)->link, &cache->idle);
	entry->state = ENTRY_IDLE;
}

/* Retires an entry or queues it, as its last put should. It does nothing to one that is held. */
void usrc_settle(struct usrcache *cache, struct entry *entry, bool evict)
{
	if (entry->id < cache->first_id || usrc_entry_is_held(cache, entry))
		return;
	evict |= usrc_is_forking() && entry_may_be_private(entry);
	if (entry->state == ENTRY_HELD)
		usrc_set_idle(cache, entry);
	else if (entry->state == ENTRY_LIVE && (evict || cold_of(entry)->eager))
		usrc_retire(cache, entry);
}

/* Sorts the retiring entries into the held and the idle, with at most one barrier for all. */
void usrc_sort_retiring(struct usrcache *cache)
{
	if (list_empty(&cache->retiring))
		return;
	usrc_refs_adopt_orphans(cache);
	/* A held entry always needs the barrier, so that its last put sees slow_put. */
	while (!list_empty(&cache->retiring)) {
		struct entry *entry = entry_first(&cache->retiring);

		if (cold_of(entry)->needs_barrier || usrc_entry_is_held(cache, entry))
			break;
		list_del(&cold_of(entry)->link);
		usrc_set_idle(cache, entry);
	}
	/*
	 * If a seccomp filter has since forbidden the barrier, we cannot know that they are
	 * idle. They stay on the list, and every get takes the lock from now on.
	 */
	if (list_empty(&cache->retiring) || !usrc_refs_fence(cache))
		return;
	while (!list_empty(&cache->retiring)) {
		struct entry *entry = entry_first(&cache->retiring);

		list_del(&cold_of(entry)->link);
		entry->state = ENTRY_HELD;
		if (!usrc_entry_is_held(cache, entry)) {
			usrc_set_idle(cache, entry);
		} else if (limits_of(cache)->memlock_binds && !entry->provider) {
			cold_of(entry)->lingering = true;
			cache->host.lingering_bytes += entry->reg.len;
		}
	}
}

/* Runs the callback and removes the watch. The lock is not held, but the entry is ours. */
static int call_dereg(struct usrcache *cache, struct entry *entry)
{
	const struct cache_settings *settings = settings_of(cache);
	int err = 0;

	if (!cache->forgetting)
		err = (cold_of(entry)->kept ? settings->driver.dereg_kept : settings->attr.dereg)
			(settings->attr.ctx, entry->reg.handle);
	usrc_log(&cache->client, err ? USRC_LOG_INFO : USRC_LOG_DEBUG, "dereg %p+%zu: %d",
		 entry->reg.addr, entry->reg.len, err);
	if (!entry->provider)
		usrc_watch_remove(&cache->client, &entry->watch);
	return err;
}

static bool is_refusal(const struct usrcache *cache, int err)
{
	return (err == -EBUSY || err == EBUSY) && attr_of(cache)->flags & USRCACHE_RETRY_DEREG;
}

static void move_first(struct list *from, struct list *to)
{
	struct list *link = from->next;

	list_del(link);
	list_add_tail(link, to);
}

/* Deregisters up to @most entries of @list, with the lock dropped. Returns the bytes freed. */
static size_t deregister_some(struct usrcache *cache, struct list *list, size_t most)
{
	size_t calls = 0, failures = 0, freed = 0;
	struct list batch, gone, refused;
	int cancel;

	/* Take them off first: if that ends the backlog, other threads can go on hitting. */
	list_init(&batch);
	for (; calls < most && !list_empty(list); calls++) {
		entry_first(list)->state = ENTRY_DEREGISTERING;
		move_first(list, &batch);
	}

	list_init(&gone);
	list_init(&refused);
	usrc_budget_release_begin();
	cancel = usrc_cache_step_out(cache);
	while (!list_empty(&batch)) {
		int err = call_dereg(cache, entry_first(&batch));

		failures += !!err;
		move_first(&batch, is_refusal(cache, err) ? &refused : &gone);
	}
	usrc_budget_release_end(!list_empty(&gone));
	usrc_cache_step_in(cache, cancel);

	cache->stats.deregistrations += calls;
	cache->stats.dereg_failures += failures;
	while (!list_empty(&gone)) {
		struct entry *entry = entry_first(&gone);
		struct kind *kind = kind_of(cache, entry);

		kind->nr_refused -= cold_of(entry)->refused;
		kind->refused_bytes -= cold_of(entry)->refused ? entry->reg.len : 0;
		freed += entry->reg.len;
		usrc_entry_free(cache, entry);
	}
	while (!list_empty(&refused)) {
		struct entry *entry = entry_first(&refused);
		struct kind *kind = kind_of(cache, entry);

		kind->nr_refused += !cold_of(entry)->refused;
		kind->refused_bytes += cold_of(entry)->refused ? 0 : entry->reg.len;
		cold_of(entry)->refused = true;
		entry->state = ENTRY_REFUSED;
		move_first(&refused, &cache->refused);
	}
	return freed;
}

/* Deregisters up to @most retired entries that nobody holds. Returns the bytes freed. */
size_t usrc_deregister(struct usrcache *cache, size_t most)
{
	usrc_sort_retiring(cache);
	return list_empty(&cache->idle) ? 0 : deregister_some(cache, &cache->idle, most);
}

/* Offers the device up to @most entries that it has refused before, each once. */
size_t usrc_retry_refused(struct usrcache *cache, size_t most)
{
	return list_empty(&cache->refused) ? 0 : deregister_some(cache, &cache->refused, most);
}

/*
 * Removes the watches of the idle entries, which runs no callback. The cache's next call
 * deregisters them. Entries join at the front, so it can stop at the first that it has seen.
 */
size_t usrc_unwatch_idle(struct usrcache *cache)
{
	size_t freed = 0;

	usrc_sort_retiring(cache);
	for (struct list *link = cache->idle.next; link != &cache->idle; link = link->next) {
		struct entry *entry = entry_of_link(link);

		if (entry->state == ENTRY_UNWATCHED)
			break;
		if (entry->provider)
			continue;
		freed += entry->watch.id ? entry->reg.len : 0;
		usrc_watch_remove(&cache->client, &entry->watch);
		entry->state = ENTRY_UNWATCHED;
	}
	if (freed)
		usrc_budget_released();
	return freed;
}
