// SPDX-License-Identifier: MIT
#include "cache/dereg.h"
#include "watch/budget.h"
#include "watch/report.h"

/* Runs the callback and removes the watch. The lock is not held, but the entry is ours. */
static int call_dereg(struct usrcache *cache, struct entry *entry)
{
	const struct cache_config *config = config_of(cache);
	int err = 0;

	if (!cache->forgetting)
		err = (cold_of(entry)->kept ? config->driver.dereg_kept : config->attr.dereg)
			(config->attr.ctx, entry->reg.handle);
	usrc_log(&config->settings, err ? USRC_LOG_INFO : USRC_LOG_DEBUG, "dereg %p+%zu: %d",
		 entry->reg.addr, entry->reg.len, err);
	if (!entry->provider)
		usrc_watch_remove(&cache->client, &entry->watch);
	return err;
}

static bool is_refusal(const struct usrcache *cache, int err)
{
	return (err == -EBUSY || err == EBUSY) && attr_of(cache)->flags & USRCACHE_RETRY_DEREG;
}

static size_t deregister_some(struct usrcache *cache, struct list *list, size_t most)
{
	size_t calls = 0, failures = 0, freed = 0;
	struct list batch, gone, refused;
	struct outing outing;

	/* Take them off first: if that ends the backlog, other threads can go on hitting. */
	list_init(&batch);
	for (; calls < most && !list_empty(list); calls++) {
		entry_first(list)->state = ENTRY_DEREGISTERING;
		list_move_tail(list->next, &batch);
	}

	list_init(&gone);
	list_init(&refused);
	usrc_budget_release_begin();
	outing = usrc_cache_step_out(cache);
	while (!list_empty(&batch)) {
		int err = call_dereg(cache, entry_first(&batch));

		failures += !!err;
		list_move_tail(batch.next, is_refusal(cache, err) ? &refused : &gone);
	}
	usrc_budget_release_end(!list_empty(&gone));
	usrc_cache_step_in(cache, outing);

	cache->stats.deregistrations += calls;
	cache->stats.dereg_failures += failures;
	while (!list_empty(&gone)) {
		freed += entry_first(&gone)->reg.len;
		usrc_deregistered(&cache->ranges, entry_first(&gone), false);
	}
	while (!list_empty(&refused))
		usrc_deregistered(&cache->ranges, entry_first(&refused), true);
	return freed;
}

size_t usrc_deregister(struct usrcache *cache, size_t most)
{
	struct list *idle = &cache->ranges.idle;

	usrc_sort_retiring(&cache->ranges);
	return list_empty(idle) ? 0 : deregister_some(cache, idle, most);
}

size_t usrc_retry_refused(struct usrcache *cache, size_t most)
{
	struct list *refused = &cache->ranges.refused;

	return list_empty(refused) ? 0 : deregister_some(cache, refused, most);
}

/* Entries become idle at the front of the list, so this can stop at the first that it has seen. */
size_t usrc_unwatch_idle(struct usrcache *cache)
{
	struct list *idle = &cache->ranges.idle;
	size_t freed = 0;

	usrc_sort_retiring(&cache->ranges);
	for (struct list *link = idle->next; link != idle; link = link->next) {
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
