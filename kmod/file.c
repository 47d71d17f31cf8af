// SPDX-License-Identifier: GPL-2.0-only
/* An open of the device, from open() to release(), and the page that it shows. */
#include <linux/pid.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "file.h"
#include "parts.h"
#include "watch/lifetime.h"
#include "watch/worker.h"

static void context_free(struct usrcache_context *ctx)
{
	mutex_lock(&ctx->mutex);
	usrcache_shares_remove(ctx);
	usrcache_watch_destroy_all(ctx);
	mutex_unlock(&ctx->mutex);
	/* With the watches and grants gone, only the work itself can queue it again. */
	cancel_delayed_work_sync(&ctx->work);

	usrcache_context_remove(ctx);
	xa_destroy(&ctx->grants);
	xa_destroy(&ctx->watches);
	usrcache_gates_destroy(ctx);
	free_page((unsigned long)ctx->page);
	usrcache_space_put(ctx->space);
	put_pid(ctx->owner);
	usrcache_count(&ctx->counts, USRCACHE_OPENS, -1);
	kfree_rcu(ctx, rcu);
}

static void context_free_work(struct work_struct *work)
{
	context_free(container_of(work, struct usrcache_context, free_work));
}

/**
 * usrcache_open() - Make a context for the current address space
 * @inode: The device.
 * @file: The new open.
 *
 * Return: 0, -ENOMEM, or -EPERM for a task that has no address space.
 */
int usrcache_open(struct inode *inode, struct file *file)
{
	struct usrcache_context *ctx;
	int err = -ENOMEM;

	if (!current->mm)
		return -EPERM;

	/* Any padding rounds this up to two pages, which pays for its own and for its gates. */
	ctx = kzalloc(sizeof(*ctx) + mapped_page_padding(), GFP_KERNEL_ACCOUNT);
	if (!ctx)
		return -ENOMEM;
	ctx->page = (void *)get_zeroed_page(can_map_charged_pages() ? GFP_KERNEL_ACCOUNT : GFP_KERNEL);
	if (!ctx->page)
		goto err_free;
	ctx->space = usrcache_space_get(usrcache_watch_invalidate);
	if (IS_ERR(ctx->space)) {
		err = PTR_ERR(ctx->space);
		goto err_page;
	}
	/* Once the context has a number, a token can reach this table, and nothing else. */
	xa_init_flags(&ctx->grants, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	err = usrcache_context_add(ctx);
	if (err)
		goto err_space;

	ctx->mm = current->mm;
	ctx->owner = get_pid(task_tgid(current));
	INIT_DELAYED_WORK(&ctx->work, usrcache_worker);
	INIT_WORK(&ctx->free_work, context_free_work);
	init_waitqueue_head(&ctx->readers);
	mutex_init(&ctx->mutex);
	xa_init_flags(&ctx->watches, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&ctx->shares);
	INIT_LIST_HEAD(&ctx->suspects);
	INIT_LIST_HEAD(&ctx->dying);
	INIT_LIST_HEAD(&ctx->dead);
	usrcache_count(&ctx->counts, USRCACHE_OPENS, 1);

	file->private_data = ctx;
	return stream_open(inode, file);

err_space:
	usrcache_space_put(ctx->space);
err_page:
	free_page((unsigned long)ctx->page);
err_free:
	kfree(ctx);
	return err;
}

/**
 * usrcache_release() - Free a context, with all that it owns
 * @inode: The device.
 * @file: The open, after its last close.
 *
 * Return: 0.
 */
int usrcache_release(struct inode *inode, struct file *file)
{
	struct usrcache_context *ctx = file->private_data;

	/*
	 * Teardown takes time in proportion to the owner's watches, and cannot be killed.
	 * A process that was merely handed the descriptor leaves it to a worker.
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

/**
 * usrcache_mmap() - Map the context's page, read-only
 * @file: The open.
 * @vma: The new mapping.
 *
 * Return: 0, -EPERM, -EINVAL or -EACCES.
 */
int usrcache_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!usrcache_is_owner(file->private_data))
		return -EPERM;
	if (vma->vm_pgoff || vma_pages(vma) != 1 || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (vma->vm_flags & (VM_WRITE | VM_EXEC))
		return -EACCES;

	/* VM_IO keeps MADV_DOFORK from undoing VM_DONTCOPY. */
	vm_flags_mod(vma, VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP,
		     VM_MAYWRITE | VM_MAYEXEC);
	vma->vm_ops = &page_ops;
	return 0;
}
