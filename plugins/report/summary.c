// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <limits.h>
#include <linux/usrcache.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "summary.h"

const struct usrc_reason_text usrc_reasons[USRC_NR_REASONS] = {
	[USRC_NO_MODULE] = {
		"no_module",
		"the module could not be used, or a USRCACHE_ variable is wrong or turns it off",
		"run 'usrcache status' in the job, and do not close the library's descriptor",
	},
	[USRC_SPECIAL_REQUEST] = {
		"special_request",
		"it had an iova of its own, no bytes, or flags such as ON_DEMAND or MW_BIND",
		"none is needed, unless the runtime can be told to register plainly",
	},
	[USRC_REMOTE_RIGHTS] = {
		"remote_rights",
		"it had remote rights, and no key may outlive ibv_dereg_mr unless --remote allows it",
		"use --remote=exact if the peers are trusted",
	},
	[USRC_UNWATCHABLE] = {
		"unwatchable",
		"it was GPU or other device memory, or a disk file mapped for writing",
		"send from ordinary memory, or for CUDA memory try --gpu=cuda",
	},
	[USRC_OVER_LIMIT] = {
		"over_limit",
		"it did not fit in the cache beside the registrations in use",
		"raise the memlock limit (ulimit -l), or USRCACHE_MAX_BYTES and USRCACHE_MAX_ENTRIES",
	},
	[USRC_MODULE_LIMIT] = {
		"module_limit",
		"the module would pin no more, or had too many watches over those pages",
		"raise the memlock limit (ulimit -l), or use --remote=pages",
	},
	[USRC_KEEPS_CHANGING] = {
		"keeps_changing",
		"its pages were replaced again and again during the call",
		"do not free or remap a buffer while it is being registered",
	},
	[USRC_FORK_UNSAFE] = {
		"fork_unsafe",
		"ibv_fork_init() is in force, on a kernel that does not copy pinned pages at fork",
		"if the program does not fork, unset RDMAV_FORK_SAFE and set UCX_IB_FORK_INIT=no",
	},
	[USRC_NO_RESOURCES] = {
		"no_resources",
		"the library was out of memory or of room for protection domains, or could not start its thread",
		"free some memory, use at most 1024 protection domains, or raise the limit on tasks",
	},
};

const char *const usrc_runtime_names[USRC_NR_RUNTIMES] = {
	[USRC_UCX] = "UCX",
	[USRC_LIBFABRIC] = "libfabric",
	[USRC_OPEN_MPI] = "Open MPI",
};

/* What does not fit is left out. */
static __printf(2, 3) void append(struct usrc_text *buffer, const char *format, ...)
{
	size_t room = sizeof(buffer->text) - buffer->len;
	va_list args;
	int len;

	va_start(args, format);
	len = vsnprintf(buffer->text + buffer->len, room, format, args);
	va_end(args);
	buffer->len += min_size(len, room - 1);
}

/* Doubles a backslash, and shows any byte but printable ASCII as \xNN. */
static void append_name(struct usrc_text *buffer, const char *name, bool in_json)
{
	const char *backslash = in_json ? "\\\\" : "\\";

	for (const unsigned char *byte = (const unsigned char *)name; *byte; byte++) {
		if (*byte == '\\')
			append(buffer, "%s%s", backslash, backslash);
		else if (*byte == '"' && in_json)
			append(buffer, "\\\"");
		else if (*byte >= ' ' && *byte <= '~')
			append(buffer, "%c", *byte);
		else
			append(buffer, "%sx%02x", backslash, *byte);
	}
}

static long rank_from_environment(void)
{
	static const char *const names[] = {
		"PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *text = getenv(names[i]);
		char *end;
		long rank;

		if (!text)
			continue;
		rank = strtol(text, &end, 10);
		if (end != text && !*end && rank >= 0 && rank <= INT_MAX)
			return rank;
	}
	return -1;
}

static const char *job_from_environment(void)
{
	static const char *const names[] = {
		"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "COBALT_JOBID"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *id = getenv(names[i]);

		if (id && *id)
			return id;
	}
	/* Grid Engine's name for it is one that other programs use too. */
	return getenv("SGE_ROOT") ? getenv("JOB_ID") : NULL;
}

void usrc_summary_init(struct usrc_summary *summary, const char *program)
{
	const char *slash = strrchr(program, '/'), *gpu = secure_getenv(USRC_GPU_VARIABLE);

	*summary = (struct usrc_summary) { .rank = rank_from_environment(), .wants_gpu = gpu && *gpu };
	snprintf(summary->program, sizeof(summary->program), "%s", slash ? slash + 1 : program);
	snprintf(summary->job, sizeof(summary->job), "%s", job_from_environment() ?: "");
	gethostname(summary->host, sizeof(summary->host) - 1);
}

static bool was_served(const struct usrc_summary *summary)
{
	return summary->hits || summary->misses;
}

