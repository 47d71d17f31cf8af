// SPDX-License-Identifier: MIT
/*
 * A user can write any number of reports with any counts, and could fill the top of a table with
 * them. So the groups that belong to one user alone first get only a share of the rows. They get
 * more only if other groups leave some rows free.
 */
#include <stdlib.h>

#include "common/array.h"
#include "selection.h"

#define SHARES_IN_A_TABLE 4

/* Counts @group against its user's share, and tells whether it fits. */
static bool take_from_share(struct tally *shares, const struct group *group, size_t share)
{
	const struct tally_key key = { .numbers = { (uintptr_t)group->first_user } };
	struct tally_row *taken;

	if (group->users != 1)
		return true;
	taken = tally_get(shares, &key, sizeof(*taken), NULL);
	return taken->processes++ < share;
}

struct selection select_groups(const struct tally *tally, bool (*wanted)(const struct group *group),
			       size_t limit)
{
	bool *is_chosen = or_exit(calloc(tally->n_rows + 1, sizeof(*is_chosen)));
	struct selection selection = { .groups = or_exit(calloc(tally->n_rows + 1, sizeof(void *))) };
	struct tally shares = {};
	size_t rows_free = limit;

	for (size_t i = 0; i < tally->n_rows && rows_free; i++) {
		is_chosen[i] = wanted(tally->rows[i]) &&
			       take_from_share(&shares, tally->rows[i], limit / SHARES_IN_A_TABLE);
		rows_free -= is_chosen[i];
	}
	for (size_t i = 0; i < tally->n_rows; i++) {
		if (!wanted(tally->rows[i]))
			continue;
		if (!is_chosen[i] && rows_free) {
			is_chosen[i] = true;
			rows_free--;
		}
		if (is_chosen[i])
			selection.groups[selection.n_groups++] = tally->rows[i];
		else
			selection.n_omitted++;
	}
	tally_release(&shares);
	free(is_chosen);
	return selection;
}
