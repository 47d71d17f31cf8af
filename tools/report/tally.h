/* SPDX-License-Identifier: MIT */
/*
 * Rows of counts, each found by its key. They are kept in libc's balanced tree, so no choice of
 * keys makes a lookup slow.
 */
#ifndef USRCACHE_TOOL_TALLY_H
#define USRCACHE_TOOL_TALLY_H

#include "allowance.h"

/* The first text of the row that stands for all those which an allowance could not pay for. */
#define OTHER "(other)"

/* About what malloc() takes for one node of the tree. */
#define TREE_NODE_BYTES 32

/* A tally uses the parts that it needs. The texts come from files: print them through text.h. */
struct tally_key {
	uint64_t numbers[2];
	const char *texts[4];
};

/* A struct that has more counts begins with this one. */
struct tally_row {
	struct tally_key key;	/* the row has its own copy of the texts */
	uint64_t processes;
	uint32_t serial;	/* how many rows the tally had before this one */
};

struct tally {
	void *tree;
	void **rows;		/* in the order in which they were made, until they are sorted */
	size_t n_rows;
};

/* Returns NULL if there is no such row. */
void *tally_find(const struct tally *tally, const struct tally_key *key);

/* Finds the row, or makes one of @size bytes with zero counts. NULL if @allowance cannot pay. */
void *tally_try_get(struct tally *tally, const struct tally_key *key, size_t size,
		    struct allowance *allowance);

/* The same, but in place of NULL it returns the row that has @key's numbers and the text OTHER. */
void *tally_get(struct tally *tally, const struct tally_key *key, size_t size,
		struct allowance *allowance);

/* Counts one process under @text, in a tally of plain rows. */
struct tally_row *tally_count(struct tally *tally, const char *text, struct allowance *allowance);

/* Compares two rows by their keys. A text that is NULL comes last. */
int tally_compare(const void *left, const void *right);

/* @compare is given two rows. */
void tally_sort(struct tally *tally, int (*compare)(const void *, const void *));

void tally_release(struct tally *tally);

static inline const char *tally_text(const struct tally *tally, size_t index)
{
	return ((const struct tally_row *)tally->rows[index])->key.texts[0];
}

/* A sum stops at INT64_MAX, so any two can be added, and a parser of JSON can hold the result. */
static inline void add_count(uint64_t *sum, uint64_t count)
{
	*sum = count > INT64_MAX - *sum ? INT64_MAX : *sum + count;
}

/* For a comparison that puts the larger count first. */
static inline int larger_first(uint64_t a, uint64_t b)
{
	return (a < b) - (a > b);
}

#endif
