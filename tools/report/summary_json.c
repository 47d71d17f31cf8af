// SPDX-License-Identifier: MIT
/* Prints a summary of many jobs as one JSON object: a job's keys, and then the groups. */
#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "output.h"

static void print_count(const char *key, uint64_t count)
{
	printf(",\"%s\":%" PRIu64, key, count);
}

/* These are the counts that a job's own keys lack. */
static void print_spread(const struct group *group)
{
	print_count("protected_processes", group->by_verdict[USRC_PROTECTED]);
	print_count("unprotected_processes", group->by_verdict[USRC_UNPROTECTED]);
	print_count("no_cache_processes", group->by_verdict[USRC_NO_CACHE_FOUND]);
	print_count("job_count", group->jobs);
	print_count("user_count", group->users);
}

/* Each print_*_key() prints the members with which a group's object begins. */
static void print_first_text(const char *key, const struct group *group)
{
	printf("\"%s\":", key);
	print_json_string(group->row.key.texts[0]);
}

static void print_application_key(const struct group *group)
{
	print_first_text("program", group);
}

static void print_note_key(const struct group *group)
{
	print_first_text("note", group);
}

static void print_runtime_key(const struct group *group)
{
	print_first_text("runtime", group);
	print_member("version", group->row.key.texts[KEY_VERSION]);
}

static void print_identity(const struct user *user)
{
	fputs("\"user\":", stdout);
	print_json_string(user->name);
	print_count("uid", user->uid);
}

static void print_user_key(const struct group *group)
{
	const struct user *user = container_of(group, struct user, group);

	print_identity(user);
	print_count("skipped_count", user->skipped_files);
	printf(",\"abridged\":%s", json_bool(allowances_ran_out(&user->allowances)));
}

static void print_use_key(const struct group *group)
{
	print_identity(group->first_user);
	print_member("program", group->row.key.texts[KEY_PROGRAM] ?: OTHER);
	putchar(',');
	print_runtime_key(group);
	print_member("why", group->row.key.texts[KEY_WHY]);
	print_member("example_job", group->example_job);
}

static void print_groups(const char *key, const struct tally *tally,
			 void (*print_key)(const struct group *group))
{
	printf(",\"%s\":[", key);
	for (size_t i = 0; i < tally->n_rows; i++) {
		const struct group *group = tally->rows[i];

		fputs(i ? ",{" : "{", stdout);
		print_key(group);
		print_count("stale_hits_prevented", group->stale_hits_prevented);
		print_count("processes", group->row.processes);
		print_count("unfinished_processes", group->unfinished_processes);
		print_spread(group);
		putchar('}');
	}
	putchar(']');
}

void print_summary_json(const struct reading *reading)
{
	const struct groups *groups = &reading->groups;

	putchar('{');
	print_job_members(reading);
	print_count("skipped_count", count_skipped(reading));
	print_count("empty_count", reading->skipped_by_fault[EMPTY]);
	print_count("damaged_count", reading->skipped_by_fault[DAMAGED]);
	print_spread(&groups->all);
	print_count("stale_hits_inferred", groups->stale_hits_inferred);
	print_count("stale_hits_unattributed", groups->stale_hits_unattributed);
	print_groups("applications", &groups->applications, print_application_key);
	print_groups("users", &groups->users, print_user_key);
	print_groups("runtimes", &groups->runtimes, print_runtime_key);
	print_groups("guarded", &groups->guarded, print_use_key);
	print_groups("unguarded", &groups->unguarded, print_use_key);
	print_groups("notes", &groups->notes, print_note_key);
	puts("}");
}
