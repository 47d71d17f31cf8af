// SPDX-License-Identifier: MIT
#include "cache/tree.h"

/* An AVL tree of 2^32 nodes is less tall than this. */
#define MAX_HEIGHT 48

static bool precedes(struct tree_place place, const struct entry *entry)
{
	return place.start != entry_start(entry) ? place.start < entry_start(entry) : place.id < entry->id;
}

static int height(const struct entry_cold *node)
{
	return node ? node->height : 0;
}

static uintptr_t max_end(const struct entry_cold *node)
{
	return node ? node->max_end : 0;
}

static inline struct entry_cold *update(struct entry_cold *node)
{
	node->height = 1 + max_size(height(node->left), height(node->right));
	node->max_end = max_size(entry_end(entry_of_cold(node)),
				 max_size(max_end(node->left), max_end(node->right)));
	return node;
}

static struct entry_cold *rotate_left(struct entry_cold *node)
{
	struct entry_cold *top = node->right;

	node->right = top->left;
	top->left = update(node);
	return update(top);
}

static struct entry_cold *rotate_right(struct entry_cold *node)
{
	struct entry_cold *top = node->left;

	node->left = top->right;
	top->right = update(node);
	return update(top);
}

static inline struct entry_cold *balance(struct entry_cold *node)
{
	struct entry_cold *left = node->left, *right = node->right;

	if (left && left->height > height(right) + 1) {
		if (left->right && left->right->height > height(left->left))
			node->left = rotate_left(left);
		return rotate_right(node);
	}
	if (right && right->height > height(left) + 1) {
		if (right->left && right->left->height > height(right->right))
			node->right = rotate_right(right);
		return rotate_left(node);
	}
	return update(node);
}

/*
 * Restores the balance and max_end along a path, from its deepest link up. It stops at the
 * first subtree whose height and max_end are as before, since nothing above it changes.
 */
static void rebalance(struct entry_cold **path[], unsigned int depth)
{
	while (depth--) {
		struct entry_cold *node = *path[depth];
		uintptr_t old_end = node->max_end;
		int old_height = node->height;

		node = balance(node);
		*path[depth] = node;
		if (node->height == old_height && node->max_end == old_end)
			return;
	}
}

/* Returns the link that points to @entry, or would. The links above it go in @path. */
static struct entry_cold **descend(struct entry_cold **link, const struct entry *entry,
				   struct entry_cold **path[], unsigned int *depth)
{
	const struct entry_cold *node = cold_of(entry);
	const struct tree_place place = place_of(entry);
	unsigned int steps = 0;

	while (*link && *link != node) {
		path[steps++] = link;
		link = precedes(place, entry_of_cold(*link)) ? &(*link)->left : &(*link)->right;
	}
	*depth = steps;
	return link;
}

void usrc_tree_insert(struct entry_cold **root, struct entry *entry)
{
	struct entry_cold **path[MAX_HEIGHT], *node = cold_of(entry);
	unsigned int depth;

	node->left = NULL;
	node->right = NULL;
	*descend(root, entry, path, &depth) = update(node);
	rebalance(path, depth);
}

static struct entry_cold *remove_first(struct entry_cold **link)
{
	struct entry_cold **path[MAX_HEIGHT], *first;
	unsigned int depth = 0;

	for (; (*link)->left; link = &(*link)->left)
		path[depth++] = link;
	first = *link;
	*link = first->right;
	rebalance(path, depth);
	return first;
}

void usrc_tree_remove(struct entry_cold **root, struct entry *entry)
{
	struct entry_cold **path[MAX_HEIGHT], **link, *next, *node = cold_of(entry);
	unsigned int depth;

	link = descend(root, entry, path, &depth);
	if (node->right) {
		next = remove_first(&node->right);
		next->left = node->left;
		next->right = node->right;
		*link = balance(next);
	} else {
		*link = node->left;
	}
	rebalance(path, depth);
}

/* It visits the nodes in order, but skips each subtree that ends too soon or lies before @after. */
struct entry *usrc_tree_next(struct entry_cold *root, uintptr_t start, uintptr_t end,
			     struct tree_place after)
{
	struct entry_cold *waiting[MAX_HEIGHT], *node = root;
	unsigned int depth = 0;

	for (;;) {
		struct entry *entry;

		while (node && node->max_end > start) {
			if (precedes(after, entry_of_cold(node))) {
				waiting[depth++] = node;
				node = node->left;
			} else {
				node = node->right;
			}
		}
		if (!depth)
			return NULL;
		node = waiting[--depth];
		entry = entry_of_cold(node);
		if (entry_start(entry) >= end)
			return NULL;
		if (entry_end(entry) > start)
			return entry;
		node = node->right;
	}
}
