// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "tally.h"

void tally_add(struct tally *tally, const char *text)
{
	size_t i = 0;

	while (i < tally->n_entries && strcmp(tally->entries[i].text, text) != 0)
		i++;
	if (i == tally->n_entries)
		APPEND(tally->entries, tally->n_entries, (struct tally_entry){ .text = copy_text(text) });
	tally->entries[i].processes++;
}

void tally_release(struct tally *tally)
{
	for (size_t i = 0; i < tally->n_entries; i++)
		free(tally->entries[i].text);
	free(tally->entries);
}
