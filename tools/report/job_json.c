// SPDX-License-Identifier: MIT
/* Prints a job's sum as one JSON object. */
#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "output.h"
#include "report/summary.h"

void print_member(const char *key, const char *text)
{
	printf(",\"%s\":", key);
	print_json_string(text);
}

static void print_caches(const struct findings *findings)
{
	fputs(",\"caches\":[", stdout);
	for (size_t i = 0; i < findings->caches.n_rows; i++) {
		const struct tally_row *cache = findings->caches.rows[i];

		printf("%s{\"runtime\":", i ? "," : "");
		print_json_string(cache->key.texts[KEY_RUNTIME]);
		print_member("version", cache->key.texts[KEY_VERSION]);
		printf(",\"guarded\":%s", json_bool(cache->key.numbers[0]));
		print_member("why", cache->key.texts[KEY_WHY]);
		printf(",\"processes\":%" PRIu64 "}", cache->processes);
	}
	putchar(']');
}

/* If the files disagree, no one id is the job's. */
static void print_job_ids(const struct tally *ids)
{
	print_member("job", ids->n_rows == 1 ? tally_text(ids, 0) : NULL);
	fputs(",\"jobs\":[", stdout);
	for (size_t i = 0; i < ids->n_rows; i++) {
		fputs(i ? "," : "", stdout);
		print_json_string(tally_text(ids, i));
	}
	putchar(']');
}

static void print_stale_hits(const struct findings *findings)
{
	fputs(",\"stale_hits\":[", stdout);
	for (size_t i = 0; i < findings->n_stale_hits; i++) {
		const struct stale_hit *hit = &findings->stale_hits[i];

		printf("%s{\"address\":", i ? "," : "");
		print_json_string(hit->address);
		printf(",\"length\":%" PRIu64 ",\"rank\":", hit->length);
		print_json_number(hit->rank != NO_RANK, hit->rank);
		print_member("cause", hit->cause);
		print_member("runtime", hit->runtime);
		print_member("host", hit->host);
		putchar('}');
	}
	putchar(']');
}

static void print_findings(const struct findings *findings)
{
	printf("\"protected\":%s,\"stale_hits_prevented\":%" PRIu64,
	       usrc_protection_json(findings->protection), findings->stale_hits_prevented);
	print_caches(findings);
	print_job_ids(&findings->job_ids);
	print_stale_hits(findings);
	printf(",\"xpmem_segments\":%" PRIu64 ",\"xpmem_attachments\":%" PRIu64,
	       findings->xpmem[USRC_XPMEM_SEGMENTS], findings->xpmem[USRC_XPMEM_ATTACHMENTS]);
	printf(",\"unfinished_processes\":%" PRIu64, findings->unfinished_processes);
}

static void print_counts(const struct job *job, const uint64_t counts[N_COUNTS])
{
	for (int i = 0; i < job->n_counts; i++)
		printf("%s\"%s\":%" PRIu64, i ? "," : "", count_keys[i], counts[i]);
}

static void print_reason(const struct reason *reason)
{
	print_json_string(reason->row.key.texts[0]);
	printf(":{\"count\":%" PRIu64 ",\"processes\":%" PRIu64, reason->calls, reason->row.processes);
	print_member("why", reason->why);
	print_member("remedy", reason->remedy);
	putchar('}');
}

void print_job_members(const struct reading *reading)
{
	const struct job *job = &reading->sum;

	print_findings(&job->findings);
	printf(",\"processes\":%" PRIu64 ",\"served_processes\":%" PRIu64, job->processes,
	       job->served_processes);
	print_member("note", job->idle_processes == job->processes ? tally_text(&job->notes, 0) : NULL);
	fputs(",\"hit_rate\":", stdout);
	print_json_hit_rate(job->total[HITS], job->total[MISSES]);
	putchar(',');
	print_counts(job, job->total);
	fputs(",\"largest\":{", stdout);
	print_counts(job, job->largest);
	fputs("},\"uncached\":{", stdout);
	for (size_t i = 0; i < job->reasons.n_rows; i++) {
		fputs(i ? "," : "", stdout);
		print_reason(job->reasons.rows[i]);
	}
	fputs("},\"skipped\":[", stdout);
	for (size_t i = 0; i < reading->n_skipped; i++) {
		printf("%s{\"file\":", i ? "," : "");
		print_json_string(reading->skipped[i].path);
		print_member("error", reading->skipped[i].error);
		putchar('}');
	}
	putchar(']');
}

void print_job_json(const struct reading *reading)
{
	putchar('{');
	print_job_members(reading);
	puts("}");
}
