/* SPDX-License-Identifier: MIT */
/* The entries that overlap a range: an AVL interval tree, under the cache's lock. */
#ifndef USRC_TREE_H
#define USRC_TREE_H

#include "cache/entry.h"

/* An entry's place in the order of a tree. It stays good after the entry has left. */
struct tree_place {
	uintptr_t start;
	uint32_t id;
};

static inline struct tree_place place_of(const struct entry *entry)
{
	return (struct tree_place) { entry_start(entry), entry->id };
}

/* No entry starts at address 0. */
#define TREE_START ((struct tree_place) {})

#pragma GCC visibility push(hidden)

void usrc_tree_insert(struct entry_cold **root, struct entry *entry);
void usrc_tree_remove(struct entry_cold **root, struct entry *entry);

/* The first entry over [start, end) that follows @after. */
struct entry *usrc_tree_next(struct entry_cold *root, uintptr_t start, uintptr_t end,
			     struct tree_place after);

#pragma GCC visibility pop

/* In address order. The body may remove the current entry. */
#define tree_for_each(entry, root, start, end)					\
	for (entry = usrc_tree_next(root, start, end, TREE_START); entry;	\
	     entry = usrc_tree_next(root, start, end, place_of(entry)))

#endif
