/* SPDX-License-Identifier: MIT */
/* The entries that overlap a range: an AVL interval tree, under the cache's lock. */
#ifndef USRC_TREE_H
#define USRC_TREE_H

#include "cache/entry.h"

#pragma GCC visibility push(hidden)

void usrc_tree_insert(struct entry_cold **root, struct entry *entry);
void usrc_tree_remove(struct entry_cold **root, struct entry *entry);

/*
 * The first entry over [start, end) that follows @after. Only the address and id of @after are
 * read, so it may have been removed, or be a copy with no cold part.
 */
struct entry *usrc_tree_next(struct entry_cold *root, uintptr_t start, uintptr_t end,
			     const struct entry *after);

#pragma GCC visibility pop

/* In address order. The body may remove the current entry. */
#define tree_for_each(entry, root, start, end)					\
	for (entry = usrc_tree_next(root, start, end, NULL); entry;		\
	     entry = usrc_tree_next(root, start, end, entry))

#endif
