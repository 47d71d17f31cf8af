// SPDX-License-Identifier: MIT
/* The calls that act on a cache without getting or putting. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cache/cache.h"

int usrcache_invalidate(struct usrcache *cache, const void *addr, size_t len)
{
	static const struct usrc_thread bad_range = {
		.message = "Cannot invalidate without a cache, or a range that is null, empty or wraps: pass a real one.",
	};
	uintptr_t start = (uintptr_t)addr;

	if (!cache || !start || start + len <= start) {
		usrc_thread_set_message(&bad_range);
		return -EINVAL;
	}
	/* Not usrc_cache_lock(): in a child that has not started it, the cache is empty. */
	pthread_mutex_lock(&cache->lock);
	if (cache->started) {
		usrc_invalidate(cache, start, start + len);
		usrc_cache_unlock(cache);
	} else {
		pthread_mutex_unlock(&cache->lock);
	}
	return 0;
}

int usrcache_check(struct usrcache *cache, const struct usrcache_reg *reg)
{
	const struct entry *entry;
	bool good;

	if (!cache || !reg)
		return fail_null(cache ? "reg" : "cache");
	entry = entry_of(reg);
	usrc_cache_lock(cache);
	usrc_collect(cache);
	good = entry->id >= cache->first_id && entry->tracked;
	usrc_cache_unlock(cache);
	if (good)
		return 0;
	return usrc_fail(-ESTALE,
			 "The pages at %p were replaced, or are not watched: put this registration and get another.",
			 reg->addr);
}

int usrcache_evict(struct usrcache *cache, size_t count, size_t *evicted)
{
	if (!cache)
		return fail_null("cache");
	usrc_cache_lock(cache);
	usrc_collect(cache);
	count = usrc_evict(cache, count);
	usrc_deregister(cache, SIZE_MAX);
	usrc_cache_unlock(cache);
	if (evicted)
		*evicted = count;
	return 0;
}

int usrcache_progress(struct usrcache *cache)
{
	return usrcache_evict(cache, 0, NULL);
}

int usrcache_flush(struct usrcache *cache)
{
	if (!cache)
		return fail_null("cache");
	usrc_cache_lock(cache);
	usrc_collect(cache);
	cache->stats.evictions += cache->stats.entries;
	while (!list_empty(&cache->lru))
		usrc_retire(cache, entry_first(&cache->lru));
	usrc_deregister(cache, SIZE_MAX);
	usrc_cache_unlock(cache);
	return 0;
}

/* Work waits either in the module or in our own backlog, so the descriptor joins two. */
static int make_poll_fd(struct usrcache *cache)
{
	struct epoll_event event = { .events = EPOLLIN };
	int poll_fd = epoll_create1(EPOLL_CLOEXEC), wake_fd, err;

	if (poll_fd < 0)
		return -errno;
	wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wake_fd >= 0 && !epoll_ctl(poll_fd, EPOLL_CTL_ADD, wake_fd, &event) &&
	    (cache->mode != USRCACHE_MONITOR_KERNEL ||
	     !epoll_ctl(poll_fd, EPOLL_CTL_ADD, cache->monitor.fd, &event))) {
		cache->poll_fd = poll_fd;
		cache->wake_fd = wake_fd;
		return 0;
	}
	err = -errno;
	if (wake_fd >= 0)
		syscall(SYS_close, wake_fd);
	syscall(SYS_close, poll_fd);
	return err;
}

int usrcache_fd(struct usrcache *cache, int *fd)
{
	int err;

	if (!cache || !fd)
		return fail_null(cache ? "fd" : "cache");
	usrc_cache_lock(cache);
	err = cache->poll_fd < 0 ? make_poll_fd(cache) : 0;
	if (!err)
		*fd = cache->poll_fd;
	usrc_cache_unlock(cache);
	if (err)
		return usrc_fail(err, "Cannot make a descriptor to poll (%m): close some, or raise the limit (ulimit -n).");
	return 0;
}