static bool used_xpmem(const struct usrc_summary *summary)
{
	return summary->xpmem[USRC_XPMEM_SEGMENTS] || summary->xpmem[USRC_XPMEM_ATTACHMENTS];
}

bool usrc_summary_is_blank(const struct usrc_summary *summary)
{
	return !was_served(summary) && !summary->protection && !used_xpmem(summary);
}

/* Returns NULL if the counts speak for themselves. */
static const char *note_of(const struct usrc_summary *summary)
{
	if (summary->task)
		return USRC_NOT_LOADED;
	if (summary->unfinished)
		return USRC_UNFINISHED;
	if (!usrc_summary_is_blank(summary))
		return NULL;
	return summary->has_cache ? USRC_NO_CALLS : USRC_NOTHING_TO_GUARD;
}

static const char *cause_name(unsigned int cause)
{
	return cause == USRCACHE_CAUSE_UNMAPPED ? "unmapped" : "replaced";
}

static void begin_line(struct usrc_text *line, const struct usrc_summary *summary)
{
	line->len = 0;
	append(line, "usrcache[%d] ", getpid());
	append_name(line, summary->program, false);
	if (summary->rank >= 0)
		append(line, " rank %ld", summary->rank);
	append(line, ":");
}

static void end_line(struct usrc_text *line)
{
	line->text[line->len++] = '\n';
}

static void append_cache_name(struct usrc_text *line, const struct usrc_summary *summary, int runtime)
{
	append(line, "the cache of %s%s", usrc_runtime_names[runtime],
	       *summary->caches[runtime].version ? " " : "");
	append_name(line, summary->caches[runtime].version, false);
}

void usrc_summary_refusal(struct usrc_text *line, const struct usrc_summary *summary,
			  enum usrc_runtime runtime)
{
	begin_line(line, summary);
	append(line, " --require was given, and ");
	append_cache_name(line, summary, runtime);
	append(line, " cannot be guarded: %s", summary->caches[runtime].why_not->text);
	end_line(line);
}

void usrc_summary_complaint(struct usrc_text *line, const struct usrc_summary *summary,
			    const char *dir, int err)
{
	begin_line(line, summary);
	append(line, " cannot write its report in ");
	append_name(line, dir, false);
	append(line, " (errno %d): check that the folder exists on this node and has room, and 'ulimit -f'",
	       err);
	end_line(line);
}

/* @before and @between surround each name: this serves for the line, and for JSON. */
static void append_counts(struct usrc_text *buffer, const struct usrc_summary *summary,
			  const char *before, const char *between)
{
	const struct {
		const char *name;
		uint64_t value;
	} counts[] = {
		{ "hits", summary->hits },
		{ "misses", summary->misses },
		{ "registrations", summary->registrations },
		{ "registrations_saved", summary->registrations_saved },
		{ "invalidations", summary->invalidations },
		{ "evictions", summary->evictions },
		{ "registering_ns", summary->registering_ns },
		{ "peak_pinned_bytes", summary->peak_pinned_bytes },
		{ "gpu_providers", summary->gpu_providers },
		{ "device_hits", summary->device[USRC_DEVICE_HITS] },
		{ "device_misses", summary->device[USRC_DEVICE_MISSES] },
		{ "device_registrations", summary->device[USRC_DEVICE_REGISTRATIONS] },
		{ "device_invalidations", summary->device[USRC_DEVICE_INVALIDATIONS] },
		{ "device_evictions", summary->device[USRC_DEVICE_EVICTIONS] },
	};
	size_t shown = ARRAY_SIZE(counts) - (summary->wants_gpu ? 0 : 1 + USRC_NR_DEVICE_COUNTS);

	for (size_t i = 0; i < shown; i++)
		append(buffer, "%s%s%s%" PRIu64, before, counts[i].name, between, counts[i].value);
}

static void append_verdict(struct usrc_text *line, const struct usrc_summary *summary)
{
	const struct usrc_stale_hit *first = summary->stale_hits;

	append(line, " protected=%s stale_hits_prevented=%" PRIu64,
	       summary->protection == USRC_PROTECTED ? "yes" : "no", summary->stale_hits_prevented);
	for (int i = 0; i < USRC_NR_RUNTIMES; i++) {
		const struct usrc_found_cache *cache = &summary->caches[i];

		if (!cache->found)
			continue;
		append(line, "; ");
		append_cache_name(line, summary, i);
		append(line, " was %s%s", cache->why_not ? "not guarded: " : "guarded",
		       cache->why_not ? cache->why_not->text : "");
	}
	if (first->length)
		append(line, "; the first stale hit was on %zu bytes at %#" PRIxPTR ", after pages were %s",
		       first->length, first->address, cause_name(first->cause));
}

