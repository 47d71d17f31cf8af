// SPDX-License-Identifier: MIT
#include "cache/tree.h"

static bool precedes(const struct entry *a, const struct entry *b)
{
	return entry_start(a) != entry_start(b) ? entry_start(a) < entry_start(b) : a->id < b->id;
}

static int height(const struct entry *node)
{
	return node ? node->height : 0;
}

static uintptr_t max_end(const struct entry *node)
{
	return node ? node->max_end : 0;
}

static struct entry *update(struct entry *node)
{
	node->height = 1 + max_size(height(node->left), height(node->right));
	node->max_end = max_size(entry_end(node),
				 max_size(max_end(node->left), max_end(node->right)));
	return node;
}

static struct entry *rotate_left(struct entry *node)
{
	struct entry *top = node->right;

	node->right = top->left;
	top->left = update(node);
	return update(top);
}

static struct entry *rotate_right(struct entry *node)
{
	struct entry *top = node->left;

	node->left = top->right;
	top->right = update(node);
	return update(top);
}

static struct entry *balance(struct entry *node)
{
	struct entry *left = node->left, *right = node->right;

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

void usrc_tree_insert(struct entry **root, struct entry *entry)
{
	struct entry *node = *root;

	if (!node) {
		entry->left = NULL;
		entry->right = NULL;
		*root = update(entry);
		return;
	}
	usrc_tree_insert(precedes(entry, node) ? &node->left : &node->right, entry);
	*root = balance(node);
}

static struct entry *remove_first(struct entry **root)
{
	struct entry *node = *root, *first;

	if (!node->left) {
		*root = node->right;
		return node;
	}
	first = remove_first(&node->left);
	*root = balance(node);
	return first;
}

void usrc_tree_remove(struct entry **root, struct entry *entry)
{
	struct entry *node = *root;

	if (node != entry) {
		usrc_tree_remove(precedes(entry, node) ? &node->left : &node->right, entry);
	} else if (entry->right) {
		node = remove_first(&entry->right);
		node->left = entry->left;
		node->right = entry->right;
	} else {
		*root = entry->left;
		return;
	}
	*root = balance(node);
}

struct entry *usrc_tree_next(struct entry *root, uintptr_t start, uintptr_t end,
			     const struct entry *after)
{
	for (struct entry *node = root; node && node->max_end > start; node = node->right) {
		struct entry *found;

		if (after && !precedes(after, node))
			continue;
		found = usrc_tree_next(node->left, start, end, after);
		if (found || entry_start(node) >= end)
			return found;
		if (entry_end(node) > start)
			return node;
	}
	return NULL;
}
