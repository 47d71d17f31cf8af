// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "adapter.h"
#include "buffer.h"
#include "owner.h"
#include "times.h"

enum { BARE, MISS, HIT };
enum { CMA, EXPORT, SHARE };

const struct operation operations[CONTESTS][RUNNERS] = {
	[REGISTRATIONS] = {
		[BARE] = { "verbs", "ibv_reg_mr and ibv_dereg_mr" },
		[MISS] = { "miss", "a miss and its eviction" },
		[HIT] = { "hit", "a hit and its put" },
	},
	[COPIES] = {
		[CMA] = { "cma", "process_vm_readv (CMA)" },
		[EXPORT] = { "export", "a read of an export" },
		[SHARE] = { "share", "attach, memcpy and detach" },
	},
};

const size_t timed_sizes[NR_SIZES] = { 4 << 10, 64 << 10, 1 << 20 };

/* What one runner works on. Each contest uses its own fields. */
struct work {
	char *buffer;
	size_t len;

	const struct port *port;
	struct ibv_pd *pd;
	struct usrcache *cache;

	struct owner *owner;
	struct usrcache_peer *peer;
};

static void excuse(struct runner *runner, struct time *time, const char *why)
{
	runner->run = NULL;
	snprintf(time->why_not, sizeof(time->why_not), "%s", why);
}

static void register_bare(void *arg, size_t count)
{
	const struct work *work = arg;

	while (count--)
		adapter_deregister(adapter_register(work->pd, work->buffer, work->len, RECEIVE_ACCESS));
}

static inline const struct usrcache_reg *get(const struct work *work)
{
	const struct usrcache_reg *reg;
	int err = usrcache_get(work->cache, work->buffer, work->len, RECEIVE_ACCESS, &reg);

	if (unlikely(err))
		cache_get_failed(err);
	return reg;
}

static void miss(void *arg, size_t count)
{
	const struct work *work = arg;

	while (count--)
		usrcache_put_evict(work->cache, get(work));
}

static void hit(void *arg, size_t count)
{
	const struct work *work = arg;

	while (count--)
		usrcache_put(work->cache, get(work));
}

/* Whether the cache's statistics show that the runner did what its row says. */
static bool ran_as_named(int runner, struct usrcache *cache)
{
	struct usrcache_stats stats = cache_stats(cache);

	if (runner == HIT)
		return stats.misses == 1;
	return !stats.hits && !stats.uncached && stats.deregistrations == stats.misses;
}

static void race_registrations(const void *arg, void *found)
{
	struct work work[RUNNERS];
	struct runner runners[RUNNERS] = {
		[BARE] = { register_bare, &work[BARE], 0 },
		[MISS] = { miss, &work[MISS], 0 },
		[HIT] = { hit, &work[HIT], 0 },
	};
	struct time *times = found;

	work[BARE] = *(const struct work *)arg;
	work[BARE].pd = adapter_open(work[BARE].port);
	/* All use the same pages, since an adapter's work depends on how contiguous they are. */
	work[BARE].buffer = memset(buffer_map(NULL, work[BARE].len), 1, work[BARE].len);
	for (int i = MISS; i <= HIT; i++) {
		work[i] = work[BARE];
		work[i].cache = adapter_cache(work[i].pd);
		if (!work[i].cache)
			excuse(&runners[i], &times[i], usrcache_last_error());
	}

	race(runners);
	for (int i = 0; i < RUNNERS; i++) {
		if (i == BARE || (runners[i].run && ran_as_named(i, work[i].cache)))
			times[i].ns = runners[i].ns;
		else if (runners[i].run)
			excuse(&runners[i], &times[i], "The cache did not keep the buffer, so its times would mislead.");
	}
}

static bool read_by_cma(const struct work *work)
{
	const struct iovec local = { work->buffer, work->len }, remote = { work->owner->buffer, work->len };

	return process_vm_readv(work->owner->pid, &local, 1, &remote, 1, 0) == (ssize_t)work->len;
}

static void copy_by_cma(void *arg, size_t count)
{
	while (count--)
		if (!read_by_cma(arg))
			trial_end(FAILED, "process_vm_readv() failed: %m.");
}

static void copy_from_export(void *arg, size_t count)
{
	const struct work *work = arg;

	while (count--)
		if (usrcache_peer_read(work->peer, &work->owner->export.token, 0, work->buffer, work->len))
			trial_end(FAILED, "%s", usrcache_last_error());
}

static int read_share(const struct work *work)
{
	void *view;
	int err = usrcache_peer_attach(work->peer, &work->owner->share.token,
				       (uintptr_t)work->owner->buffer, work->len, &view);

	if (err)
		return err;
	memcpy(work->buffer, view, work->len);
	return usrcache_peer_detach(work->peer, view);
}

static void copy_from_share(void *arg, size_t count)
{
	while (count--)
		if (read_share(arg))
			trial_end(FAILED, "%s", usrcache_last_error());
}

static void excuse_impossible_copies(struct work *work, struct runner *runners, struct time *times)
{
	const struct offer *offers[] = { [EXPORT] = &work->owner->export, [SHARE] = &work->owner->share };

	trial_step("trying each kind of copy");
	if (!read_by_cma(work)) {
		char why[REASON_SIZE];

		snprintf(why, sizeof(why), "process_vm_readv() is refused, as by Yama or a seccomp filter: %m.");
		excuse(&runners[CMA], &times[CMA], why);
	}
	work->peer = module_peer();
	for (int i = EXPORT; i <= SHARE; i++) {
		if (offers[i]->why_not[0])
			excuse(&runners[i], &times[i], offers[i]->why_not);
		else if (!work->peer || (i == SHARE && read_share(work) == -EDEADLK))
			excuse(&runners[i], &times[i], usrcache_last_error());
	}
}

static void race_copies(const void *arg, void *found)
{
	struct work work = *(const struct work *)arg;
	struct runner runners[RUNNERS] = {
		[CMA] = { copy_by_cma, &work, 0 },
		[EXPORT] = { copy_from_export, &work, 0 },
		[SHARE] = { copy_from_share, &work, 0 },
	};
	struct time *times = found;

	work.owner = owner_start(work.len);
	work.buffer = buffer_map(NULL, work.len);
	excuse_impossible_copies(&work, runners, times);

	race(runners);
	for (int i = 0; i < RUNNERS; i++) {
		if (!runners[i].run)
			continue;
		memset(work.buffer, 0, work.len);
		runners[i].run(&work, 1);
		if (pattern_count(work.buffer, 0, work.len, work.owner->pattern) == work.len)
			times[i].ns = runners[i].ns;
		else
			trial_remark(WRONG_BYTES, "A timed copy gave wrong bytes: %s.", operations[COPIES][i].summary);
	}
}

struct verdict time_registrations(const struct port *port, size_t len, struct time times[RUNNERS])
{
	const struct work work = { .port = port, .len = len };

	return trial_run(race_registrations, &work, times, RUNNERS * sizeof(*times));
}

struct verdict time_copies(size_t len, struct time times[RUNNERS])
{
	const struct work work = { .len = len };

	return trial_run(race_copies, &work, times, RUNNERS * sizeof(*times));
}
