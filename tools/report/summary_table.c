// SPDX-License-Identifier: MIT
/* Prints a summary of many jobs for a person. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "output.h"
#include "selection.h"

#define MAX_ROWS	20
#define MAX_IN_A_LINE	5

/* A text from a file is cut to its width, so that it cannot push a row's counts out of sight. */
#define NAME_WIDTH	24
#define USER_WIDTH	12
#define RUNTIME_WIDTH	18
#define SENTENCE_WIDTH	300

static struct selection select_rows(const struct reading *reading, const struct tally *tally,
				    bool (*wanted)(const struct group *group), size_t limit)
{
	return select_groups(tally, wanted, reading->shows_all ? SIZE_MAX : limit);
}

static void end_rows(struct selection *rows)
{
	if (rows->n_omitted)
		printf("and %zu more, which --all shows\n", rows->n_omitted);
	free(rows->groups);
}

static const struct user *as_user(const struct group *group)
{
	return container_of(group, struct user, group);
}

static bool is_any(const struct group *group)
{
	return group->row.processes;
}

static bool has_cache(const struct group *group)
{
	return group->by_verdict[USRC_PROTECTED] || group->by_verdict[USRC_UNPROTECTED] ||
	       group->stale_hits_prevented;
}

static bool never_had_cache(const struct group *group)
{
	return group->by_verdict[USRC_NO_CACHE_FOUND] && !has_cache(group);
}

static bool is_notable_user(const struct group *group)
{
	return has_cache(group) || as_user(group)->skipped_files;
}

static void print_cell(const char *text, int width)
{
	printf("%*s", width - print_clipped(text, width), "");
}

static void print_user_cell(const struct user *user, int width)
{
	if (user->name)
		print_cell(user->name, width);
	else
		printf("%-*u", width, user->uid);
}

static void print_runtime_cell(const struct group *group, int width)
{
	const char *const *texts = group->row.key.texts;
	char name[2 * NAME_WIDTH];

	snprintf(name, sizeof(name), "%s %s", texts[KEY_RUNTIME], texts[KEY_VERSION] ?: "");
	print_cell(name, width);
}

static void print_count_line(const char *label, uint64_t count)
{
	if (!count)
		return;
	print_label(label);
	printf("%" PRIu64 "\n", count);
}

static void print_skipped_line(const struct reading *reading)
{
	static const char *const words[N_FAULTS] = {
		[DAMAGED] = "damaged", [EMPTY] = "empty", [UNREAD] = "not read",
	};
	const char *separator = ":";

	print_label("left out");
	printf("%" PRIu64, count_skipped(reading));
	for (int i = 0; i < N_FAULTS; i++) {
		if (reading->skipped_by_fault[i]) {
			printf("%s %" PRIu64 " %s", separator, reading->skipped_by_fault[i], words[i]);
			separator = ",";
		}
	}
	putchar('\n');
}

static void print_totals(const struct reading *reading)
{
	const struct group *all = &reading->groups.all;
	const struct job *sum = &reading->sum;

	print_verdict(&sum->findings);
	print_label("processes");
	printf("%" PRIu64 ", in %" PRIu64 " job%s of %" PRIu64 " user%s\n", sum->processes, all->jobs,
	       plural(all->jobs, "s"), all->users, plural(all->users, "s"));
	print_count_line("  protected", all->by_verdict[USRC_PROTECTED]);
	print_count_line("  NOT protected", all->by_verdict[USRC_UNPROTECTED]);
	print_count_line("  no cache found", all->by_verdict[USRC_NO_CACHE_FOUND]);
	print_count_line("  of release 1.1.0", sum->processes - sum->findings.processes);
	if (sum->served_processes) {
		print_label("--cache hit rate");
		print_hit_rate(1, sum->total[HITS], sum->total[MISSES]);
		printf(", in %" PRIu64 " process%s\n", sum->served_processes,
		       plural(sum->served_processes, "es"));
	}
	if (count_skipped(reading))
		print_skipped_line(reading);
}

static void print_heading(const struct selection *rows, const char *first, const char *last)
{
	if (rows->n_groups)
		printf("\n%-*s %10s %10s %11s %7s %8s\n", NAME_WIDTH, first, "STALE-HITS", "PROTECTED",
		       "UNPROTECTED", "JOBS", last);
}

static void print_counts(const struct group *group, uint64_t last)
{
	printf(" %10" PRIu64 " %10" PRIu64 " %11" PRIu64 " %7" PRIu64 " %8" PRIu64 "\n",
	       group->stale_hits_prevented, group->by_verdict[USRC_PROTECTED],
	       group->by_verdict[USRC_UNPROTECTED], group->jobs, last);
}

/* Scripts and the like would swamp the table, so they share one line. */
static void print_applications_without_cache(const struct reading *reading)
{
	struct selection rows = select_rows(reading, &reading->groups.applications, never_had_cache,
					    MAX_IN_A_LINE);

	for (size_t i = 0; i < rows.n_groups; i++) {
		fputs(i ? ", " : "\nNo cache was found in any process of ", stdout);
		print_clipped(rows.groups[i]->row.key.texts[0], NAME_WIDTH);
		printf(" (%" PRIu64 ")", rows.groups[i]->by_verdict[USRC_NO_CACHE_FOUND]);
	}
	if (rows.n_omitted)
		printf(", and %zu more", rows.n_omitted);
	if (rows.n_groups)
		puts(".");
	free(rows.groups);
}

