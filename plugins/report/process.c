// SPDX-License-Identifier: MIT
/* The report that "usrcache run" asks for. As all that we do at exit, it takes no lock. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "domain.h"
#include "summary.h"
#include "watch/client.h"

static struct usrc_summary summary;
static char report_dir[PATH_MAX];
static bool wants_line;
static pid_t first_pid;

/* Now, because the program may change or overwrite its environment. */
static __attribute__((__constructor__)) void read_environment(void)
{
	const char *stats = secure_getenv(USRC_STATS_VARIABLE);
	const char *dir = secure_getenv(USRC_REPORT_VARIABLE);

	wants_line = stats && *stats && strcmp(stats, "0") != 0;
	if (dir)
		snprintf(report_dir, sizeof(report_dir), "%s", dir);
	if (wants_line || *report_dir) {
		usrc_summary_init(&summary, program_invocation_name);
		first_pid = getpid();
	}
}

static void add_cache(struct usrc_client *client)
{
	struct usrcache_stats stats;

	client->ops->peek_stats(client, &stats);
	summary.invalidations += stats.invalidations;
	summary.evictions += stats.evictions;
	usrc_count_device(summary.device, &stats);
}

static void add_up(const struct usrc_counters *counters)
{
	summary.hits = usrc_counters_hits(counters);
	summary.misses = READ_ONCE(counters->misses);
	summary.registrations = READ_ONCE(counters->registrations);
	summary.invalidations = READ_ONCE(counters->invalidations);
	summary.evictions = READ_ONCE(counters->evictions);
	summary.registering_ns = READ_ONCE(counters->registering_ns);
	summary.peak_pinned_bytes = READ_ONCE(counters->peak_pinned_bytes);
	for (int i = 0; i < USRC_NR_REASONS; i++)
		summary.uncached[i] = READ_ONCE(counters->uncached[i]);
	summary.gpu_providers = READ_ONCE(counters->gpu_providers);
	for (int i = 0; i < USRC_NR_DEVICE_COUNTS; i++)
		summary.device[i] = READ_ONCE(counters->device[i]);
	usrc_clients_walk_unlocked(add_cache);
}

static __attribute__((__destructor__)) void report_at_exit(void)
{
	const struct usrc_domains *domains = load_acquire(&usrc_domains);
	const struct usrc_counters *counters = domains ? load_acquire(&domains->counters) : NULL;

	/* A forked helper that registered nothing is not worth a report. */
	if (!first_pid || (!counters && getpid() != first_pid))
		return;
	if (counters)
		add_up(counters);
	if (wants_line)
		usrc_summary_print(&summary);
	if (*report_dir)
		usrc_summary_save(&summary, report_dir);
}
