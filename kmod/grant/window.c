// SPDX-License-Identifier: GPL-2.0-only
/*
 * A window is a peer's mapping of a grant.
 *
 * The owner's pin is what keeps the pages. Entries are made only by the fault
 * handler, and are all taken away before the grant lets go of its watch.
 *
 * Each window has a file that never gets a descriptor.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "compat.h"
#include "grant/entries.h"
#include "grant/grant.h"
#include "grant/window.h"

/* The limit for one grant, whose owner has to unmap each of them. */
#define MAX_WINDOWS 4096

struct window {
	struct usrcache_grant *grant;
	struct usrcache_window_link link;	/* we hold a reference to its page */
};

/*
 * Maps one of the grant's pages. It does not wait for a suspect to be compared, since
 * that needs the owner's mmap lock, and we hold the peer's.
 */
static vm_fault_t window_fault(struct vm_fault *vmf)
{
	const struct window *window = vmf->vma->vm_file->private_data;
	struct usrcache_grant *grant = window->grant;
	struct usrcache_watch *watch;
	vm_fault_t ret = VM_FAULT_SIGBUS;
	struct page *page = NULL;
	int err;

	if (vmf->pgoff >= grant->len >> PAGE_SHIFT)
		return VM_FAULT_SIGBUS;
	err = usrcache_entries_prepare(vmf->vma, vmf->address);
	if (err)
		return vmf_error(err);

	down_read(&grant->windows->lock);
	read_lock(&grant->lock);
	watch = usrcache_grant_watch(grant);
	if (watch)
		page = usrcache_pinned_page(&watch->pages.pins,
					    (grant->offset >> PAGE_SHIFT) + vmf->pgoff);
	read_unlock(&grant->lock);
	if (page)
		ret = vmf_insert_pfn(vmf->vma, vmf->address, page_to_pfn(page));
	up_read(&grant->windows->lock);
	return ret;
}

static const struct vm_operations_struct window_vm_ops = {
	.fault = window_fault,
};

/* Sets a window's mapping up. remap_file_pages() calls this too, with any offset. */
static int window_mmap(struct file *file, struct vm_area_struct *vma)
{
	return usrcache_entries_mmap(file, vma, &window_vm_ops);
}

static int window_release(struct inode *inode, struct file *file)
{
	struct window *window = file->private_data;
	struct usrcache_window_set *windows = window->grant->windows;

	down_write(&windows->lock);
	list_del(&window->link.node);
	up_write(&windows->lock);
	atomic_dec(&windows->count);
	put_page(virt_to_page(window->link.page));
	/* The address_space may be freed with the grant, and the file outlives this call. */
	file->f_mapping = inode->i_mapping;
	usrcache_grant_put(window->grant);
	kfree(window);
	return 0;
}

static const struct file_operations window_fops = {
	.owner = THIS_MODULE,
	.mmap = window_mmap,
	.release = window_release,
};

static struct file *window_create(struct usrcache_context *ctx, struct usrcache_grant *grant)
{
	int flags = grant->rights & USRCACHE_GRANT_WRITE ? O_RDWR : O_RDONLY;
	struct usrcache_window_set *windows = grant->windows;
	struct window *window;
	struct file *file;

	if (!atomic_add_unless(&windows->count, 1, MAX_WINDOWS))
		return ERR_PTR(-EMLINK);
	/* It keeps the open's page, perhaps after the open has gone. */
	window = kmalloc(sizeof(*window) + mapped_page_padding(), GFP_KERNEL_ACCOUNT);
	file = window ? anon_inode_getfile("[usrcache]", &window_fops, window, flags) :
			ERR_PTR(-ENOMEM);
	if (IS_ERR(file)) {
		kfree(window);
		atomic_dec(&windows->count);
		return file;
	}
	file->f_mapping = &windows->mapping;
	refcount_inc(&grant->ref);
	window->grant = grant;
	get_page(virt_to_page(ctx->page));
	window->link.page = ctx->page;

	down_write(&windows->lock);
	/* All such files share one anonymous inode, which is never freed. */
	windows->mapping.host = file_inode(file);
	list_add(&window->link.node, &windows->list);
	up_write(&windows->lock);
	return file;
}

static int window_map(const struct usrcache_call *call, struct file *file, unsigned long len)
{
	unsigned long prot = PROT_READ | (file->f_mode & FMODE_WRITE ? PROT_WRITE : 0);
	unsigned long addr = vm_mmap(file, 0, len, prot, MAP_SHARED, 0);
	struct usrcache_ioc_map *arg = call->arg;
	int err;

	if (IS_ERR_VALUE(addr))
		return addr;
	arg->out_addr = addr;
	arg->out_len = len;
	err = usrcache_respond(call);
	if (err)
		vm_munmap(addr, len);
	return err;
}

/**
 * usrcache_ioctl_map() - Carry out USRCACHE_IOC_MAP
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_map(const struct usrcache_call *call)
{
	const struct usrcache_ioc_map *arg = call->arg;
	struct usrcache_grant *grant;
	struct usrcache_terms terms;
	struct file *file;
	int err;

	if (arg->flags)
		return -EINVAL;
	/* No gated grant has this right, so the terms are the grant's own. */
	grant = usrcache_grant_get(&arg->token, USRCACHE_GRANT_MAP, &terms);
	if (IS_ERR(grant))
		return PTR_ERR(grant);

	file = window_create(call->ctx, grant);
	err = PTR_ERR_OR_ZERO(file);
	if (!err) {
		/* The window is in the set by now, so the peer hears if the grant ends later. */
		err = usrcache_grant_confirm(grant, &terms) ?: window_map(call, file, grant->len);
		fput(file);
	}
	usrcache_grant_put(grant);
	return err;
}
