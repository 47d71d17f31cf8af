// SPDX-License-Identifier: MIT
#include <pwd.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "groups.h"
#include "report/summary.h"

#define UNKNOWN_PROGRAM "(unknown)"

/* What one process adds to a group. */
struct process {
	struct user *user;
	const char *program;
	const char *job_id;	/* lasts as long as the job's sum; NULL if the report has none */
	uint32_t job_number;	/* tells this user's jobs apart */
	uint64_t number;
	bool has_verdict, is_unfinished;
	enum usrc_protection verdict;
	uint64_t stale_hits;
};

/* Which runtime had each of a process's stale hits, as far as its report says. */
struct stale_hit_shares {
	struct {
		const char *runtime;
		uint64_t count;
	} shares[USRC_STALE_HITS_KEPT];
	size_t n_shares;
};

struct user *groups_user(struct groups *groups, uid_t uid)
{
	const struct tally_key key = { .numbers = { uid } };
	struct user *user = tally_find(&groups->users, &key);

	if (!user) {
		user = tally_get(&groups->users, &key, sizeof(*user), NULL);
		user->uid = uid;
		user->allowances = FULL_ALLOWANCES;
	}
	return user;
}

/* There may be several of these for each job, so the tree's pointer to a key is itself the key. */
_Static_assert(sizeof(void *) == sizeof(uint64_t), "a pointer holds two numbers of 32 bits");

static int compare_pointers(const void *left, const void *right)
{
	return larger_first((uintptr_t)left, (uintptr_t)right);
}

static bool is_new_job(struct groups *groups, const struct tally_row *member, const struct process *process)
{
	const void *key = (void *)((uintptr_t)member->serial << 32 | process->job_number);

	if (tfind(key, &groups->jobs_seen, compare_pointers) ||
	    !allowance_take(&process->user->allowances.records, TREE_NODE_BYTES))
		return false;
	or_exit(tsearch(key, &groups->jobs_seen, compare_pointers));
	return true;
}

static void add_to_group(struct groups *groups, struct group *group, const struct process *process)
{
	const struct tally_key key = { .numbers = { (uintptr_t)group, process->user->uid } };
	struct tally_row *member = tally_get(&groups->members, &key, sizeof(*member), NULL);

	if (process->job_id && (!group->example_job || (process->stale_hits && !group->stale_hits_prevented)))
		group->example_job = process->job_id;
	add_count(&group->stale_hits_prevented, process->stale_hits);
	if (group->last_process == process->number)
		return;
	group->last_process = process->number;
	group->row.processes++;
	group->by_verdict[process->verdict] += process->has_verdict;
	group->unfinished_processes += process->is_unfinished;
	group->jobs += is_new_job(groups, member, process);
	if (!member->processes++ && !group->users++)
		group->first_user = process->user;
}

static void add_under_key(struct groups *groups, struct tally *tally, const struct tally_key *key,
			  const struct process *process)
{
	add_to_group(groups, tally_get(tally, key, sizeof(struct group), &process->user->allowances.names),
		     process);
}

static uint64_t *share_of(struct stale_hit_shares *shares, const char *runtime)
{
	for (size_t i = 0; i < shares->n_shares; i++)
		if (!strcmp(shares->shares[i].runtime, runtime))
			return &shares->shares[i].count;
	return NULL;
}

static void add_share(struct stale_hit_shares *shares, const char *runtime, uint64_t count)
{
	if (!share_of(shares, runtime))
		shares->shares[shares->n_shares++].runtime = runtime;
	*share_of(shares, runtime) += count;
}

/*
 * A report counts all of its process's stale hits, but names the runtime of only the first few.
 * That is enough for a process with one cache. With several, the rest go to the runtime that had
 * all of the first ones, and to none if those differ. Returns how many were inferred in that way.
 */
static uint64_t share_stale_hits(struct stale_hit_shares *shares, const json_t *root, uint64_t total)
{
	const json_t *caches = json_object_get(root, "caches"), *hits = json_object_get(root, "stale_hits");
	const size_t named = min_size(min_size(json_array_size(hits), USRC_STALE_HITS_KEPT), total);

	if (json_array_size(caches) == 1) {
		add_share(shares, string_at(json_array_get(caches, 0), "runtime"), total);
		return 0;
	}
	for (size_t i = 0; i < named; i++)
		add_share(shares, string_at(json_array_get(hits, i), "runtime"), 1);
	if (shares->n_shares != 1)
		return 0;
	shares->shares[0].count = total;
	return total - named;
}

static uint64_t take_share(struct stale_hit_shares *shares, const char *runtime)
{
	uint64_t *share = share_of(shares, runtime), count = 0;

	if (share) {
		count = *share;
		*share = 0;
	}
	return count;
}

