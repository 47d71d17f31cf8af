/* SPDX-License-Identifier: MIT */
/* Where a set's entries live, and how they are found. The set's lock guards it all. */
#ifndef USRC_SET_TABLE_H
#define USRC_SET_TABLE_H

#include "watch/gate.h"
#include "watch/watch.h"

#define USRC_SET_CHUNKS 22

/* It never moves, and its memory stays an entry until the set is destroyed. */
struct usrc_set_entry {
	struct usrc_watch_range range;
	struct usrc_watch watch;
	struct usrc_gated_grant gated;	/* its holders use this with no lock */
	size_t holders;
	bool alive;			/* its pages are known to be unchanged */
	bool listed;			/* it is in the table, where gets find it */
	struct list lru;		/* while it may be evicted */
	struct usrc_set_entry *next;	/* in its bucket, or among the free */
};

/* Empty when zeroed. */
struct usrc_set_table {
	struct usrc_set_entry *chunks[USRC_SET_CHUNKS];
	uint32_t nr_allocated;
	struct usrc_set_entry *free;

	struct usrc_set_entry **buckets;
	size_t nr_buckets;
	size_t nr_listed, listed_bytes;
};

#pragma GCC visibility push(hidden)

/* Gives an entry that is zero but for a new cookie, or NULL. */
struct usrc_set_entry *usrc_set_table_alloc(struct usrc_set_table *table);
void usrc_set_table_free(struct usrc_set_table *table, struct usrc_set_entry *entry);
struct usrc_set_entry *usrc_set_table_at(const struct usrc_set_table *table, uint32_t index);
/* NULL if the entry has been used again since it had this cookie. */
struct usrc_set_entry *usrc_set_table_by_cookie(const struct usrc_set_table *table,
						uint64_t cookie);

/* At most one entry of a range is listed. Listing fails without memory. */
struct usrc_set_entry *usrc_set_table_find(const struct usrc_set_table *table, uintptr_t addr,
					   size_t len);
bool usrc_set_table_list(struct usrc_set_table *table, struct usrc_set_entry *entry);
void usrc_set_table_unlist(struct usrc_set_table *table, struct usrc_set_entry *entry);

void usrc_set_table_destroy(struct usrc_set_table *table);

#pragma GCC visibility pop

#endif
