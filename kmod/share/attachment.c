// SPDX-License-Identifier: GPL-2.0-only
/*
 * An attachment is a peer's mapping of part of a share. It starts out empty, and each fault
 * copies a batch of the owner's page table entries. Its file never gets a descriptor.
 */
#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "grant/entries.h"
#include "share/attachment.h"
#include "share/charge.h"
#include "share/lookup.h"
#include "share/share.h"

#define BATCH_SIZE (USRCACHE_BATCH_PAGES * PAGE_SIZE)

/**
 * struct attachment - What the pieces of one mapping have in common
 * @share: The share, to which we hold a reference.
 * @peer: The address space that it is mapped in. We hold a reference to that too.
 * @start: The owner's address of its first byte.
 * @len: Its length.
 * @tag: The peer's to choose.
 * @rights: Those of the share that it depends on.
 * @is_mapped: It has been given its one mapping. Under the mmap lock.
 * @failed: The last access that failed while the mmap lock was dropped: see failure_of().
 * @link: Tells the peer's open when the share ends. We hold a reference to its page.
 */
struct attachment {
	struct usrcache_share *share;
	struct usrcache_space *peer;
	unsigned long start;
	unsigned long len;
	u64 tag;
	u32 rights;
	bool is_mapped;
	atomic_long_t failed;
	struct usrcache_window_link link;
};

static struct attachment *attachment_of(const struct vm_area_struct *vma)
{
	return vma->vm_file->private_data;
}

static unsigned long owners_address(const struct vm_area_struct *vma, unsigned long addr)
{
	return attachment_of(vma)->start + (vma->vm_pgoff << PAGE_SHIFT) + (addr - vma->vm_start);
}

/* Chooses the pages around the one that has faulted. */
static void batch_init(struct usrcache_batch *batch, const struct vm_fault *vmf)
{
	unsigned long block = ALIGN_DOWN(vmf->address, BATCH_SIZE);
	const struct vm_area_struct *vma = vmf->vma;

	batch->peer_addr = max(block, vma->vm_start);
	batch->addr = owners_address(vma, batch->peer_addr);
	batch->nr = (min(block + BATCH_SIZE, vma->vm_end) - batch->peer_addr) >> PAGE_SHIFT;
	batch->wanted = (vmf->address - batch->peer_addr) >> PAGE_SHIFT;
	batch->write = vmf->flags & FAULT_FLAG_WRITE;
	batch->may_write = vma->vm_flags & VM_WRITE;
	batch->may_wait = vmf->flags & (FAULT_FLAG_ALLOW_RETRY | FAULT_FLAG_TRIED);
}

/* Names an access by a number that is not zero. */
static long failure_of(const struct usrcache_batch *batch)
{
	return usrcache_batch_addr(batch, batch->wanted) | (batch->write ? 2 : 1);
}

/* Maps a batch that has been looked up. */
static int map_batch(struct vm_area_struct *vma, const struct usrcache_batch *batch)
{
	struct attachment *attachment = attachment_of(vma);
	int err;

	err = usrcache_batch_map(&attachment->share->mirror, batch, attachment->peer, vma);
	if (!err)
		usrcache_share_mapped(attachment->share);
	return err;
}

/* The same after the mmap lock has been dropped, during which the mapping may have changed. */
static int map_batch_unlocked(struct mm_struct *mm, struct file *file,
			      const struct usrcache_batch *batch)
{
	struct vm_area_struct *vma;
	int err = -EAGAIN;

	if (mmap_read_lock_killable(mm))
		return -EAGAIN;
	vma = vma_lookup(mm, batch->peer_addr);
	if (vma && vma->vm_file == file && owners_address(vma, batch->peer_addr) == batch->addr &&
	    batch->peer_addr + batch->nr * PAGE_SIZE <= vma->vm_end)
		err = map_batch(vma, batch);
	mmap_read_unlock(mm);
	return err;
}

/*
 * Drops the peer's mmap lock before waiting for the owner's, since two ranks may fault on
 * each other at once. From then on it can only ask for a retry, so that must find the entry,
 * or a note of the failure.
 */
static vm_fault_t fault_and_retry(struct vm_fault *vmf, struct usrcache_batch *batch)
{
	struct attachment *attachment = attachment_of(vmf->vma);
	struct usrcache_share *share = attachment->share;
	struct file *file = get_file(vmf->vma->vm_file);
	struct mm_struct *mm = vmf->vma->vm_mm;
	int err;

	mmap_read_unlock(mm);
	err = usrcache_lookup_wait(&share->mirror, batch);
	if (!err) {
		/* The wait may have been long. */
		err = usrcache_share_check(share, attachment->rights) ?: map_batch_unlocked(mm, file, batch);
		usrcache_batch_end(&share->mirror, batch);
	}
	if (err == -EFAULT)
		atomic_long_set(&attachment->failed, failure_of(batch));
	else
		atomic_long_cmpxchg(&attachment->failed, failure_of(batch), 0);
	fput(file);
	cond_resched();
	return VM_FAULT_RETRY;
}

