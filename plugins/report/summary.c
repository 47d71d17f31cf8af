// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "summary.h"

/* Containers, and a folder that is used again, repeat a host's pids. */
#define MAX_NAME_TRIES 10000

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
		"it had remote rights, and --remote=none was given",
		"use --remote=exact if the peers are trusted",
	},
	[USRC_UNWATCHABLE] = {
		"unwatchable",
		"it was GPU or other device memory, or a disk file mapped for writing",
		"send from ordinary memory, or leave the runtime's own cache on, or for CUDA memory try --gpu=cuda",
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
		"the library was out of memory, or of room for protection domains",
		"free some memory, or use at most 1024 protection domains",
	},
};

/* Text that is being put together. What does not fit is left out. */
struct buffer {
	char text[4096];
	size_t len;
};

static __printf(2, 3) void append(struct buffer *buffer, const char *format, ...)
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
static void append_name(struct buffer *buffer, const char *name, bool in_json)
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

void usrc_summary_init(struct usrc_summary *summary, const char *program)
{
	const char *slash = strrchr(program, '/'), *gpu = secure_getenv(USRC_GPU_VARIABLE);

	*summary = (struct usrc_summary) { .rank = rank_from_environment(), .wants_gpu = gpu && *gpu };
	snprintf(summary->program, sizeof(summary->program), "%s", slash ? slash + 1 : program);
	gethostname(summary->host, sizeof(summary->host) - 1);
}

static void begin_line(struct buffer *line, const struct usrc_summary *summary)
{
	line->len = 0;
	append(line, "usrcache[%d] ", getpid());
	append_name(line, summary->program, false);
	if (summary->rank >= 0)
		append(line, " rank %ld", summary->rank);
	append(line, ": ");
}

/* It makes one write, so that ranks which share a terminal do not mix their lines. */
static void end_line(struct buffer *line)
{
	line->text[line->len++] = '\n';
	if (write(STDERR_FILENO, line->text, line->len) < 0)
		return;
}

/* @before and @between surround each name: this serves for the line, and for JSON. */
static void append_counts(struct buffer *buffer, const struct usrc_summary *summary,
			  const char *before, const char *between)
{
	const struct {
		const char *name;
		uint64_t value;
	} counts[] = {
		{ "hits", summary->hits },
		{ "misses", summary->misses },
		{ "registrations", summary->registrations },
		{ "registrations_saved", summary->hits },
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

void usrc_summary_print(const struct usrc_summary *summary)
{
	struct buffer line;

	begin_line(&line, summary);
	if (!summary->hits && !summary->misses) {
		append(&line, "%s", USRC_NO_CALLS);
	} else {
		line.len--;
		append_counts(&line, summary, " ", "=");
	}
	for (int i = 0; i < USRC_NR_REASONS; i++)
		if (summary->uncached[i])
			append(&line, "; uncached %s=%" PRIu64 " (%s: %s)", usrc_reasons[i].key,
			       summary->uncached[i], usrc_reasons[i].why, usrc_reasons[i].remedy);
	end_line(&line);
}

static void make_json(struct buffer *json, const struct usrc_summary *summary)
{
	bool served = summary->hits || summary->misses;
	const char *separator = "";

	json->len = 0;
	append(json, "{\"usrcache_report\": 1, \"host\": \"");
	append_name(json, summary->host, true);
	append(json, "\", \"program\": \"");
	append_name(json, summary->program, true);
	append(json, "\", \"pid\": %d, \"rank\": ", getpid());
	if (summary->rank >= 0)
		append(json, "%ld", summary->rank);
	else
		append(json, "null");
	append(json, ", \"served\": %s, \"note\": %s", served ? "true" : "false",
	       served ? "null" : "\"" USRC_NO_CALLS "\"");
	append_counts(json, summary, ", \"", "\": ");

	append(json, ", \"uncached\": {");
	for (int i = 0; i < USRC_NR_REASONS; i++) {
		if (!summary->uncached[i])
			continue;
		append(json, "%s\"%s\": {\"count\": %" PRIu64 ", \"why\": \"%s\", \"remedy\": \"%s\"}",
		       separator, usrc_reasons[i].key, summary->uncached[i], usrc_reasons[i].why,
		       usrc_reasons[i].remedy);
		separator = ", ";
	}
	append(json, "}}\n");
}

/* Returns a descriptor of a file that did not exist, or -1. */
static int create_file(const struct usrc_summary *summary, const char *dir)
{
	char host[sizeof(summary->host)], path[PATH_MAX], suffix[16] = "";
	int fd = -1;

	memcpy(host, summary->host, sizeof(host));
	for (char *slash = host; (slash = strchr(slash, '/'));)
		*slash = '_';
	for (int i = 1; i <= MAX_NAME_TRIES; i++) {
		errno = ENAMETOOLONG;
		if (snprintf(path, sizeof(path), "%s/%s.%d%s.json", dir, host, getpid(), suffix) <
		    (int)sizeof(path))
			fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
		if (fd >= 0 || errno != EEXIST)
			break;
		snprintf(suffix, sizeof(suffix), ".%d", i);
	}
	return fd;
}

void usrc_summary_save(const struct usrc_summary *summary, const char *dir)
{
	int fd = create_file(summary, dir), err = errno;
	struct buffer buffer;

	if (fd >= 0) {
		ssize_t written;

		make_json(&buffer, summary);
		written = write(fd, buffer.text, buffer.len);
		err = written < 0 ? errno : (size_t)written < buffer.len ? ENOSPC : 0;
		if (close(fd) && !err)
			err = errno;
	}
	if (!err)
		return;
	begin_line(&buffer, summary);
	append(&buffer, "cannot write its report in ");
	append_name(&buffer, dir, false);
	append(&buffer, " (errno %d): check that the folder exists on this node, and has room", err);
	end_line(&buffer);
}
