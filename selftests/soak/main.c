// SPDX-License-Identifier: GPL-2.0-only
/* soak SECONDS: runs every job at once, as root, and says whether each really happened. */
#include <string.h>

#include "soak.h"
#include "tests/fake.h"

/* Well below the buffers' total, so that pages go from pinned to movable and back. */
#define CACHE_BYTES (24UL << 20)

#define MAX_THREADS 8

static const struct job *const jobs[] = {
	&transfer_job, &peer_job, &share_job, &freelist_job, &device_job, &replace_job, &fork_job,
	&compaction_job, &ksm_job, &collapse_job, &swap_job, &numa_job, &oom_job,
};

#define NR_JOBS (sizeof(jobs) / sizeof(const struct job *))

/* A job while it runs. */
struct job_run {
	const struct job *job;
	pthread_t threads[MAX_THREADS];
	uint64_t seed;
	unsigned long steps;
	long settings[ARRAY_SIZE(jobs[0]->settings)];	/* as they were */
	long counters[ARRAY_SIZE(jobs[0]->counters)];
};

struct soak soak;
static bool stopping;

static long event_count(const char *name)
{
	char key[64];

	snprintf(key, sizeof(key), "%s ", name);
	return read_field("/proc/vmstat", key);
}

/* Returns the value that it had. */
static long set_number(const char *path, long value)
{
	long old = read_number(path);
	char text[24];

	snprintf(text, sizeof(text), "%ld", value);
	must(write_text(path, text));
	return old;
}

static void *work(void *arg)
{
	struct job_run *run = arg;
	struct worker worker = { .dice = { add_to(run->seed, 1) } };
	const struct job *job = run->job;

	if (job->start)
		job->start(&worker);
	while (!READ_ONCE(stopping)) {
		job->step(&worker);
		add_to(run->steps, 1);
		if (job->pause_ms)
			usleep(job->pause_ms * 1000);
	}
	if (job->stop)
		job->stop(&worker);
	return NULL;
}

static void job_start(struct job_run *run, const struct job *job, uint64_t seed)
{
	*run = (struct job_run) { .job = job, .seed = seed };
	for (size_t i = 0; i < ARRAY_SIZE(job->counters) && job->counters[i]; i++)
		run->counters[i] = event_count(job->counters[i]);
	for (size_t i = 0; i < ARRAY_SIZE(job->settings) && job->settings[i].path; i++)
		run->settings[i] = set_number(job->settings[i].path, job->settings[i].value);

	if (job->create)
		job->create();
	must(job->threads <= MAX_THREADS);
	for (unsigned int i = 0; i < job->threads; i++)
		must(!pthread_create(&run->threads[i], NULL, work, run));
}

/* Prints the job's line of the report. False if one of its counters has not risen. */
static bool job_finish(struct job_run *run)
{
	const struct job *job = run->job;
	bool happened;

	for (unsigned int i = 0; i < job->threads; i++)
		must(!pthread_join(run->threads[i], NULL));
	for (size_t i = 0; i < ARRAY_SIZE(job->settings) && job->settings[i].path; i++)
		set_number(job->settings[i].path, run->settings[i]);

	printf("%-15s %8lu steps", job->name, run->steps);
	happened = run->steps;
	if (job->destroy)
		happened &= job->destroy();
	for (size_t i = 0; i < ARRAY_SIZE(job->counters) && job->counters[i]; i++) {
		long rise = event_count(job->counters[i]) - run->counters[i];

		printf(", %s +%ld", job->counters[i], rise);
		happened &= rise > 0;
	}
	puts(happened ? "" : ": DID NOT HAPPEN");
	return happened;
}

/* False if the cache was not really in use. */
static bool report_cache(void)
{
	struct usrcache_stats stats = stats_of(soak.cache);

	printf("%-15s %8llu hits, %llu misses, %llu invalidations, %llu evictions, %llu uncached\n",
	       "cache", (unsigned long long)stats.hits, (unsigned long long)stats.misses,
	       (unsigned long long)stats.invalidations, (unsigned long long)stats.evictions,
	       (unsigned long long)stats.uncached);
	return stats.hits && stats.invalidations;
}

static long pins_left(void)
{
	write_text("/proc/sys/vm/stat_refresh", "1");
	return event_count("nr_foll_pin_acquired") - event_count("nr_foll_pin_released");
}

static void wait_and_show_progress(long seconds)
{
	for (long left = seconds; left > 0 && !READ_ONCE(soak.wrong_bytes); left--) {
		sleep(1);
		if (left > 1 && left % 60 == 1)
			printf("%ld min to go, %lu MiB checked\n", left / 60,
			       READ_ONCE(soak.checked_bytes) >> 20);
	}
}

int main(int argc, char **argv)
{
	struct usrcache_attr attr = { .size = sizeof(attr), .max_bytes = CACHE_BYTES };
	struct job_run runs[NR_JOBS];
	struct dice dice;
	bool ok = true;

	must(argc == 2);
	if (!strcmp(argv[1], VICTIM_ARGUMENT))
		return oom_victim_main();
	setlinebuf(stdout);
	dice.state = announce_seed();
	/* A cache that is told nothing shows that the soak can fail. */
	attr.monitor = strcmp(getenv("USRCACHE_TEST_MONITOR") ?: "", "manual") != 0 ?
		       USRCACHE_MONITOR_KERNEL : USRCACHE_MONITOR_MANUAL;
	soak.pd = loopback_open_pd(NULL);
	must(soak.pd && !usrcache_verbs_create(soak.pd, &attr, &soak.cache));
	buffers_create();

	for (size_t i = 0; i < NR_JOBS; i++)
		job_start(&runs[i], jobs[i], dice_bits(&dice));
	wait_and_show_progress(strtol(argv[1], NULL, 10));
	WRITE_ONCE(stopping, true);
	for (size_t i = 0; i < NR_JOBS; i++)
		ok &= job_finish(&runs[i]);

	buffers_release();
	ok &= report_cache();
	must(!usrcache_destroy(soak.cache));
	loopback_close_pd(soak.pd);
	ok &= eventually(!pins_left());
	printf("%lu bytes checked: %lu wrong bytes, %lu needless deaths, %ld pins left\n",
	       soak.checked_bytes, soak.wrong_bytes, soak.false_invalidations, pins_left());
	return ok && !soak.wrong_bytes && !soak.false_invalidations ? EXIT_SUCCESS : EXIT_FAILURE;
}