static vm_fault_t attachment_fault(struct vm_fault *vmf)
{
	struct attachment *attachment = attachment_of(vmf->vma);
	struct usrcache_share *share = attachment->share;
	struct usrcache_batch batch;
	int err;

	if (WARN_ON_ONCE(!fault_holds_mmap_lock(vmf)) || usrcache_share_check(share, attachment->rights))
		return VM_FAULT_SIGBUS;
	batch_init(&batch, vmf);
	if (vmf->flags & FAULT_FLAG_TRIED &&
	    atomic_long_cmpxchg(&attachment->failed, failure_of(&batch), 0) == failure_of(&batch))
		return VM_FAULT_SIGBUS;

	err = usrcache_lookup_try(&share->mirror, &batch);
	if (!err) {
		err = map_batch(vmf->vma, &batch);
		usrcache_batch_end(&share->mirror, &batch);
	}
	if (err != -EAGAIN)
		return err ? vmf_error(err) : VM_FAULT_NOPAGE;

	/* A caller that cannot have the lock dropped finds no entry, and faults again. */
	if (!(vmf->flags & FAULT_FLAG_ALLOW_RETRY))
		return fatal_signal_pending(current) ? VM_FAULT_SIGBUS : VM_FAULT_NOPAGE;
	if (vmf->flags & FAULT_FLAG_RETRY_NOWAIT)
		return VM_FAULT_RETRY;
	return fault_and_retry(vmf, &batch);
}

/*
 * A write to a page that the owner has mapped read-only. The owner's write fault may give it
 * another page, so the entry has to go. Its neighbours go too, since they are likely to be
 * next. The mirror still takes them all to be mapped.
 *
 * The new entry must be made in this same fault. An instruction that reads before it writes
 * would otherwise get the read-only one back, for ever.
 */
static vm_fault_t attachment_mkwrite(struct vm_fault *vmf)
{
	unsigned long end = ALIGN_DOWN(vmf->address, BATCH_SIZE) + BATCH_SIZE;
	unsigned long addr = vmf->address & PAGE_MASK;
	vm_fault_t ret;

	zap_special_vma_range(vmf->vma, addr, min(end, vmf->vma->vm_end) - addr);
	ret = attachment_fault(vmf);
	/* Without NOPAGE the caller goes on to use the mapping, even after a RETRY. */
	return ret & VM_FAULT_ERROR ? ret : ret | VM_FAULT_NOPAGE;
}

/* The mirror has pointers to the mapping, which would be wrong for one of its halves. */
static int attachment_may_split(struct vm_area_struct *vma, unsigned long addr)
{
	usrcache_mirror_forget(attachment_of(vma)->peer, vma->vm_start, vma->vm_end);
	return 0;
}

static const struct vm_operations_struct attachment_vm_ops = {
	.fault = attachment_fault,
	.pfn_mkwrite = attachment_mkwrite,
	.may_split = attachment_may_split,
};

static int attachment_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct attachment *attachment = file->private_data;

	/* remap_file_pages() would map it again, with any offset. */
	if (attachment->is_mapped)
		return -EINVAL;
	attachment->is_mapped = true;
	return usrcache_entries_mmap(file, vma, &attachment_vm_ops);
}

static int attachment_release(struct inode *inode, struct file *file)
{
	struct attachment *attachment = file->private_data;
	struct usrcache_share *share = attachment->share;

	usrcache_mirror_unlink(&share->mirror, &attachment->link);
	put_page(virt_to_page(attachment->link.page));
	usrcache_uncharge_attachment(share->mirror.space);
	usrcache_space_put(attachment->peer);
	usrcache_share_put(share);
	kfree(attachment);
	return 0;
}

static const struct file_operations attachment_fops = {
	.owner = THIS_MODULE,
	.mmap = attachment_mmap,
	.release = attachment_release,
};

static struct file *attachment_create(struct usrcache_context *ctx, struct usrcache_share *share,
				      const struct usrcache_ioc_attach *arg, u32 rights)
{
	int flags = rights & USRCACHE_GRANT_WRITE ? O_RDWR : O_RDONLY;
	struct attachment *attachment;
	struct file *file;

	if (usrcache_charge_attachment(share->mirror.space))
		return ERR_PTR(-EMLINK);
	attachment = kzalloc(sizeof(*attachment), GFP_KERNEL_ACCOUNT);
	file = attachment ? anon_inode_getfile("[usrcache-share]", &attachment_fops, attachment, flags) :
			    ERR_PTR(-ENOMEM);
	if (IS_ERR(file)) {
		kfree(attachment);
		usrcache_uncharge_attachment(share->mirror.space);
		return file;
	}
	refcount_inc(&share->ref);
	attachment->share = share;
	attachment->peer = usrcache_space_hold(ctx->space);
	attachment->start = share->start + arg->offset;
	attachment->len = arg->len;
	attachment->tag = arg->tag;
	attachment->rights = rights;
	get_page(virt_to_page(ctx->page));
	attachment->link.page = ctx->page;
	usrcache_mirror_link(&share->mirror, &attachment->link);
	return file;
}

