// SPDX-License-Identifier: GPL-2.0-only
/* An open of the device, from open() to release(), and the page that it shows. */
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "account.h"
#include "compat.h"
#include "context.h"
#include "events.h"
#include "watch.h"

static DEFINE_XARRAY_ALLOC(contexts);

/* The result lasts until rcu_read_unlock(). */
struct usrcache_context *usrcache_context_find(u32 number)
{
	return xa_load(&contexts, number);
}

static void context_free(struct usrcache_context *ctx)
{
	mutex_lock(&ctx->mutex);
	usrcache_watch_destroy_all(ctx);
	mutex_unlock(&ctx->mutex);
	/* With the notifiers and grants gone, only the work itself can queue it again. */
	cancel_delayed_work_sync(&ctx->work);

	xa_erase(&contexts, ctx->number);
	xa_destroy(&ctx->grants);
	xa_destroy(&ctx->watches);
	free_page((unsigned long)ctx->page);
	/* Before mmdrop(): the next mm at this address must not find the account. */
	usrcache_account_put(ctx->account);
	put_pid(ctx->owner);
	mmdrop(ctx->mm);
	usrcache_count(ctx, USRCACHE_OPENS, -1);
	kfree_rcu(ctx, rcu);
}

static void context_free_work(struct work_struct *work)
{
	context_free(container_of(work, struct usrcache_context, free_work));
}

void usrcache_context_exit(void)
{
	/* A failed xa_alloc() can leave an empty node behind. */
	xa_destroy(&contexts);
}

int usrcache_open(struct inode *inode, struct file *file)
{
	struct usrcache_context *ctx;

	if (!current->mm)
		return -EPERM;

	ctx = kzalloc(sizeof(*ctx), GFP_KERNEL_ACCOUNT);
	if (!ctx)
		return -ENOMEM;
	ctx->page = (void *)get_zeroed_page(GFP_KERNEL_ACCOUNT);
	if (!ctx->page)
		goto err_free;
	ctx->account = usrcache_account_get(current->mm);
	if (!ctx->account)
		goto err_page;
	/* All that a token can reach from here is the grants. */
	xa_init_flags(&ctx->grants, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	if (xa_alloc(&contexts, &ctx->number, ctx, xa_limit_32b, GFP_KERNEL))
		goto err_account;

	ctx->mm = current->mm;
	mmgrab(ctx->mm);
	ctx->owner = get_pid(task_tgid(current));
	INIT_DELAYED_WORK(&ctx->work, usrcache_settle_work);
	INIT_WORK(&ctx->free_work, context_free_work);
	init_waitqueue_head(&ctx->readers);
	mutex_init(&ctx->mutex);
	xa_init_flags(&ctx->watches, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	spin_lock_init(&ctx->lock);
	INIT_LIST_HEAD(&ctx->suspects);
	INIT_LIST_HEAD(&ctx->dying);
	INIT_LIST_HEAD(&ctx->dead);
	usrcache_count(ctx, USRCACHE_OPENS, 1);

	file->private_data = ctx;
	return stream_open(inode, file);

err_account:
	usrcache_account_put(ctx->account);
err_page:
	free_page((unsigned long)ctx->page);
err_free:
	kfree(ctx);
	return -ENOMEM;
}

int usrcache_release(struct inode *inode, struct file *file)
{
	struct usrcache_context *ctx = file->private_data;

	/*
	 * Removing a notifier waits, unkillably, for the owner's invalidations.
	 * Someone who was merely handed the descriptor must not be made to.
	 */
	if (usrcache_is_owner(ctx) || !atomic_read(&ctx->mm->mm_users))
		context_free(ctx);
	else
		queue_work(usrcache_wq, &ctx->free_work);
	return 0;
}

static vm_fault_t page_fault(struct vm_fault *vmf)
{
	struct usrcache_context *ctx = vmf->vma->vm_file->private_data;

	vmf->page = virt_to_page(ctx->page);
	get_page(vmf->page);
	return 0;
}

static const struct vm_operations_struct page_ops = {
	.fault = page_fault,
};

int usrcache_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!usrcache_is_owner(file->private_data))
		return -EPERM;
	if (vma->vm_pgoff || vma_pages(vma) != 1 || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (vma->vm_flags & (VM_WRITE | VM_EXEC))
		return -EACCES;

	/* VM_IO keeps GUP out, and MADV_DOFORK from undoing VM_DONTCOPY. */
	vm_flags_mod(vma, VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP,
		     VM_MAYWRITE | VM_MAYEXEC);
	vma->vm_ops = &page_ops;
	return 0;
}
