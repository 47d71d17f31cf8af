// SPDX-License-Identifier: GPL-2.0-only
/* The owner's side of windows: taking a grant's pages out of every peer that maps them. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "grant/window_set.h"

/**
 * usrcache_window_set_alloc() - Make an empty set
 *
 * Return: The set, which is freed with kfree(), or NULL.
 */
struct usrcache_window_set *usrcache_window_set_alloc(void)
{
	struct usrcache_window_set *set = kmalloc(sizeof(*set), GFP_KERNEL_ACCOUNT);

	if (!set)
		return NULL;
	address_space_init_once(&set->mapping);
	set->mapping.a_ops = &empty_aops;
	init_rwsem(&set->lock);
	INIT_LIST_HEAD(&set->list);
	atomic_set(&set->count, 0);
	return set;
}

/**
 * usrcache_announce_revocation() - Tell peers that something that they map has ended
 * @links: A list of &struct usrcache_window_link, whose lock is held, and may sleep.
 */
void usrcache_announce_revocation(struct list_head *links)
{
	/* No value is used twice, so several owners can write one peer's page with no lock. */
	static atomic64_t revocations;
	struct usrcache_window_link *link;

	list_for_each_entry(link, links, node) {
		WRITE_ONCE(link->page->revocations, atomic64_inc_return(&revocations));
		cond_resched();
	}
}

/**
 * usrcache_window_set_close() - Tell the peers that a grant has ended, and unmap its pages
 * @set: The windows of a grant that has just ended, so that no new fault maps a page.
 */
void usrcache_window_set_close(struct usrcache_window_set *set)
{
	/* This also waits for the faults that found the grant alive. */
	down_write(&set->lock);
	usrcache_announce_revocation(&set->list);
	up_write(&set->lock);
	unmap_mapping_range(&set->mapping, 0, 0, 1);
}
