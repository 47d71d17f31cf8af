/* SPDX-License-Identifier: MIT */
/*
 * Sums what the guard found in a job's processes: the verdict, the caches and the stale hits.
 * Every string here comes from a file, so print it through text.h.
 */
#ifndef USRCACHE_TOOL_FINDINGS_H
#define USRCACHE_TOOL_FINDINGS_H

#include "job_file.h"
#include "report/counters.h"
#include "tally.h"

#define STALE_HITS_SHOWN 8

struct found_cache {
	char *runtime;
	char *version, *why;	/* either may be NULL */
	bool guarded;
	uint64_t processes;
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
	struct found_cache *caches;	/* those that were not guarded come first */
	size_t n_caches;
	struct stale_hit stale_hits[STALE_HITS_SHOWN];	/* those of the lowest ranks */
	size_t n_stale_hits;
};

/* A file of release 1.1.0 has none of these keys. It passes the check, and adds nothing. */
bool findings_check(const struct findings *findings, struct job_file *file);
void findings_add(struct findings *findings, const json_t *root);
void findings_release(struct findings *findings);

/* These two are about one process's file, once it has been checked. */
bool has_findings(const json_t *root);
bool is_unfinished(const json_t *root);

#endif