void usrc_summary_line(struct usrc_text *line, const struct usrc_summary *summary)
{
	begin_line(line, summary);
	if (note_of(summary))
		append(line, " %s", note_of(summary));
	if (was_served(summary))
		append_counts(line, summary, " ", "=");
	if (used_xpmem(summary))
		append(line, " xpmem_segments=%" PRIu64 " xpmem_attachments=%" PRIu64,
		       summary->xpmem[USRC_XPMEM_SEGMENTS], summary->xpmem[USRC_XPMEM_ATTACHMENTS]);
	if (summary->protection)
		append_verdict(line, summary);
	for (int i = 0; i < USRC_NR_REASONS; i++)
		if (summary->uncached[i])
			append(line, "; uncached %s=%" PRIu64 " (%s: %s)", usrc_reasons[i].key,
			       summary->uncached[i], usrc_reasons[i].why, usrc_reasons[i].remedy);
	end_line(line);
}

/* Appends a key that is not its object's first. A @value of NULL is JSON's null. */
static void append_string(struct usrc_text *json, const char *key, const char *value)
{
	append(json, ", \"%s\": %s", key, value ? "\"" : "null");
	if (value) {
		append_name(json, value, true);
		append(json, "\"");
	}
}

static void append_rank(struct usrc_text *json, const struct usrc_summary *summary)
{
	if (summary->rank >= 0)
		append(json, ", \"rank\": %ld", summary->rank);
	else
		append_string(json, "rank", NULL);
}

static void append_caches(struct usrc_text *json, const struct usrc_summary *summary)
{
	const char *separator = "";

	append(json, ", \"caches\": [");
	for (int i = 0; i < USRC_NR_RUNTIMES; i++) {
		const struct usrc_found_cache *cache = &summary->caches[i];

		if (!cache->found)
			continue;
		append(json, "%s{\"runtime\": \"%s\"", separator, usrc_runtime_names[i]);
		append_string(json, "version", *cache->version ? cache->version : NULL);
		append(json, ", \"guarded\": %s", cache->why_not ? "false" : "true");
		append_string(json, "why", cache->why_not ? cache->why_not->text : NULL);
		append(json, "}");
		separator = ", ";
	}
	append(json, "]");
}

static void append_stale_hits(struct usrc_text *json, const struct usrc_summary *summary)
{
	append(json, ", \"stale_hits_prevented\": %" PRIu64 ", \"stale_hits\": [",
	       summary->stale_hits_prevented);
	for (int i = 0; i < USRC_STALE_HITS_KEPT && summary->stale_hits[i].length; i++) {
		const struct usrc_stale_hit *hit = &summary->stale_hits[i];

		append(json, "%s{\"address\": \"%#" PRIxPTR "\", \"length\": %zu", i ? ", " : "",
		       hit->address, hit->length);
		append_rank(json, summary);
		append_string(json, "cause", cause_name(hit->cause));
		append_string(json, "runtime", usrc_runtime_names[hit->runtime]);
		append(json, "}");
	}
	append(json, "]");
}

static void append_uncached(struct usrc_text *json, const struct usrc_summary *summary)
{
	const char *separator = "";

	append(json, ", \"uncached\": {");
	for (int i = 0; i < USRC_NR_REASONS; i++) {
		if (!summary->uncached[i])
			continue;
		append(json, "%s\"%s\": {\"count\": %" PRIu64 ", \"why\": \"%s\", \"remedy\": \"%s\"}",
		       separator, usrc_reasons[i].key, summary->uncached[i], usrc_reasons[i].why,
		       usrc_reasons[i].remedy);
		separator = ", ";
	}
	append(json, "}");
}

void usrc_summary_json(struct usrc_text *json, const struct usrc_summary *summary,
		       const char *placeholder_of)
{
	json->len = 0;
	append(json, "{\"usrcache_report\": 1");
	if (placeholder_of)
		append_string(json, "placeholder_of", placeholder_of);
	append_string(json, "host", summary->host);
	append_string(json, "program", summary->program);
	append(json, ", \"pid\": %d", usrc_summary_pid(summary));
	append_rank(json, summary);
	append_string(json, "job", *summary->job ? summary->job : NULL);
	append(json, ", \"finished\": %s, \"protected\": %s", summary->unfinished ? "false" : "true",
	       usrc_protection_json(summary->protection));
	append_caches(json, summary);
	append_stale_hits(json, summary);
	append(json, ", \"xpmem_segments\": %" PRIu64 ", \"xpmem_attachments\": %" PRIu64,
	       summary->xpmem[USRC_XPMEM_SEGMENTS], summary->xpmem[USRC_XPMEM_ATTACHMENTS]);
	append(json, ", \"served\": %s", was_served(summary) ? "true" : "false");
	append_string(json, "note", note_of(summary));
	append_counts(json, summary, ", \"", "\": ");
	append_uncached(json, summary);
	append(json, "}\n");
}
