// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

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

static int counts_in(const json_t *root)
{
	return json_object_get(root, count_keys[DEVICE_HITS]) ? N_COUNTS : DEVICE_HITS;
}

bool is_report(const json_t *root)
{
	return json_object_get(root, FORMAT_KEY);
}

bool job_check(const struct job *job, struct job_file *file)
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
		const struct reason *reason = tally_find(&job->reasons, &(struct tally_key){ .texts = { key } });

		if (!check_count(file, key, json_object_get(entry, "count"), reason ? reason->calls : 0))
			return false;
	}
	return findings_check(&job->findings, file);
}

/* A later release may have more reasons than we do. Its file then supplies the words. */
static void describe_reason(struct reason *reason, const json_t *entry, struct allowance *allowance)
{
	const char *why = string_at(entry, "why") ?: "unknown";
	const char *remedy = string_at(entry, "remedy") ?: "unknown";

	if (!allowance_take(allowance, strlen(why) + strlen(remedy))) {
		why = "unknown";
		remedy = "unknown";
	}
	for (int i = 0; i < USRC_NR_REASONS; i++) {
		if (!strcmp(reason->row.key.texts[0], usrc_reasons[i].key)) {
			why = usrc_reasons[i].why;
			remedy = usrc_reasons[i].remedy;
		}
	}
	reason->why = copy_text(why);
	reason->remedy = copy_text(remedy);
}

static void add_reason(struct job *job, const char *key, const json_t *entry, struct allowance *allowance)
{
	struct reason *reason = tally_get(&job->reasons, &(struct tally_key){ .texts = { key } },
					  sizeof(*reason), allowance);

	if (!reason->row.processes++)
		describe_reason(reason, entry, allowance);
	add_count(&reason->calls, count_at(entry, "count"));
}

static bool was_served(const json_t *root)
{
	return count_at(root, count_keys[HITS]) || count_at(root, count_keys[MISSES]);
}

static bool is_idle(const json_t *root)
{
	return !was_served(root) && !has_findings(root);
}

/* The file supplies the note, because only its writer knew why there was nothing to report. */
const char *note_on(const json_t *root)
{
	const char *unfinished = is_unfinished(root) ? USRC_UNFINISHED : NULL;

	return is_idle(root) ? string_at(root, "note") ?: unfinished ?: USRC_NO_CALLS : unfinished;
}

void job_add(struct job *job, const struct job_file *file)
{
	const json_t *root = file->root;
	json_t *uncached = json_object_get(root, "uncached"), *entry;
	const char *key, *note = note_on(root);

	if (job->n_counts < counts_in(root))
		job->n_counts = counts_in(root);
	for (int i = 0; i < counts_in(root); i++) {
		const uint64_t count = count_at(root, count_keys[i]);

		add_count(&job->total[i], count);
		if (count > job->largest[i])
			job->largest[i] = count;
	}
	job->processes++;
	job->served_processes += was_served(root);
	job->idle_processes += is_idle(root);
	if (note)
		tally_count(&job->notes, note, &file->allowances->names);
	findings_add(&job->findings, file);
	json_object_foreach(uncached, key, entry)
		add_reason(job, key, entry, &file->allowances->names);
}

static int compare_reasons(const void *left, const void *right)
{
	const struct reason *a = left, *b = right;

	return larger_first(a->calls, b->calls) ?: tally_compare(a, b);
}

void job_finish(struct job *job)
{
	tally_sort(&job->reasons, compare_reasons);
	tally_sort(&job->findings.caches, tally_compare);
}

void job_release(struct job *job)
{
	for (size_t i = 0; i < job->reasons.n_rows; i++) {
		struct reason *reason = job->reasons.rows[i];

		free(reason->why);
		free(reason->remedy);
	}
	tally_release(&job->reasons);
	tally_release(&job->notes);
	findings_release(&job->findings);
}
