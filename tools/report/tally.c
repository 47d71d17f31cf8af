// SPDX-License-Identifier: MIT
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "tally.h"

static int compare_texts(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) : !a - !b;
}

/* A row begins with its key, so either argument may also be a bare key. */
int tally_compare(const void *left, const void *right)
{
	const struct tally_key *a = left, *b = right;
	int order = 0;

	for (size_t i = 0; !order && i < ARRAY_SIZE(a->numbers); i++)
		order = -larger_first(a->numbers[i], b->numbers[i]);
	for (size_t i = 0; !order && i < ARRAY_SIZE(a->texts); i++)
		order = compare_texts(a->texts[i], b->texts[i]);
	return order;
}

void *tally_find(const struct tally *tally, const struct tally_key *key)
{
	void **node = tfind(key, &tally->tree, tally_compare);

	return node ? *node : NULL;
}

static size_t size_of_texts(const struct tally_key *key)
{
	size_t size = 0;

	for (size_t i = 0; i < ARRAY_SIZE(key->texts); i++)
		size += key->texts[i] ? strlen(key->texts[i]) + 1 : 0;
	return size;
}

/* The row's texts follow it, in the same block of memory. */
static struct tally_row *new_row(struct tally *tally, const struct tally_key *key, size_t size)
{
	struct tally_row *row = or_exit(calloc(1, size + size_of_texts(key)));
	char *text = (char *)row + size;

	row->key = *key;
	row->serial = tally->n_rows;
	for (size_t i = 0; i < ARRAY_SIZE(key->texts); i++) {
		if (key->texts[i]) {
			row->key.texts[i] = text;
			text = stpcpy(text, key->texts[i]) + 1;
		}
	}
	or_exit(tsearch(row, &tally->tree, tally_compare));
	APPEND(tally->rows, tally->n_rows, row);
	return row;
}

void *tally_try_get(struct tally *tally, const struct tally_key *key, size_t size,
		    struct allowance *allowance)
{
	struct tally_row *row = tally_find(tally, key);

	if (!row && allowance_take(allowance, size + size_of_texts(key) + TREE_NODE_BYTES))
		row = new_row(tally, key, size);
	return row;
}

void *tally_get(struct tally *tally, const struct tally_key *key, size_t size,
		struct allowance *allowance)
{
	const struct tally_key other = { { key->numbers[0], key->numbers[1] }, { OTHER } };

	return tally_try_get(tally, key, size, allowance) ?: tally_find(tally, &other) ?:
	       new_row(tally, &other, size);
}

struct tally_row *tally_count(struct tally *tally, const char *text, struct allowance *allowance)
{
	struct tally_row *row = tally_get(tally, &(struct tally_key){ .texts = { text } }, sizeof(*row),
					  allowance);

	row->processes++;
	return row;
}

static int compare_elements(const void *left, const void *right, void *context)
{
	int (**compare)(const void *, const void *) = context;

	return (*compare)(*(void *const *)left, *(void *const *)right);
}

void tally_sort(struct tally *tally, int (*compare)(const void *, const void *))
{
	if (tally->n_rows)
		qsort_r(tally->rows, tally->n_rows, sizeof(*tally->rows), compare_elements, &compare);
}

void tally_release(struct tally *tally)
{
	tdestroy(tally->tree, free);
	free(tally->rows);
}