static int attach(const struct usrcache_call *call, struct usrcache_share *share, u32 rights)
{
	unsigned long prot = PROT_READ | (rights & USRCACHE_GRANT_WRITE ? PROT_WRITE : 0);
	struct usrcache_ioc_attach *arg = call->arg;
	unsigned long addr;
	struct file *file;
	int err;

	err = usrcache_mirror_prepare_peer(call->ctx->space);
	if (err)
		return err;
	file = attachment_create(call->ctx, share, arg, rights);
	if (IS_ERR(file))
		return PTR_ERR(file);
	/* The attachment is linked by now, so the peer hears if the share ends later. */
	addr = usrcache_mirror_is_closed(&share->mirror) ? -ESTALE :
							   vm_mmap(file, 0, arg->len, prot, MAP_SHARED, 0);
	fput(file);
	if (IS_ERR_VALUE(addr))
		return addr;
	arg->out_addr = addr;
	err = usrcache_respond(call);
	if (err)
		vm_munmap(addr, arg->len);
	return err;
}

/**
 * usrcache_ioctl_attach() - Carry out USRCACHE_IOC_ATTACH
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_attach(const struct usrcache_call *call)
{
	struct usrcache_ioc_attach *arg = call->arg;
	u32 rights = USRCACHE_GRANT_READ;
	struct usrcache_share *share;
	int err;

	if (arg->flags & ~USRCACHE_ATTACH_WRITE || !PAGE_ALIGNED(arg->offset | arg->len))
		return -EINVAL;
	share = usrcache_share_get(arg->id);
	if (!share)
		return -ESTALE;
	if (arg->flags & USRCACHE_ATTACH_WRITE)
		rights |= USRCACHE_GRANT_WRITE;
	if (!uid_eq(share->cred->euid, current_euid()))
		rights |= USRCACHE_GRANT_ANY_USER;

	err = usrcache_share_check(share, rights);
	if (!err && (arg->offset > share->len || arg->len > share->len - arg->offset))
		err = -ERANGE;
	if (!err) {
		arg->out_addr = 0;
		arg->out_share_len = share->len;
		err = arg->len ? attach(call, share, rights) : usrcache_respond(call);
	}
	usrcache_share_put(share);
	return err;
}

static bool is_attachment(const struct vm_area_struct *vma)
{
	return vma && vma->vm_ops == &attachment_vm_ops;
}

/* Unmaps what lies in [@addr, @end) of the attachment with @file, or else of those with @tag. */
static int unmap_pieces(unsigned long addr, unsigned long end, const struct file *file, u64 tag)
{
	struct mm_struct *mm = current->mm;
	int err = 0;

	while (!err && addr < end) {
		struct vm_area_struct *vma;
		unsigned long start = 0;
		bool matches;

		if (fatal_signal_pending(current) || mmap_read_lock_killable(mm))
			return -EINTR;
		vma = find_vma(mm, addr);
		matches = is_attachment(vma) && (file ? vma->vm_file == file : attachment_of(vma)->tag == tag);
		if (matches)
			start = vma->vm_start;
		addr = vma ? vma->vm_end : end;
		mmap_read_unlock(mm);

		if (matches)
			err = vm_munmap(start, addr - start);
		cond_resched();
	}
	return err;
}

static int detach_at(unsigned long addr)
{
	struct mm_struct *mm = current->mm;
	unsigned long start = 0, end = 0;
	struct vm_area_struct *vma;
	struct file *file = NULL;
	int err;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	vma = vma_lookup(mm, addr);
	if (is_attachment(vma)) {
		unsigned long offset = vma->vm_pgoff << PAGE_SHIFT;

		file = get_file(vma->vm_file);
		start = vma->vm_start - min(offset, vma->vm_start);
		end = vma->vm_start + (attachment_of(vma)->len - offset);
	}
	mmap_read_unlock(mm);
	if (!file)
		return -ENOENT;
	err = unmap_pieces(start, end, file, 0);
	fput(file);
	return err;
}

/**
 * usrcache_ioctl_detach() - Carry out USRCACHE_IOC_DETACH
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_detach(const struct usrcache_call *call)
{
	const struct usrcache_ioc_detach *arg = call->arg;

	if (arg->flags || !arg->addr == !arg->tag)
		return -EINVAL;
	if (arg->tag)
		return unmap_pieces(0, ULONG_MAX, NULL, arg->tag);
	return arg->addr > ULONG_MAX ? -ENOENT : detach_at(arg->addr);
}