/* In a runtime's groups, a process has the verdict and the stale hits of that runtime's cache. */
static void add_caches(struct groups *groups, const json_t *root, const struct process *process)
{
	const json_t *caches = json_object_get(root, "caches");
	struct stale_hit_shares shares = {};
	uint64_t unattributed = process->stale_hits;

	add_count(&groups->stale_hits_inferred, share_stale_hits(&shares, root, process->stale_hits));
	for (size_t i = 0; i < json_array_size(caches); i++) {
		const json_t *cache = json_array_get(caches, i);
		const bool guarded = json_is_true(json_object_get(cache, "guarded"));
		struct tally_key key = { .texts = {
			[KEY_RUNTIME] = string_at(cache, "runtime"),
			[KEY_VERSION] = string_at(cache, "version"),
		} };
		struct process part = *process;

		part.verdict = guarded ? USRC_PROTECTED : USRC_UNPROTECTED;
		part.stale_hits = take_share(&shares, key.texts[KEY_RUNTIME]);
		unattributed -= part.stale_hits;
		add_under_key(groups, &groups->runtimes, &key, &part);

		key.numbers[0] = process->user->uid;
		key.texts[KEY_PROGRAM] = process->program;
		key.texts[KEY_WHY] = guarded ? NULL : string_at(cache, "why");
		add_under_key(groups, guarded ? &groups->guarded : &groups->unguarded, &key, &part);
	}
	add_count(&groups->stale_hits_unattributed, unattributed);
}

/* A job that has an id gets an even number. Without one, the folder is the job, and gets an odd one. */
static void identify_job(struct process *process, const struct job *job, const struct job_file *file)
{
	const struct tally_key key = { .texts = { string_at(file->root, "job") } };
	const struct tally_row *id = tally_find(&job->findings.job_ids, &key);

	process->job_id = id ? id->key.texts[0] : NULL;
	process->job_number = id ? 2 * id->serial : 2 * file->folder + 1;
}

void groups_add(struct groups *groups, struct user *user, const struct job *job,
		const struct job_file *file)
{
	const json_t *root = file->root;
	const char *note = note_on(root);
	struct process process = {
		.user = user,
		.program = string_at(root, "program") ?: UNKNOWN_PROGRAM,
		.number = job->processes,
		.has_verdict = has_verdict(root),
		.is_unfinished = is_unfinished(root),
		.verdict = protection_of(root),
		.stale_hits = count_at(root, "stale_hits_prevented"),
	};

	identify_job(&process, job, file);
	add_to_group(groups, &groups->all, &process);
	add_to_group(groups, &user->group, &process);
	add_under_key(groups, &groups->applications, &(struct tally_key){ .texts = { process.program } },
		      &process);
	if (note)
		add_under_key(groups, &groups->notes, &(struct tally_key){ .texts = { note } }, &process);
	add_caches(groups, root, &process);
}

static int by_processes(const void *left, const void *right)
{
	const struct tally_row *a = left, *b = right;

	return larger_first(a->processes, b->processes) ?: tally_compare(a, b);
}

static int by_findings(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return larger_first(a->stale_hits_prevented, b->stale_hits_prevented) ?:
	       larger_first(a->by_verdict[USRC_UNPROTECTED], b->by_verdict[USRC_UNPROTECTED]) ?:
	       larger_first(a->by_verdict[USRC_PROTECTED], b->by_verdict[USRC_PROTECTED]) ?:
	       by_processes(a, b);
}

void groups_finish(struct groups *groups)
{
	for (size_t i = 0; i < groups->users.n_rows; i++) {
		struct user *user = groups->users.rows[i];
		const struct passwd *account = getpwuid(user->uid);

		user->name = account ? copy_text(account->pw_name) : NULL;
	}
	tally_sort(&groups->users, by_findings);
	tally_sort(&groups->applications, by_findings);
	tally_sort(&groups->runtimes, by_findings);
	tally_sort(&groups->guarded, by_findings);
	tally_sort(&groups->unguarded, by_processes);
	tally_sort(&groups->notes, by_processes);
}

static void free_nothing(void *key)
{
	(void)key;
}

void groups_release(struct groups *groups)
{
	for (size_t i = 0; i < groups->users.n_rows; i++)
		free(((struct user *)groups->users.rows[i])->name);
	tally_release(&groups->users);
	tally_release(&groups->applications);
	tally_release(&groups->runtimes);
	tally_release(&groups->guarded);
	tally_release(&groups->unguarded);
	tally_release(&groups->notes);
	tally_release(&groups->members);
	tdestroy(groups->jobs_seen, free_nothing);
}
