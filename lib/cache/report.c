// SPDX-License-Identifier: MIT
/* Statistics, and what USRCACHE_STATS and USRCACHE_LOG print. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cache/cache.h"
#include "core/pages.h"

/* The caches to sum up at exit. A forked child finds it empty and unlocked. */
static struct summaries {
	pthread_mutex_t lock;	/* before any cache's */
	struct list caches;
} *summaries;

const char *usrc_monitor_name(enum usrcache_monitor monitor)
{
	static const char *const names[] = { "auto", "kernel", "manual", "none" };

	return names[monitor];
}

/* One write, so that ranks which share a terminal do not mix their lines. */
void usrc_cache_print(const struct usrcache *cache, const char *format, ...)
{
	char line[768];
	va_list args;
	size_t len;

	len = snprintf(line, sizeof(line), "usrcache[%d] %s: ", getpid(), heritage_of(cache)->name);
	va_start(args, format);
	vsnprintf(line + len, sizeof(line) - len, format, args);
	va_end(args);
	len = strlen(line);
	line[len++] = '\n';
	syscall(SYS_write, STDERR_FILENO, line, len);
}

static struct usrcache_stats read_stats(struct usrcache *cache)
{
	struct usrcache_stats stats;

	usrc_cache_lock(cache);
	usrc_collect(cache);
	stats = cache->stats;
	for (unsigned int i = 0; i < cache->views_end; i++)
		stats.hits += READ_ONCE(cache->views[i].hits);
	stats.max_entries = attr_of(cache)->max_entries;
	stats.max_bytes = attr_of(cache)->max_bytes;
	stats.monitor = cache->mode;
	usrc_cache_unlock(cache);
	return stats;
}

int usrcache_get_stats(struct usrcache *cache, struct usrcache_stats *stats)
{
	struct usrcache_stats ours;

	if (!cache)
		return fail_null("cache");
	ours = read_stats(cache);
	return usrc_copy_out(stats, &ours, sizeof(ours),
			     offsetofend(struct usrcache_stats, monitor), "usrcache_stats");
}

static void print_summary(struct usrcache *cache)
{
	struct usrcache_stats s = read_stats(cache);

	usrc_cache_print(cache,
			 "monitor=%s hits=%" PRIu64 " misses=%" PRIu64 " registrations=%" PRIu64
			 " deregistrations=%" PRIu64 " uncached=%" PRIu64 " evictions=%" PRIu64
			 " invalidations=%" PRIu64 " merges=%" PRIu64 " reg_failures=%" PRIu64
			 " dereg_failures=%" PRIu64 " entries=%" PRIu64 " bytes=%" PRIu64,
			 usrc_monitor_name(s.monitor), s.hits, s.misses, s.registrations,
			 s.deregistrations, s.uncached, s.evictions, s.invalidations, s.merges,
			 s.reg_failures, s.dereg_failures, s.entries, s.bytes);
}

static struct summaries *lock_summaries(void)
{
	struct summaries *all = load_acquire(&summaries);

	if (!all)
		return NULL;
	pthread_mutex_lock(&all->lock);
	if (!all->caches.next)
		list_init(&all->caches);
	return all;
}

bool usrc_summary_add(struct usrcache *cache)
{
	struct summaries *all = NULL;

	if (!load_acquire(&summaries)) {
		struct summaries *fresh = usrc_pages_alloc(sizeof(*fresh), USRC_FORK_ZERO);

		if (!__atomic_compare_exchange_n(&summaries, &all, fresh, false,
						 __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
			usrc_pages_free(fresh, sizeof(*fresh));
	}
	all = lock_summaries();
	if (!all)
		return false;
	list_add_tail(&cache->summary_link, &all->caches);
	pthread_mutex_unlock(&all->lock);
	return true;
}

/* Prints the summary of a cache that is going, unless that was done at exit. */
void usrc_summary_finish(struct usrcache *cache)
{
	struct summaries *all = heritage_of(cache)->summary ? lock_summaries() : NULL;

	if (!all)
		return;
	if (!cache->forked && !list_empty(&cache->summary_link)) {
		list_del(&cache->summary_link);
		print_summary(cache);
	}
	pthread_mutex_unlock(&all->lock);
}

static __attribute__((__destructor__)) void summarise_at_exit(void)
{
	struct summaries *all = lock_summaries();

	if (!all)
		return;
	while (!list_empty(&all->caches)) {
		struct list *link = all->caches.next;

		list_del(link);
		print_summary(container_of(link, struct usrcache, summary_link));
	}
	pthread_mutex_unlock(&all->lock);
}
