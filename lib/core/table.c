// SPDX-License-Identifier: MIT
#include "core/pages.h"
#include "core/table.h"

static size_t nr_buckets(const struct usrc_table *table)
{
	return ARRAY_SIZE(table->first) << table->doublings;
}

static struct usrc_node **bucket_of(struct usrc_table *table, uint64_t key)
{
	return (table->buckets ?: table->first) +
	       hash_range(key, 0, USRC_TABLE_FIRST_BITS + table->doublings);
}

static void link_node(struct usrc_table *table, struct usrc_node *node)
{
	node->link = bucket_of(table, node->key);
	node->next = *node->link;
	if (node->next)
		node->next->link = &node->next;
	*node->link = node;
}

/* Without memory the table stays as it is, and its chains get longer. */
static void grow(struct usrc_table *table)
{
	struct usrc_node **old = table->buckets ?: table->first, **buckets, *next;
	size_t count = nr_buckets(table), size = count * sizeof(void *);

	buckets = usrc_pages_alloc(2 * size, USRC_FORK_UNMAPPED);
	if (!buckets)
		return;
	table->buckets = buckets;
	table->doublings++;
	for (size_t i = 0; i < count; i++) {
		for (struct usrc_node *node = old[i]; node; node = next) {
			next = node->next;
			link_node(table, node);
		}
	}
	if (old != table->first)
		usrc_pages_free(old, size);
}

void usrc_table_add(struct usrc_table *table, struct usrc_node *node, uint64_t key)
{
	if (++table->count > nr_buckets(table))
		grow(table);
	node->key = key;
	link_node(table, node);
}

void usrc_table_remove(struct usrc_table *table, struct usrc_node *node)
{
	if (!node->link)
		return;
	*node->link = node->next;
	if (node->next)
		node->next->link = node->link;
	node->link = NULL;
	table->count--;
}

struct usrc_node *usrc_table_find(struct usrc_table *table, uint64_t key,
				  const struct usrc_node *after)
{
	struct usrc_node *node = after ? after->next : *bucket_of(table, key);

	while (node && node->key != key)
		node = node->next;
	return node;
}
