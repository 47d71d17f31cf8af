// SPDX-License-Identifier: GPL-2.0-only
/*
 * The limits. All opens by one address space share an account, so opening the
 * device again gains nothing.
 *
 * Pins have a budget of their own, the size of RLIMIT_MEMLOCK. The kernel's
 * counters will not do: pinned_vm would halve what verbs may register,
 * locked_vm makes mmap() fail under mlockall(), and the user's counter is
 * shared by all ranks of a job.
 */
#include <linux/capability.h>
#include <linux/hashtable.h>
#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "account.h"

unsigned int usrcache_max_watches = 1 << 20;
module_param_named(max_watches, usrcache_max_watches, uint, 0644);
MODULE_PARM_DESC(max_watches, "Watches that one address space may have (default 1048576)");

unsigned int usrcache_max_overlap = 1024;
module_param_named(max_overlap, usrcache_max_overlap, uint, 0644);
MODULE_PARM_DESC(max_overlap, "Watches that may cover one address (default 1024)");

static unsigned int max_grants = 1 << 20;
module_param(max_grants, uint, 0644);
MODULE_PARM_DESC(max_grants, "Grants that one address space may have (default 1048576)");

struct usrcache_account {
	struct kref ref;
	struct hlist_node node;		/* accounts_lock */
	struct mm_struct *mm;		/* only a key: each context holds the mm */

	struct mutex lock;		/* never held while waiting for the mm */
	struct rb_root_cached ranges;	/* lock */
	unsigned int nr_watches;	/* lock */
	atomic_long_t nr_pages;		/* rises only under lock */
	atomic_long_t nr_grants;
};

static DEFINE_MUTEX(accounts_lock);
static DEFINE_HASHTABLE(accounts, 8);

struct usrcache_account *usrcache_account_get(struct mm_struct *mm)
{
	struct usrcache_account *account, *fresh;

	/* Outside the lock, which one cgroup's reclaim must not hold up for all. */
	fresh = kzalloc(sizeof(*fresh), GFP_KERNEL_ACCOUNT);
	if (!fresh)
		return NULL;
	kref_init(&fresh->ref);
	fresh->mm = mm;
	mutex_init(&fresh->lock);
	fresh->ranges = RB_ROOT_CACHED;

	mutex_lock(&accounts_lock);
	hash_for_each_possible(accounts, account, node, (unsigned long)mm) {
		if (account->mm == mm) {
			kref_get(&account->ref);
			mutex_unlock(&accounts_lock);
			kfree(fresh);
			return account;
		}
	}
	hash_add(accounts, &fresh->node, (unsigned long)mm);
	mutex_unlock(&accounts_lock);
	return fresh;
}

static void account_release(struct kref *ref)
{
	struct usrcache_account *account = container_of(ref, struct usrcache_account, ref);

	hash_del(&account->node);
	WARN_ON_ONCE(account->nr_watches || atomic_long_read(&account->nr_pages) ||
		     atomic_long_read(&account->nr_grants));
	kfree(account);
}

void usrcache_account_put(struct usrcache_account *account)
{
	mutex_lock(&accounts_lock);
	kref_put(&account->ref, account_release);
	mutex_unlock(&accounts_lock);
}

static int check_pages(struct usrcache_account *account, unsigned long nr_pages)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	if (nr_pages > totalram_pages())
		return -EFBIG;
	if (atomic_long_read(&account->nr_pages) + nr_pages <= limit || capable(CAP_IPC_LOCK))
		return 0;
	return nr_pages > limit ? -EFBIG : -EDQUOT;
}

#define for_each_range(node, account, first, last)				\
	for (node = interval_tree_iter_first(&(account)->ranges, first, last);	\
	     node; node = interval_tree_iter_next(node, first, last))

static unsigned int depth_at(struct usrcache_account *account, unsigned long addr)
{
	struct interval_tree_node *node;
	unsigned int depth = 0;

	for_each_range(node, account, addr, addr)
		depth++;
	return depth;
}

/*
 * Every watch over an address is a callback in each invalidation there, which
 * may be another user's truncate() or kswapd's.
 */
static int check_overlap(struct usrcache_account *account, const struct interval_tree_node *range)
{
	unsigned int limit = READ_ONCE(usrcache_max_overlap), bound = 0;
	struct interval_tree_node *node;

	lockdep_assert_held(&account->lock);

	/* Depth rises only where a range starts, so count only when it might matter. */
	for_each_range(node, account, range->start, range->last) {
		if (++bound < limit)
			continue;
		bound = depth_at(account, max(node->start, range->start));
		if (bound >= limit)
			return -EMLINK;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return limit ? 0 : -EMLINK;
}

/* Charges a watch and its pages, which are uncharged separately. */
int usrcache_account_charge(struct usrcache_account *account, struct interval_tree_node *range)
{
	unsigned long nr_pages = ((range->last - range->start) >> PAGE_SHIFT) + 1;
	int err;

	if (mutex_lock_killable(&account->lock))
		return -EINTR;
	err = check_pages(account, nr_pages);
	if (!err && account->nr_watches >= READ_ONCE(usrcache_max_watches))
		err = -ENOSPC;
	if (!err)
		err = check_overlap(account, range);
	if (!err) {
		interval_tree_insert(range, &account->ranges);
		account->nr_watches++;
		atomic_long_add(nr_pages, &account->nr_pages);
	}
	mutex_unlock(&account->lock);
	return err;
}

void usrcache_account_uncharge_pages(struct usrcache_account *account, unsigned long nr_pages)
{
	atomic_long_sub(nr_pages, &account->nr_pages);
}

void usrcache_account_uncharge_watch(struct usrcache_account *account,
				     struct interval_tree_node *range)
{
	mutex_lock(&account->lock);
	interval_tree_remove(range, &account->ranges);
	account->nr_watches--;
	mutex_unlock(&account->lock);
}

int usrcache_account_charge_grant(struct usrcache_account *account)
{
	if (atomic_long_inc_return(&account->nr_grants) <= READ_ONCE(max_grants))
		return 0;
	usrcache_account_uncharge_grant(account);
	return -ENOSPC;
}

void usrcache_account_uncharge_grant(struct usrcache_account *account)
{
	atomic_long_dec(&account->nr_grants);
}
