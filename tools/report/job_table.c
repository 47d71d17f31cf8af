// SPDX-License-Identifier: MIT
/* Prints a job's sum for people: the verdict, and then only the parts that have something in them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "job_output.h"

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

static const char *plural(uint64_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

static void print_label(const char *label)
{
	printf("%-*s  ", LABEL_WIDTH, label);
}

static void print_cache(const struct found_cache *cache)
{
	print_label(cache->guarded ? "guarded" : "NOT guarded");
	print_visible(cache->runtime);
	if (cache->version) {
		putchar(' ');
		print_visible(cache->version);
	}
	printf(", in %" PRIu64 " process%s", cache->processes, plural(cache->processes, "es"));
	if (cache->why) {
		fputs(": ", stdout);
		print_visible(cache->why);
	}
	putchar('\n');
}

static void print_job_ids(const struct tally *ids)
{
	print_label(ids->n_entries == 1 ? "job" : "jobs, mixed");
	for (size_t i = 0; i < ids->n_entries; i++) {
		fputs(i ? ", " : "", stdout);
		print_visible(ids->entries[i].text);
	}
	putchar('\n');
}

static void print_verdict(const struct job *job)
{
	static const char *const verdicts[] = {
		[USRC_NO_CACHE_FOUND] = "no runtime's cache was found",
		[USRC_PROTECTED] = "yes",
		[USRC_UNPROTECTED] = "NO",
	};
	const struct findings *findings = &job->findings;
	const uint64_t segments = findings->xpmem[USRC_XPMEM_SEGMENTS];
	const uint64_t attachments = findings->xpmem[USRC_XPMEM_ATTACHMENTS];

	print_label("protected");
	puts(findings->processes ? verdicts[findings->protection] :
	     "unknown: the release that wrote these reports had no guard");
	if (findings->protection) {
		print_label("stale hits prevented");
		printf("%" PRIu64 "\n", findings->stale_hits_prevented);
	}
	for (size_t i = 0; i < findings->n_caches; i++)
		print_cache(&findings->caches[i]);
	if (segments || attachments) {
		print_label("libxpmem");
		printf("%" PRIu64 " segment%s, %" PRIu64 " attachment%s\n", segments,
		       plural(segments, "s"), attachments, plural(attachments, "s"));
	}
	if (findings->job_ids.n_entries)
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
	print_visible(reason->key);
	printf(": %" PRIu64 " call%s in %" PRIu64 " process%s\n  why:    ", reason->calls,
	       plural(reason->calls, "s"), reason->processes, plural(reason->processes, "es"));
	print_visible(reason->why);
	fputs("\n  remedy: ", stdout);
	print_visible(reason->remedy);
	putchar('\n');
}

static void print_note(const struct job *job, const struct tally_entry *note)
{
	printf("\n%" PRIu64 " of %" PRIu64 " process%s ", note->processes, job->processes,
	       plural(job->processes, "es"));
	print_visible(note->text);
	puts(".");
}

void print_job_table(const struct job *job)
{
	print_verdict(job);
	if (job->findings.n_stale_hits)
		print_stale_hits(&job->findings);
	if (job->served_processes)
		print_counts(job);
	for (size_t i = 0; i < job->n_reasons; i++)
		print_reason(&job->reasons[i]);
	for (size_t i = 0; i < job->notes.n_entries; i++)
		print_note(job, &job->notes.entries[i]);
}
