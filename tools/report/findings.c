// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>

#include "common/array.h"
#include "findings.h"

struct field {
	const char *key;
	enum value_type type;
};

static const struct field process_fields[] = {
	{ "protected", A_BOOLEAN_OR_NULL },
	{ "stale_hits_prevented", A_COUNT },
	{ "caches", AN_ARRAY },
	{ "job", A_STRING_OR_NULL },
	{ "finished", A_BOOLEAN },
	{ "stale_hits", AN_ARRAY },
	{ "xpmem_segments", A_COUNT },
	{ "xpmem_attachments", A_COUNT },
	{}
};

static const struct field cache_fields[] = {
	{ "runtime", A_STRING },
	{ "version", A_STRING_OR_NULL },
	{ "guarded", A_BOOLEAN },
	{ "why", A_STRING_OR_NULL },
	{}
};

static const struct field stale_hit_fields[] = {
	{ "address", A_STRING },
	{ "length", A_COUNT },
	{ "rank", A_COUNT_OR_NULL },
	{ "cause", A_STRING },
	{ "runtime", A_STRING },
	{}
};

bool has_verdict(const json_t *root)
{
	for (const struct field *field = process_fields; field->key; field++)
		if (json_object_get(root, field->key))
			return true;
	return false;
}

/* An error calls a field by its key, after @prefix. */
static bool check_fields(struct job_file *file, const json_t *object, const char *prefix,
			 const struct field *fields)
{
	char name[64];

	for (; fields->key; fields++) {
		snprintf(name, sizeof(name), "%s%s", prefix, fields->key);
		if (!check_type(file, name, json_object_get(object, fields->key), fields->type))
			return false;
	}
	return true;
}

static bool check_elements(struct job_file *file, const char *key, const struct field *fields)
{
	const json_t *array = json_object_get(file->root, key);
	char prefix[48];

	for (size_t i = 0; i < json_array_size(array); i++) {
		snprintf(prefix, sizeof(prefix), "%s[%zu].", key, i);
		if (!check_fields(file, json_array_get(array, i), prefix, fields))
			return false;
	}
	return true;
}

static bool check_sum(struct job_file *file, const char *key, uint64_t total)
{
	return check_count(file, key, json_object_get(file->root, key), total);
}

bool findings_check(const struct findings *findings, struct job_file *file)
{
	if (!has_verdict(file->root))
		return true;
	return check_fields(file, file->root, "", process_fields) &&
	       check_type(file, "host", json_object_get(file->root, "host"), A_STRING) &&
	       check_elements(file, "caches", cache_fields) &&
	       check_elements(file, "stale_hits", stale_hit_fields) &&
	       check_sum(file, "stale_hits_prevented", findings->stale_hits_prevented) &&
	       check_sum(file, "xpmem_segments", findings->xpmem[USRC_XPMEM_SEGMENTS]) &&
	       check_sum(file, "xpmem_attachments", findings->xpmem[USRC_XPMEM_ATTACHMENTS]);
}

enum usrc_protection protection_of(const json_t *root)
{
	const json_t *verdict = json_object_get(root, "protected");

	if (!json_is_boolean(verdict))
		return USRC_NO_CACHE_FOUND;
	return json_is_true(verdict) ? USRC_PROTECTED : USRC_UNPROTECTED;
}

bool has_findings(const json_t *root)
{
	return protection_of(root) || count_at(root, "xpmem_segments") ||
	       count_at(root, "xpmem_attachments");
}

bool is_unfinished(const json_t *root)
{
	return json_is_false(json_object_get(root, "finished"));
}

static void add_cache(struct findings *findings, const json_t *entry, struct allowance *allowance)
{
	const struct tally_key key = {
		.numbers = { json_is_true(json_object_get(entry, "guarded")) },
		.texts = {
			[KEY_RUNTIME] = string_at(entry, "runtime"),
			[KEY_VERSION] = string_at(entry, "version"),
			[KEY_WHY] = string_at(entry, "why"),
		},
	};
	struct tally_row *cache = tally_get(&findings->caches, &key, sizeof(*cache), allowance);

	cache->processes++;
}

static void release_stale_hit(struct stale_hit *hit)
{
	free(hit->address);
	free(hit->cause);
	free(hit->runtime);
	free(hit->host);
}

/* Files do not say when a hit came, so "first" means by rank, and in order within a process. */
static void add_stale_hit(struct findings *findings, const json_t *entry, const char *host)
{
	const uint64_t rank = json_is_null(json_object_get(entry, "rank")) ? NO_RANK :
									      count_at(entry, "rank");
	struct stale_hit *hits = findings->stale_hits;
	size_t at;

	if (findings->n_stale_hits == STALE_HITS_SHOWN) {
		if (hits[STALE_HITS_SHOWN - 1].rank <= rank)
			return;
		release_stale_hit(&hits[--findings->n_stale_hits]);
	}
	for (at = findings->n_stale_hits++; at && hits[at - 1].rank > rank; at--)
		hits[at] = hits[at - 1];
	hits[at] = (struct stale_hit){
		.address = copy_text(string_at(entry, "address")),
		.cause = copy_text(string_at(entry, "cause")),
		.runtime = copy_text(string_at(entry, "runtime")),
		.host = copy_text(host),
		.length = count_at(entry, "length"),
		.rank = rank,
	};
}

void findings_add(struct findings *findings, const struct job_file *file)
{
	const json_t *root = file->root;
	const json_t *caches = json_object_get(root, "caches"), *hits = json_object_get(root, "stale_hits");

	findings->processes += has_verdict(root);
	findings->unfinished_processes += is_unfinished(root);
	findings->protection = max_size(findings->protection, protection_of(root));
	add_count(&findings->stale_hits_prevented, count_at(root, "stale_hits_prevented"));
	add_count(&findings->xpmem[USRC_XPMEM_SEGMENTS], count_at(root, "xpmem_segments"));
	add_count(&findings->xpmem[USRC_XPMEM_ATTACHMENTS], count_at(root, "xpmem_attachments"));
	if (string_at(root, "job"))
		tally_count(&findings->job_ids, string_at(root, "job"), &file->allowances->records);
	for (size_t i = 0; i < json_array_size(caches); i++)
		add_cache(findings, json_array_get(caches, i), &file->allowances->names);
	for (size_t i = 0; i < json_array_size(hits); i++)
		add_stale_hit(findings, json_array_get(hits, i), string_at(root, "host"));
}

void findings_release(struct findings *findings)
{
	for (size_t i = 0; i < findings->n_stale_hits; i++)
		release_stale_hit(&findings->stale_hits[i]);
	tally_release(&findings->caches);
	tally_release(&findings->job_ids);
}
