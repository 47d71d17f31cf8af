// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "containers.h"
#include "file.h"
#include "opt_out.h"
#include "process.h"
#include "tallies.h"
#include "watch/client.h"
#include "watch/device.h"
#include "watch/fork.h"

/* A user may ask for a report in a job that leaves one for the site too. */
enum reader { USER, SITE, NR_READERS };

/* A forked child finds this zero. */
struct findings {
	/* Guards the rest. exit() goes without it, since a signal handler may be the caller. */
	pthread_mutex_t lock;
	struct usrc_counters *counters;		/* read atomically */
	struct usrc_found_cache caches[USRC_NR_RUNTIMES];
	struct usrc_stale_hit stale_hits[USRC_STALE_HITS_KEPT];
	struct usrc_report_file files[NR_READERS];
	bool finished;
};

__attribute__((__weak__)) bool usrc_report_has_cache;

static struct findings *findings;

/*
 * Every copy of the library has this variable, and the dynamic linker gives them all the first
 * copy's. It is weak so that the compiler does not assume its value.
 */
__attribute__((__weak__, __visibility__("default"))) void *usrcache_run_first_copy = &findings;

/* Constant once the environment has been read. */
static pthread_once_t environment_once = PTHREAD_ONCE_INIT;
static struct usrc_summary identity;
static char report_dirs[NR_READERS][PATH_MAX];
static char task[USRC_IDENTITY_SIZE - 1];
static bool wants_line, is_required;
static pid_t first_pid;

/* A site and a user may each preload a guard. Two would get in each other's way. */
static bool is_first_copy(void)
{
	return usrcache_run_first_copy == &findings;
}

bool usrc_is_guarding(void)
{
	static bool is_known, answer;

	/* A library that needs no libc can start before that has set up the environment. */
	if (!is_known && environ) {
		answer = is_first_copy() && usrc_guard_is_wanted();
		is_known = true;
	}
	return answer;
}

/* The launcher has refused any value that is not valid. Here such a value means off. */
static void read_environment(void)
{
	if (!is_first_copy())
		return;
	usrc_settings_read_switch(USRC_STATS_VARIABLE, &wants_line);
	usrc_settings_read_switch(USRC_REQUIRE_VARIABLE, &is_required);
	snprintf(report_dirs[USER], PATH_MAX, "%s", secure_getenv(USRC_REPORT_VARIABLE) ?: "");
	snprintf(task, sizeof(task), "%s", secure_getenv(USRC_TASK_VARIABLE) ?: "");
	/* Otherwise the prolog's report stands, which says that the task was not guarded. */
	if (*task && !usrc_stay_out_of_container() && usrc_is_guarding())
		snprintf(report_dirs[SITE], PATH_MAX, "%s", secure_getenv(USRC_TASK_REPORT_VARIABLE) ?: "");
	usrc_summary_init(&identity, program_invocation_name);
	identity.has_cache = usrc_report_has_cache;
	first_pid = getpid();
}

/* Another library's constructor may bring us here before our own has run. */
static bool lock_findings(void)
{
	pthread_once(&environment_once, read_environment);
	if (!usrc_fork_singleton((void **)&findings, sizeof(*findings)))
		return false;
	pthread_mutex_lock(&findings->lock);
	return true;
}

static void add_counters(struct usrc_summary *summary, const struct usrc_counters *counters)
{
	summary->protection = READ_ONCE(counters->protection);
	summary->stale_hits_prevented = READ_ONCE(counters->stale_hits_prevented);
	for (int i = 0; i < USRC_NR_XPMEM_COUNTS; i++)
		summary->xpmem[i] = READ_ONCE(counters->xpmem[i]);
	if (!summary->has_cache)
		return;

	summary->hits = usrc_counters_hits(counters);
	summary->misses = READ_ONCE(counters->misses);
	summary->registrations = READ_ONCE(counters->registrations);
	/* A runtime would have saved those itself, had its own cache been on. */
	summary->registrations_saved = summary->hits -
				       min_size(summary->hits, READ_ONCE(counters->runtime_calls));
	summary->invalidations = READ_ONCE(counters->invalidations);
	summary->evictions = READ_ONCE(counters->evictions);
	summary->registering_ns = READ_ONCE(counters->registering_ns);
	summary->peak_pinned_bytes = READ_ONCE(counters->peak_pinned_bytes);
	for (int i = 0; i < USRC_NR_REASONS; i++)
		summary->uncached[i] = READ_ONCE(counters->uncached[i]);
	summary->gpu_providers = READ_ONCE(counters->gpu_providers);
	for (int i = 0; i < USRC_NR_DEVICE_COUNTS; i++)
		summary->device[i] = READ_ONCE(counters->device[i]);
}

static void summarize(struct usrc_summary *summary)
{
	const struct usrc_counters *counters = findings ? load_acquire(&findings->counters) : NULL;

	*summary = identity;
	if (!counters)
		return;
	add_counters(summary, counters);
	memcpy(summary->caches, findings->caches, sizeof(summary->caches));
	memcpy(summary->stale_hits, findings->stale_hits, sizeof(summary->stale_hits));
}

static bool is_the_task(void)
{
	return strtol(task, NULL, 10) == getpid();
}

/* A job's script may run a million commands, and a file for each would slow it down. */
static bool wants_file(enum reader reader, bool is_blank)
{
	return *report_dirs[reader] && (reader == USER || !is_blank || is_the_task());
}

