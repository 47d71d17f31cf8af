// SPDX-License-Identifier: GPL-2.0-only
/* See other_driver.h. It lets root stall any invalidation, so it is for test machines only. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/semaphore.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "other_driver.h"

struct other {
	/* Guards the four fields after it. Callbacks read @range, which is fixed while they can run. */
	struct mutex registration;
	struct mm_struct *mm;
	struct other_notifier range;
	struct mmu_notifier plain;
	struct mmu_interval_notifier interval;

	/* A semaphore, since it is held between system calls and its wait has a time limit. */
	struct semaphore lock;
	unsigned long ignored;
	atomic_t pages_to_allocate;

	atomic_t unended;
	atomic_t calls, waiting, timeouts, could_reclaim, lone_ends;
};

/* The pages are charged to the caller's cgroup, so that a test can make them scarce. */
static void allocate(unsigned int nr)
{
	struct page *page, *next;
	LIST_HEAD(pages);

	while (nr-- && (page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)))
		list_add(&page->lru, &pages);
	list_for_each_entry_safe(page, next, &pages, lru) {
		list_del(&page->lru);
		__free_page(page);
	}
}

static void invalidate(struct other *other, const struct mmu_notifier_range *range)
{
	int err;

	if (!mmu_notifier_range_blockable(range) || range->event == MMU_NOTIFY_RELEASE ||
	    range->start == READ_ONCE(other->ignored))
		return;
	atomic_inc(&other->calls);
	if (!(current->flags & PF_MEMALLOC))
		atomic_inc(&other->could_reclaim);

	atomic_inc(&other->waiting);
	err = down_timeout(&other->lock, OTHER_TIMEOUT * HZ);
	atomic_dec(&other->waiting);
	if (err) {
		atomic_inc(&other->timeouts);
		return;
	}
	allocate(atomic_xchg(&other->pages_to_allocate, 0));
	up(&other->lock);
}

static int plain_start(struct mmu_notifier *plain, const struct mmu_notifier_range *range)
{
	struct other *other = container_of(plain, struct other, plain);

	atomic_inc(&other->unended);
	if (range->start < other->range.start + other->range.len && range->end > other->range.start)
		invalidate(other, range);
	return 0;
}

static void plain_end(struct mmu_notifier *plain, const struct mmu_notifier_range *range)
{
	struct other *other = container_of(plain, struct other, plain);

	if (atomic_dec_if_positive(&other->unended) < 0)
		atomic_inc(&other->lone_ends);
}

static const struct mmu_notifier_ops plain_ops = {
	.invalidate_range_start = plain_start,
	.invalidate_range_end = plain_end,
};

static bool interval_invalidate(struct mmu_interval_notifier *interval,
				const struct mmu_notifier_range *range, unsigned long seq)
{
	mmu_interval_set_seq(interval, seq);
	invalidate(container_of(interval, struct other, interval), range);
	return true;
}

static const struct mmu_interval_notifier_ops interval_ops = {
	.invalidate = interval_invalidate,
};

static int add_notifier(struct other *other, const struct other_notifier *range)
{
	int err;

	if (other->mm)
		return -EBUSY;
	other->range = *range;
	other->plain.ops = &plain_ops;
	/* The last notifier may have gone between a start and its end. */
	atomic_set(&other->unended, 0);
	if (range->is_interval)
		err = mmu_interval_notifier_insert(&other->interval, current->mm, range->start,
						   range->len, &interval_ops);
	else
		err = mmu_notifier_register(&other->plain, current->mm);
	if (!err)
		other->mm = current->mm;
	return err;
}

static void remove_notifier(struct other *other)
{
	if (!other->mm)
		return;
	if (other->range.is_interval)
		mmu_interval_notifier_remove(&other->interval);
	else
		mmu_notifier_unregister(&other->plain, other->mm);
	other->mm = NULL;
}

static int copy_counts(struct other *other, void __user *to)
{
	const struct other_counts counts = {
		.calls = atomic_read(&other->calls),
		.waiting = atomic_read(&other->waiting),
		.timeouts = atomic_read(&other->timeouts),
		.could_reclaim = atomic_read(&other->could_reclaim),
		.lone_ends = atomic_read(&other->lone_ends),
	};

	return copy_to_user(to, &counts, sizeof(counts)) ? -EFAULT : 0;
}

static long other_ioctl(struct file *file, unsigned int command, unsigned long arg)
{
	struct other *other = file->private_data;
	struct other_notifier range;
	int err;

	switch (command) {
	case OTHER_REGISTER:
		if (copy_from_user(&range, (void __user *)arg, sizeof(range)))
			return -EFAULT;
		mutex_lock(&other->registration);
		err = add_notifier(other, &range);
		mutex_unlock(&other->registration);
		return err;
	case OTHER_UNREGISTER:
		mutex_lock(&other->registration);
		remove_notifier(other);
		mutex_unlock(&other->registration);
		return 0;
	case OTHER_LOCK:
		err = down_timeout(&other->lock, OTHER_TIMEOUT * HZ);
		if (!err)
			WRITE_ONCE(other->ignored, arg);
		return err;
	case OTHER_UNLOCK:
		WRITE_ONCE(other->ignored, 0);
		up(&other->lock);
		return 0;
	case OTHER_ALLOCATE:
		atomic_set(&other->pages_to_allocate, arg);
		return 0;
	case OTHER_COUNTS:
		return copy_counts(other, (void __user *)arg);
	}
	return -ENOTTY;
}

static int other_open(struct inode *inode, struct file *file)
{
	struct other *other = kzalloc(sizeof(*other), GFP_KERNEL);

	if (!other)
		return -ENOMEM;
	mutex_init(&other->registration);
	sema_init(&other->lock, 1);
	file->private_data = other;
	return 0;
}

static int other_release(struct inode *inode, struct file *file)
{
	remove_notifier(file->private_data);
	kfree(file->private_data);
	return 0;
}

static const struct file_operations other_fops = {
	.owner = THIS_MODULE,
	.open = other_open,
	.release = other_release,
	.unlocked_ioctl = other_ioctl,
};

static struct miscdevice other_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = OTHER_NAME,
	.fops = &other_fops,
	.mode = 0600,
};
module_misc_device(other_device);

MODULE_DESCRIPTION("Another driver's MMU notifiers, for the tests of usrcache");
MODULE_LICENSE("GPL");
