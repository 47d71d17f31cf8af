// SPDX-License-Identifier: MIT
/* Prints a job's sum for people: the verdict, and then only the parts that have something in them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "output.h"

#define LABEL_WIDTH	20
#define VALUE_WIDTH	14

static const char *const labels[N_COUNTS] = {
	[HITS] = "hits",
	[MISSES] = "misses",
	[REGISTRATIONS] = "registrations",
	[REGISTRATIONS_SAVED] = "registrations saved",
	[INVALIDATIONS] = "invalidations",
	[EVICTIONS] = "evictions",
	[REGISTERING_NS] = "time registering",
	[PEAK_PINNED_BYTES] = "peak pinned bytes",
	[DEVICE_HITS] = "device hits",
	[DEVICE_MISSES] = "device misses",
	[DEVICE_REGISTRATIONS] = "device registrations",
	[DEVICE_INVALIDATIONS] = "device invalidations",
	[DEVICE_EVICTIONS] = "device evictions",
};

void print_label(const char *label)
{
	printf("%-*s  ", LABEL_WIDTH, label);
}

static void print_cache(const struct tally_row *cache)
{
	const char *const *texts = cache->key.texts;

	print_label(cache->key.numbers[0] ? "guarded" : "NOT guarded");
	print_visible(texts[KEY_RUNTIME]);
	if (texts[KEY_VERSION]) {
		putchar(' ');
		print_visible(texts[KEY_VERSION]);
	}
	printf(", in %" PRIu64 " process%s", cache->processes, plural(cache->processes, "es"));
	if (texts[KEY_WHY]) {
		fputs(": ", stdout);
		print_visible(texts[KEY_WHY]);
	}
	putchar('\n');
}

static void print_job_ids(const struct tally *ids)
{
	print_label(ids->n_rows == 1 ? "job" : "jobs, mixed");
	for (size_t i = 0; i < ids->n_rows; i++) {
		fputs(i ? ", " : "", stdout);
		print_visible(tally_text(ids, i));
	}
	putchar('\n');
}

void print_verdict(const struct findings *findings)
{
	static const char *const verdicts[] = {
		[USRC_NO_CACHE_FOUND] = "no runtime's cache was found",
		[USRC_PROTECTED] = "yes",
		[USRC_UNPROTECTED] = "NO",
	};

	print_label("protected");
	puts(findings->processes ? verdicts[findings->protection] :
	     "unknown: the release that wrote these reports had no guard");
	if (findings->protection) {
		print_label("stale hits prevented");
		printf("%" PRIu64 "\n", findings->stale_hits_prevented);
	}
}

static void print_findings(const struct job *job)
{
	const struct findings *findings = &job->findings;
	const uint64_t segments = findings->xpmem[USRC_XPMEM_SEGMENTS];
	const uint64_t attachments = findings->xpmem[USRC_XPMEM_ATTACHMENTS];

	print_verdict(findings);
	for (size_t i = 0; i < findings->caches.n_rows; i++)
		print_cache(findings->caches.rows[i]);
	if (segments || attachments) {
		print_label("libxpmem");
		printf("%" PRIu64 " segment%s, %" PRIu64 " attachment%s\n", segments,
		       plural(segments, "s"), attachments, plural(attachments, "s"));
	}
	if (findings->job_ids.n_rows)
		print_job_ids(&findings->job_ids);
	print_label("processes");
	printf("%" PRIu64 "\n", job->processes);
}

/* Pads the text to @width. One that is longer pushes the rest of its row along. */
static void print_column(const char *text, int width)
{
	print_visible(text);
	printf("%*s ", width - (int)min_size(strlen(text), width), "");
}

static void print_stale_hits(const struct findings *findings)
{
	puts("\nThe first stale hits:\n RANK ADDRESS             LENGTH PAGES WERE RUNTIME   HOST");
	for (size_t i = 0; i < findings->n_stale_hits; i++) {
		const struct stale_hit *hit = &findings->stale_hits[i];

		if (hit->rank == NO_RANK)
			printf("%5s ", "-");
		else
			printf("%5" PRIu64 " ", hit->rank);
		print_column(hit->address, strlen("0x7f0123456000"));
		printf("%11" PRIu64 " ", hit->length);
		print_column(hit->cause, strlen("PAGES WERE"));
		print_column(hit->runtime, strlen("libfabric"));
		print_visible(hit->host);
		putchar('\n');
	}
}

static void print_value(enum count count, uint64_t value)
{
	putchar(' ');
	if (count == REGISTERING_NS)
		printf("%*.3f ms", VALUE_WIDTH - (int)strlen(" ms"), value / 1e6);
	else if (count == PEAK_PINNED_BYTES)
		print_size(VALUE_WIDTH, value);
	else
		printf("%*" PRIu64, VALUE_WIDTH, value);
}

static void print_counts(const struct job *job)
{
	printf("\n%-*s %*s %*s\n", LABEL_WIDTH, "--cache", VALUE_WIDTH, "JOB", VALUE_WIDTH,
	       "MOST IN ONE");
	printf("%-*s ", LABEL_WIDTH, "hit rate");
	print_hit_rate(VALUE_WIDTH, job->total[HITS], job->total[MISSES]);
	putchar('\n');
	for (int i = 0; i < job->n_counts; i++) {
		printf("%-*s", LABEL_WIDTH, labels[i]);
		print_value(i, job->total[i]);
		print_value(i, job->largest[i]);
		putchar('\n');
	}
}

static void print_reason(const struct reason *reason)
{
	fputs("\nUncached, ", stdout);
	print_visible(reason->row.key.texts[0]);
	printf(": %" PRIu64 " call%s in %" PRIu64 " process%s\n  why:    ", reason->calls,
	       plural(reason->calls, "s"), reason->row.processes, plural(reason->row.processes, "es"));
	print_visible(reason->why);
	fputs("\n  remedy: ", stdout);
	print_visible(reason->remedy);
	putchar('\n');
}

static void print_note(const struct job *job, const struct tally_row *note)
{
	printf("\n%" PRIu64 " of %" PRIu64 " process%s ", note->processes, job->processes,
	       plural(job->processes, "es"));
	print_visible(note->key.texts[0]);
	puts(".");
}

void print_job_table(const struct reading *reading)
{
	const struct job *job = &reading->sum;

	print_findings(job);
	if (job->findings.n_stale_hits)
		print_stale_hits(&job->findings);
	if (job->served_processes)
		print_counts(job);
	for (size_t i = 0; i < job->reasons.n_rows; i++)
		print_reason(job->reasons.rows[i]);
	for (size_t i = 0; i < job->notes.n_rows; i++)
		print_note(job, job->notes.rows[i]);
}
