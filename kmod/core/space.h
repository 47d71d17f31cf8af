/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_SPACE_H
#define USRCACHE_SPACE_H

#include <linux/interval_tree.h>
#include <linux/mmu_notifier.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <linux/wait.h>

/* Enough for most processes. One that has more at once gets them from kmalloc(). */
#define USRCACHE_BUILTIN_INVALIDATIONS 4

struct usrcache_sharer;
struct usrcache_space;
struct usrcache_watch;

/**
 * struct usrcache_invalidation - A change to the page tables that is in progress
 * @node: In the space's list of active invalidations.
 * @next_spare: While the record is not in use, the next such.
 * @range: The notifier's argument, by which the end finds its start. It is only
 *         compared: if the end never comes, it dangles.
 * @task: Who makes the change. It too is only compared.
 * @start: The first address.
 * @end: The address after the last.
 * @seq: Numbers the address space's invalidations in the order that they began.
 * @event: What kind of change it is.
 */
struct usrcache_invalidation {
	union {
		struct list_head node;
		struct usrcache_invalidation *next_spare;
	};
	const struct mmu_notifier_range *range;
	const struct task_struct *task;
	unsigned long start;
	unsigned long end;
	u64 seq;
	enum mmu_notifier_event event;
};

/*
 * Called for each range in the tree that an invalidation overlaps, before the page
 * tables change, in any task, with the space's lock held. A long walk drops the lock and
 * goes back a little, so a second call for the same range must change nothing.
 */
typedef void (*usrcache_invalidate_fn)(struct interval_tree_node *range,
				       const struct usrcache_invalidation *inv);

/**
 * struct usrcache_sharer_ops - What the notifier calls in an address space that uses shares
 * @invalidate: Hears of every invalidation before the page tables change. The space's lock
 *              is held, and may be dropped meanwhile if the caller may sleep.
 * @clear_young: Tells whether peers have used a range since the last call. A page table's
 *               lock is held, and the space's lock is not.
 * @free: The space is being freed.
 */
struct usrcache_sharer_ops {
	void (*invalidate)(struct usrcache_sharer *sharer, const struct usrcache_invalidation *inv,
			   bool may_sleep);
	bool (*clear_young)(struct usrcache_sharer *sharer, unsigned long start, unsigned long end);
	void (*free)(struct usrcache_sharer *sharer);
};

/**
 * struct usrcache_space - All that the opens of one address space have in common
 * @notifier: The MMU notifier. Its reference count is this struct's, and it holds
 *            the mm_struct.
 * @mm: The address space. RHEL 8 has no such field in the notifier.
 * @invalidate: Hears of each invalidation of a range.
 * @lock: Guards what follows, up to @charge_lock, and the state of every watch in
 *        the address space. Without shares it is the only lock that the notifier takes.
 * @ranges: The range of every watch, dead or alive.
 * @seq: The number of the latest invalidation.
 * @active: The invalidations that have begun and not ended, oldest first.
 * @spare: A stack of the records that are not in use.
 * @nr_unrecorded: Active invalidations for which no record could be allocated.
 *                 They are taken to overlap everything.
 * @unrecorded_seq: None of those has a lower number.
 * @ended: Woken when an invalidation ends.
 * @builtin: The first records.
 * @sharer: NULL until the address space shares or attaches something. It is set once,
 *          with release ordering, so it can be read without the lock too.
 * @sharer_ops: Its callbacks, which are set before it.
 * @unpin_queue: Dead watches whose unpinning has been put off: see watch/unpin.c.
 * @unpinning: The one that has left that queue and is being unpinned, or NULL.
 * @charge_lock: Serialises the charging of watches. Only the owner's tasks take it.
 * @unpin_lock: Held to take a watch from @unpin_queue, and until it is unpinned. It nests
 *              inside a context's mutex, and its holder never waits for the address space.
 * @nr_watches: Charged watches. It rises only under @charge_lock.
 * @nr_pages: Charged pages. It rises only under @charge_lock.
 * @nr_grants: Charged grants and shares.
 * @nr_attachments: Charged attachments to its shares.
 * @serial: Makes the ids of watches differ between opens, and over time.
 */
struct usrcache_space {
	struct mmu_notifier notifier;
	struct mm_struct *mm;
	usrcache_invalidate_fn invalidate;

	spinlock_t lock;	/* see above */
	struct rb_root_cached ranges;
	u64 seq;
	struct list_head active;
	struct usrcache_invalidation *spare;
	unsigned int nr_unrecorded;
	u64 unrecorded_seq;
	wait_queue_head_t ended;
	struct usrcache_invalidation builtin[USRCACHE_BUILTIN_INVALIDATIONS];
	struct usrcache_sharer *sharer;
	const struct usrcache_sharer_ops *sharer_ops;
	struct list_head unpin_queue;
	const struct usrcache_watch *unpinning;

	struct mutex charge_lock;	/* see above */
	struct mutex unpin_lock;	/* see above */
	atomic_long_t nr_watches;
	atomic_long_t nr_pages;
	atomic_long_t nr_grants;
	atomic_long_t nr_attachments;
	atomic_t serial;
};

/**
 * struct usrcache_walk - A walk through the ranges that overlap [@first, @last]
 * @first: The first address. It advances when the lock is dropped.
 * @last: The last address.
 * @steps: The work done since the lock was taken. A caller adds what it does itself.
 */
struct usrcache_walk {
	unsigned long first;
	unsigned long last;
	unsigned int steps;
};

void usrcache_space_exit(void);

struct usrcache_space *usrcache_space_get(usrcache_invalidate_fn invalidate);
struct usrcache_space *usrcache_space_hold(struct usrcache_space *space);
void usrcache_space_put(struct usrcache_space *space);

struct interval_tree_node *usrcache_space_next(struct usrcache_space *space,
					       struct interval_tree_node *range,
					       struct usrcache_walk *walk);

u64 usrcache_space_ended_seq(struct usrcache_space *space, const struct interval_tree_node *range);
int usrcache_space_wait(struct usrcache_space *space, const struct interval_tree_node *range,
			u64 seq);
bool usrcache_space_is_munmap(struct usrcache_space *space,
			      const struct usrcache_invalidation *inv);

#endif
