/* SPDX-License-Identifier: MIT */
/*
 * Sums what the guard found in a job's processes: the verdict, the caches and the stale hits.
 * Every string here comes from a file, so print it through text.h.
 */
#ifndef USRCACHE_TOOL_FINDINGS_H
#define USRCACHE_TOOL_FINDINGS_H

#include "job_file.h"
#include "report/counters.h"

#define STALE_HITS_SHOWN 8

/* The key of a cache has these texts. Its first number is 1 if the cache was guarded. */
enum cache_text {
	KEY_RUNTIME,
	KEY_VERSION,	/* this and the next may be NULL */
	KEY_WHY,
};

struct stale_hit {
	char *address, *cause, *runtime, *host;
	uint64_t length;
	uint64_t rank;		/* NO_RANK if no launcher gave one */
};

#define NO_RANK UINT64_MAX

struct findings {
	uint64_t processes;		/* those whose release has a guard */
	uint64_t unfinished_processes;
	enum usrc_protection protection;
	uint64_t stale_hits_prevented;
	uint64_t xpmem[USRC_NR_XPMEM_COUNTS];
	struct tally job_ids;
	struct tally caches;
	struct stale_hit stale_hits[STALE_HITS_SHOWN];	/* those of the lowest ranks */
	size_t n_stale_hits;
};

/* A file of release 1.1.0 has none of these keys. It passes the check, and adds nothing. */
bool findings_check(const struct findings *findings, struct job_file *file);
void findings_add(struct findings *findings, const struct job_file *file);
void findings_release(struct findings *findings);

/* These are about one process's file, once it has been checked. */
bool has_verdict(const json_t *root);
enum usrc_protection protection_of(const json_t *root);
bool has_findings(const json_t *root);
bool is_unfinished(const json_t *root);

#endif