static void print_applications(const struct reading *reading)
{
	struct selection rows = select_rows(reading, &reading->groups.applications, has_cache, MAX_ROWS);

	print_heading(&rows, "APPLICATION", "USERS");
	for (size_t i = 0; i < rows.n_groups; i++) {
		print_cell(rows.groups[i]->row.key.texts[0], NAME_WIDTH);
		print_counts(rows.groups[i], rows.groups[i]->users);
	}
	end_rows(&rows);
}

static void print_users(const struct reading *reading)
{
	struct selection rows = select_rows(reading, &reading->groups.users, is_notable_user, MAX_ROWS);

	print_heading(&rows, "USER", "LEFT-OUT");
	for (size_t i = 0; i < rows.n_groups; i++) {
		print_user_cell(as_user(rows.groups[i]), NAME_WIDTH);
		print_counts(rows.groups[i], as_user(rows.groups[i])->skipped_files);
	}
	end_rows(&rows);
}

static void print_runtimes(const struct reading *reading)
{
	const struct groups *groups = &reading->groups;
	struct selection rows = select_rows(reading, &groups->runtimes, is_any, MAX_ROWS);

	print_heading(&rows, "RUNTIME", "USERS");
	for (size_t i = 0; i < rows.n_groups; i++) {
		print_runtime_cell(rows.groups[i], NAME_WIDTH);
		print_counts(rows.groups[i], rows.groups[i]->users);
	}
	end_rows(&rows);
	if (groups->stale_hits_inferred || groups->stale_hits_unattributed)
		printf("Where a process had several caches, the runtime is inferred for %" PRIu64
		       " of the stale hits, and unknown for %" PRIu64 ".\n",
		       groups->stale_hits_inferred, groups->stale_hits_unattributed);
}

static const char *reason_of(const struct group *group)
{
	return group->row.key.texts[KEY_WHY] ?: "no reason was kept";
}

static void print_unguarded_row(const struct group *group)
{
	fputs("  ", stdout);
	print_cell(group->row.key.texts[KEY_PROGRAM] ?: OTHER, NAME_WIDTH - 2);
	putchar(' ');
	print_user_cell(group->first_user, USER_WIDTH);
	putchar(' ');
	print_runtime_cell(group, RUNTIME_WIDTH);
	printf(" %9" PRIu64 " %5" PRIu64 " ", group->row.processes, group->jobs);
	print_clipped(group->example_job ?: "-", NAME_WIDTH);
	putchar('\n');
}

/* Prints the rows, from @first on, that have the same reason as that one, and makes them NULL. */
static void print_one_reason(struct selection *rows, size_t first)
{
	const char *reason = reason_of(rows->groups[first]);

	fputs("\nNOT protected: ", stdout);
	print_clipped(reason, SENTENCE_WIDTH);
	printf("\n  %-*s %-*s %-*s %9s %5s %s\n", NAME_WIDTH - 2, "APPLICATION", USER_WIDTH, "USER",
	       RUNTIME_WIDTH, "RUNTIME", "PROCESSES", "JOBS", "SUCH-AS");
	for (size_t i = first; i < rows->n_groups; i++) {
		if (rows->groups[i] && !strcmp(reason_of(rows->groups[i]), reason)) {
			print_unguarded_row(rows->groups[i]);
			rows->groups[i] = NULL;
		}
	}
}

static void print_unguarded(const struct reading *reading)
{
	struct selection rows = select_rows(reading, &reading->groups.unguarded, is_any, MAX_ROWS);

	for (size_t i = 0; i < rows.n_groups; i++)
		if (rows.groups[i])
			print_one_reason(&rows, i);
	end_rows(&rows);
}

static void print_notes(const struct reading *reading)
{
	struct selection rows = select_rows(reading, &reading->groups.notes, is_any, MAX_ROWS);

	if (rows.n_groups)
		printf("\n%9s %7s %5s %s\n", "PROCESSES", "JOBS", "USERS", "NOTE");
	for (size_t i = 0; i < rows.n_groups; i++) {
		const struct group *note = rows.groups[i];

		printf("%9" PRIu64 " %7" PRIu64 " %5" PRIu64 " ", note->row.processes, note->jobs, note->users);
		print_clipped(note->row.key.texts[0], SENTENCE_WIDTH);
		putchar('\n');
	}
	end_rows(&rows);
}

static bool is_abridged_user(const struct group *group)
{
	return allowances_ran_out(&as_user(group)->allowances);
}

static void print_abridged_users(const struct reading *reading)
{
	struct selection rows = select_rows(reading, &reading->groups.users, is_abridged_user, MAX_ROWS);

	if (rows.n_groups)
		puts("\nThese users have too many different names or jobs. Some names are counted as " OTHER
		     ", or some jobs not at all:");
	for (size_t i = 0; i < rows.n_groups; i++) {
		print_user_cell(as_user(rows.groups[i]), NAME_WIDTH);
		putchar('\n');
	}
	end_rows(&rows);
}

void print_summary_table(const struct reading *reading)
{
	print_totals(reading);
	print_applications(reading);
	print_users(reading);
	print_runtimes(reading);
	print_unguarded(reading);
	print_applications_without_cache(reading);
	print_notes(reading);
	print_abridged_users(reading);
}
