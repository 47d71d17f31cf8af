// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/array.h"
#include "job.h"
#include "report/summary.h"

/* A file has this key. Its value changes only if a count changes its meaning. */
#define FORMAT_KEY	"usrcache_report"
#define FORMAT		1

const char *const count_keys[N_COUNTS] = {
	[HITS] = "hits",
	[MISSES] = "misses",
	[REGISTRATIONS] = "registrations",
	[REGISTRATIONS_SAVED] = "registrations_saved",
	[INVALIDATIONS] = "invalidations",
	[EVICTIONS] = "evictions",
	[REGISTERING_NS] = "registering_ns",
	[PEAK_PINNED_BYTES] = "peak_pinned_bytes",
	[DEVICE_HITS] = "device_hits",
	[DEVICE_MISSES] = "device_misses",
	[DEVICE_REGISTRATIONS] = "device_registrations",
	[DEVICE_INVALIDATIONS] = "device_invalidations",
	[DEVICE_EVICTIONS] = "device_evictions",
};

static struct reason *find_reason(const struct job *job, const char *key)
{
	for (size_t i = 0; i < job->n_reasons; i++)
		if (!strcmp(job->reasons[i].key, key))
			return &job->reasons[i];
	return NULL;
}

static int counts_in(const json_t *root)
{
	return json_object_get(root, count_keys[DEVICE_HITS]) ? N_COUNTS : DEVICE_HITS;
}

static bool check_report(const struct job *job, struct job_file *file)
{
	const json_t *root = file->root, *format = json_object_get(root, FORMAT_KEY);
	json_t *uncached = json_object_get(root, "uncached"), *entry;
	const char *key;

	if (!format)
		return reject(file, "it has no key '" FORMAT_KEY "', so it is not a process's report");
	if (json_integer_value(format) != FORMAT)
		return reject(file, "its '" FORMAT_KEY "' is not %d: read it with the release that wrote it",
			      FORMAT);
	for (int i = 0; i < counts_in(root); i++)
		if (!check_count(file, count_keys[i], json_object_get(root, count_keys[i]), job->total[i]))
			return false;

	if (!check_type(file, "uncached", uncached, AN_OBJECT))
		return false;
	json_object_foreach(uncached, key, entry) {
		const struct reason *reason = find_reason(job, key);

		if (!check_count(file, key, json_object_get(entry, "count"), reason ? reason->calls : 0))
			return false;
	}
	return findings_check(&job->findings, file);
}

/* A later release may have more reasons than we do. Its file then supplies the words. */
static struct reason *new_reason(struct job *job, const char *key, const json_t *entry)
{
	const char *why = string_at(entry, "why") ?: "unknown";
	const char *remedy = string_at(entry, "remedy") ?: "unknown";
	struct reason reason = { .key = copy_text(key) };

	for (int i = 0; i < USRC_NR_REASONS; i++) {
		if (!strcmp(key, usrc_reasons[i].key)) {
			why = usrc_reasons[i].why;
			remedy = usrc_reasons[i].remedy;
		}
	}
	reason.why = copy_text(why);
	reason.remedy = copy_text(remedy);
	APPEND(job->reasons, job->n_reasons, reason);
	return &job->reasons[job->n_reasons - 1];
}

/* The file supplies the note, because only the process knew whether it ran under --cache. */
static void add_outcome(struct job *job, const json_t *root, bool served)
{
	const bool idle = !served && !has_findings(root);

	job->served_processes += served;
	job->idle_processes += idle;
	if (is_unfinished(root))
		tally_add(&job->notes, USRC_UNFINISHED);
	else if (idle)
		tally_add(&job->notes, string_at(root, "note") ?: USRC_NO_CALLS);
}

static void add_report(struct job *job, const json_t *root)
{
	json_t *uncached = json_object_get(root, "uncached"), *entry;
	uint64_t counts[N_COUNTS] = {};
	const char *key;

	if (job->n_counts < counts_in(root))
		job->n_counts = counts_in(root);
	for (int i = 0; i < counts_in(root); i++) {
		counts[i] = count_at(root, count_keys[i]);
		job->total[i] += counts[i];
		if (counts[i] > job->largest[i])
			job->largest[i] = counts[i];
	}
	job->processes++;
	add_outcome(job, root, counts[HITS] || counts[MISSES]);
	findings_add(&job->findings, root);

	json_object_foreach(uncached, key, entry) {
		struct reason *reason = find_reason(job, key) ?: new_reason(job, key, entry);

		reason->calls += count_at(entry, "count");
		reason->processes++;
	}
}

static int has_report_name(const struct dirent *entry)
{
	return !fnmatch("*.json", entry->d_name, FNM_PERIOD);
}

static int compare_reasons(const void *left, const void *right)
{
	const struct reason *a = left, *b = right;

	return (a->calls < b->calls) - (a->calls > b->calls) ?: strcmp(a->key, b->key);
}

/* All of a file is checked first, so that a bad one adds nothing. */
static void read_file(struct job *job, int folder, const char *name)
{
	struct job_file file;

	if (job_file_load(&file, folder, name) && check_report(job, &file))
		add_report(job, file.root);
	else
		APPEND(job->skipped, job->n_skipped,
		       ((struct skipped_file){ copy_text(name), copy_text(file.error) }));
	json_decref(file.root);
}

static int read_files(struct job *job, int folder)
{
	struct dirent **entries;
	const int n = scandirat(folder, ".", &entries, has_report_name, alphasort);

	if (n < 0)
		return -errno;
	for (int i = 0; i < n; i++) {
		read_file(job, folder, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return 0;
}

int job_read(struct job *job, const char *folder)
{
	int fd, err;

	memset(job, 0, sizeof(*job));
	fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = read_files(job, fd);
	close(fd);
	if (job->n_reasons)
		qsort(job->reasons, job->n_reasons, sizeof(*job->reasons), compare_reasons);
	return err;
}

void job_release(struct job *job)
{
	for (size_t i = 0; i < job->n_reasons; i++) {
		free(job->reasons[i].key);
		free(job->reasons[i].why);
		free(job->reasons[i].remedy);
	}
	for (size_t i = 0; i < job->n_skipped; i++) {
		free(job->skipped[i].name);
		free(job->skipped[i].error);
	}
	free(job->reasons);
	free(job->skipped);
	tally_release(&job->notes);
	findings_release(&job->findings);
}
