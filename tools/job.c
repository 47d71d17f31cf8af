// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "array.h"
#include "job.h"
#include "report/summary.h"
#include "tool.h"

/* The library writes 4 KiB at most. This leaves room for later releases, and for indenting. */
#define MAX_FILE_KIB 64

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

/* The file that is being read. */
struct input {
	struct job *job;
	const char *name;
};

static char *copy_text(const char *text)
{
	char *copy = strdup(text);

	if (!copy) {
		complain("out of memory");
		exit(EXIT_FAILURE);
	}
	return copy;
}

/* Records why the file is left out, and returns false. */
static __printf(2, 3) bool skip(const struct input *input, const char *format, ...)
{
	struct skipped_file file = { .name = copy_text(input->name) };
	char error[512];
	va_list args;

	va_start(args, format);
	vsnprintf(error, sizeof(error), format, args);
	va_end(args);
	file.error = copy_text(error);
	APPEND(input->job->skipped, input->job->n_skipped, file);
	return false;
}

static json_t *parse(const struct input *input, FILE *stream)
{
	json_error_t error;
	struct stat file;
	json_t *root;

	if (fstat(fileno(stream), &file) || !S_ISREG(file.st_mode)) {
		skip(input, "it is not a regular file");
	} else if (!file.st_size) {
		skip(input, "it is empty: its process was killed or is still exiting, or the disk was full");
	} else if (file.st_size > MAX_FILE_KIB * 1024) {
		skip(input, "it has more than %d KiB, so it is not a process's report", MAX_FILE_KIB);
	} else {
		root = json_loadf(stream, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
		if (root)
			return root;
		if (ferror(stream))
			skip(input, "it cannot be read: %s", strerror(errno));
		else
			skip(input, "it is cut short, or is not JSON in plain UTF-8: line %d: %s",
			     error.line, error.text);
	}
	return NULL;
}

static json_t *load(const struct input *input, int folder)
{
	/* Opening a FIFO would otherwise wait for a writer. */
	const int fd = openat(folder, input->name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
	json_t *root;

	if (!stream) {
		skip(input, "it cannot be opened: %s", strerror(errno));
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	root = parse(input, stream);
	fclose(stream);
	return root;
}

static struct reason *find_reason(const struct job *job, const char *key)
{
	for (size_t i = 0; i < job->n_reasons; i++)
		if (!strcmp(job->reasons[i].key, key))
			return &job->reasons[i];
	return NULL;
}

/* Totals stay below 2^63, so that any two can be added. */
static bool check_count(const struct input *input, const char *key, const json_t *count,
			uint64_t total)
{
	if (!json_is_integer(count) || json_integer_value(count) < 0)
		return skip(input, "'%.64s' is missing, or is not a whole number from 0 up", key);
	if ((uint64_t)json_integer_value(count) > INT64_MAX - total)
		return skip(input, "'%.64s' is too large to add", key);
	return true;
}

static int counts_in(const json_t *root)
{
	return json_object_get(root, count_keys[DEVICE_HITS]) ? N_COUNTS : DEVICE_HITS;
}

static bool check_report(const struct input *input, const json_t *root)
{
	const json_t *format = json_object_get(root, FORMAT_KEY);
	json_t *uncached = json_object_get(root, "uncached"), *entry;
	const char *key;

	if (!format)
		return skip(input, "it has no key '" FORMAT_KEY "', so it is not a process's report");
	if (json_integer_value(format) != FORMAT)
		return skip(input, "its '" FORMAT_KEY "' is not %d: read it with the release that wrote it",
			    FORMAT);
	for (int i = 0; i < counts_in(root); i++)
		if (!check_count(input, count_keys[i], json_object_get(root, count_keys[i]),
				 input->job->total[i]))
			return false;

	if (!json_is_object(uncached))
		return skip(input, "'uncached' is missing, or is not an object");
	json_object_foreach(uncached, key, entry) {
		const struct reason *reason = find_reason(input->job, key);

		if (!check_count(input, key, json_object_get(entry, "count"),
				 reason ? reason->calls : 0))
			return false;
	}
	return true;
}

/* A later release may have more reasons than we do. Its file then supplies the words. */
static struct reason *new_reason(struct job *job, const char *key, const json_t *entry)
{
	const char *why = json_string_value(json_object_get(entry, "why")) ?: "unknown";
	const char *remedy = json_string_value(json_object_get(entry, "remedy")) ?: "unknown";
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

static void add_report(struct job *job, const json_t *root)
{
	json_t *uncached = json_object_get(root, "uncached"), *entry;
	uint64_t counts[N_COUNTS] = {};
	const char *key;

	if (job->n_counts < counts_in(root))
		job->n_counts = counts_in(root);
	for (int i = 0; i < counts_in(root); i++) {
		counts[i] = json_integer_value(json_object_get(root, count_keys[i]));
		job->total[i] += counts[i];
		if (counts[i] > job->largest[i])
			job->largest[i] = counts[i];
	}
	job->processes++;
	job->served_processes += counts[HITS] || counts[MISSES];

	json_object_foreach(uncached, key, entry) {
		struct reason *reason = find_reason(job, key) ?: new_reason(job, key, entry);

		reason->calls += json_integer_value(json_object_get(entry, "count"));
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

static int read_files(struct job *job, int folder)
{
	struct dirent **entries;
	const int n = scandirat(folder, ".", &entries, has_report_name, alphasort);

	if (n < 0)
		return -errno;
	for (int i = 0; i < n; i++) {
		const struct input input = { job, entries[i]->d_name };
		json_t *root = load(&input, folder);

		/* All of a file is checked first, so that a bad one adds nothing. */
		if (root && check_report(&input, root))
			add_report(job, root);
		json_decref(root);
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
}