static void save(enum reader reader, const struct usrc_summary *summary, struct usrc_report_file *file)
{
	/* The user has not asked for the site's report, so its loss is not news for the job's output. */
	file->is_quiet = reader == SITE;
	file->identity = reader == SITE && is_the_task() ? task : NULL;
	usrc_summary_save(summary, report_dirs[reader], file);
}

/* Needs the lock. A runtime's destructor may have something to add after ours has run. */
static void update_files(void)
{
	struct usrc_summary summary;

	if (!*report_dirs[USER] && !*report_dirs[SITE])
		return;
	summarize(&summary);
	summary.unfinished = !READ_ONCE(findings->finished);
	for (enum reader reader = 0; reader < NR_READERS; reader++)
		if (wants_file(reader, usrc_summary_is_blank(&summary)))
			save(reader, &summary, &findings->files[reader]);
}

struct usrc_counters *usrc_counters(void)
{
	struct findings *known = load_acquire(&findings);
	struct usrc_counters *counters = known ? load_acquire(&known->counters) : NULL;

	if (likely(counters) || !lock_findings())
		return counters;
	counters = findings->counters ?: usrc_counters_create(identity.job);
	store_release(&findings->counters, counters);
	pthread_mutex_unlock(&findings->lock);
	return counters;
}

/* Needs the lock, and keeps it, so that only one thread prints. */
static __attribute__((__noreturn__)) void refuse_to_go_on(enum usrc_runtime runtime)
{
	struct usrc_summary summary;
	struct usrc_text *line = &findings->files[USER].text;

	summarize(&summary);
	usrc_summary_refusal(line, &summary, runtime);
	usrc_print_line(line);
	/* Not exit(): we are inside the runtime or the dynamic linker, whose locks are held. */
	_exit(USRC_EXIT_CANNOT_SET_UP);
}

/* The process may have no open of the device, or may have closed it. */
static void tally_unguarded(enum usrc_runtime runtime, enum usrc_obstacle_kind kind)
{
	const int saved_errno = errno;
	struct usrc_device device;

	if (!usrc_device_open(&device)) {
		usrc_device_tally(&device, usrc_tally_number(runtime, USRC_TALLY_UNGUARDED + kind));
		usrc_device_close(&device);
	}
	errno = saved_errno;
}

void usrc_report_cache(enum usrc_runtime runtime, const char *version,
		       const struct usrc_obstacle *why_not)
{
	struct usrc_counters *counters = usrc_counters();
	struct usrc_found_cache *cache;

	if (!counters || !lock_findings())
		return;
	cache = &findings->caches[runtime];
	if (!cache->found || (why_not && !cache->why_not)) {
		if (version)
			snprintf(cache->version, sizeof(cache->version), "%s", version);
		cache->why_not = why_not;
		cache->found = true;
		WRITE_ONCE(counters->protection,
			   max_size(counters->protection, why_not ? USRC_UNPROTECTED : USRC_PROTECTED));
		if (why_not)
			tally_unguarded(runtime, why_not->kind);
		if (why_not && is_required)
			WRITE_ONCE(findings->finished, true);
		update_files();
		if (why_not && is_required)
			refuse_to_go_on(runtime);
	}
	pthread_mutex_unlock(&findings->lock);
}

void usrc_report_stale_hit(const struct usrc_stale_hit *hit)
{
	struct usrc_counters *counters = usrc_counters();

	if (!counters || !lock_findings())
		return;
	if (counters->stale_hits_prevented < USRC_STALE_HITS_KEPT)
		findings->stale_hits[counters->stale_hits_prevented] = *hit;
	usrc_count(&counters->stale_hits_prevented, 1);
	update_files();
	pthread_mutex_unlock(&findings->lock);
}

/* Only the first of each kind goes to the file at once: a job may attach for each message. */
__attribute__((__visibility__("default"))) void usrcache_run_count_xpmem(enum usrc_xpmem_count what)
{
	struct usrc_counters *counters = usrc_counters();

	if (!counters || __atomic_fetch_add(&counters->xpmem[what], 1, __ATOMIC_RELAXED) ||
	    !lock_findings())
		return;
	update_files();
	pthread_mutex_unlock(&findings->lock);
}

/* Now, because the program may change or overwrite its environment. */
static __attribute__((__constructor__)) void start_report(void)
{
	pthread_once(&environment_once, read_environment);
	if ((!wants_file(USER, true) && !wants_file(SITE, true)) || !lock_findings())
		return;
	update_files();
	pthread_mutex_unlock(&findings->lock);
}

static struct usrc_summary last_summary;

static void add_cache(struct usrc_client *client)
{
	struct usrcache_stats stats;

	client->ops->peek_stats(client, &stats);
	last_summary.invalidations += stats.invalidations;
	last_summary.evictions += stats.evictions;
	usrc_count_device(last_summary.device, &stats);
}

static __attribute__((__destructor__)) void finish_report(void)
{
	bool is_blank;

	if (!wants_line && !*report_dirs[USER] && !*report_dirs[SITE])
		return;
	summarize(&last_summary);
	is_blank = usrc_summary_is_blank(&last_summary);
	/* A forked helper that did nothing with usrcache is not worth a report. */
	if (is_blank && getpid() != first_pid)
		return;
	usrc_clients_walk_unlocked(add_cache);
	if (wants_line)
		usrc_summary_print(&last_summary);
	if (!findings)
		return;
	WRITE_ONCE(findings->finished, true);
	for (enum reader reader = 0; reader < NR_READERS; reader++) {
		/* A copy, because another thread may be working in the original. */
		static struct usrc_report_file file;

		if (!wants_file(reader, is_blank))
			continue;
		file = findings->files[reader];
		save(reader, &last_summary, &file);
	}
}
