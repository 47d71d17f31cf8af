/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_WINDOW_SET_H
#define USRCACHE_WINDOW_SET_H

#include <linux/fs.h>
#include <linux/rwsem.h>
#include <linux/usrcache.h>

/**
 * struct usrcache_window_set - All the windows, which are peers' mappings, of one grant
 * @mapping: Shared by their files. Only its tree of mappings is used.
 * @lock: Guards @list. A fault holds it for reading from when it looks at the grant
 *        until its page table entry is in.
 * @list: The windows, as &struct usrcache_window_link.
 * @count: How many there are.
 */
struct usrcache_window_set {
	struct address_space mapping;
	struct rw_semaphore lock;
	struct list_head list;
	atomic_t count;
};

/**
 * struct usrcache_window_link - A window's place in its set
 * @node: In the set's list.
 * @page: The page of the peer's open, where it hears that the grant has ended.
 */
struct usrcache_window_link {
	struct list_head node;
	struct usrcache_page *page;
};

struct usrcache_window_set *usrcache_window_set_alloc(void);
void usrcache_announce_revocation(struct list_head *links);
void usrcache_window_set_close(struct usrcache_window_set *set);

#endif
