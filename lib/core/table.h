/* SPDX-License-Identifier: MIT */
/*
 * A hash table of nodes that lie in their owners. Keys may repeat. A table that is all zero
 * is empty, adding cannot fail, and nothing calls malloc(). The caller does the locking.
 */
#ifndef USRC_TABLE_H
#define USRC_TABLE_H

#include "core/util.h"

#define USRC_TABLE_FIRST_BITS 7

struct usrc_node {
	struct usrc_node *next, **link;	/* @link points to this node; NULL if it is in no table */
	uint64_t key;
};

struct usrc_table {
	struct usrc_node **buckets;	/* NULL while @first serves */
	unsigned int doublings;
	size_t count;
	struct usrc_node *first[1 << USRC_TABLE_FIRST_BITS];
};

void usrc_table_add(struct usrc_table *table, struct usrc_node *node, uint64_t key);

/* Does nothing if the node is in no table. */
void usrc_table_remove(struct usrc_table *table, struct usrc_node *node);

/* Returns the node with @key that follows @after, or the first if that is NULL. */
struct usrc_node *usrc_table_find(struct usrc_table *table, uint64_t key,
				  const struct usrc_node *after);

#endif
