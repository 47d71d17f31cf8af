// SPDX-License-Identifier: GPL-2.0-only
/*
 * An attachment is a peer's mapping of part of a share. Its file never gets a descriptor.
 *
 * nvidia-uvm has a lock for each aligned 2 MiB of an address space, whatever is mapped there. Its
 * notifier takes that lock, and it holds it while it migrates pages of the block, which may make
 * us zap a peer. Two ranks that each had a shared buffer and an attachment in one block would
 * deadlock. So an attachment is aligned, and padded, to have its blocks to itself.
 */
#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "compat.h"
#include "grant/entries.h"
#include "share/attachment.h"
#include "share/charge.h"
#include "share/detach.h"
#include "share/notifier.h"

#define ATTACHMENT_ALIGN SZ_2M

static unsigned long attachment_place(struct file *file, unsigned long addr, unsigned long len,
				      unsigned long pgoff, unsigned long flags)
{
	if (flags & MAP_FIXED)
		return mm_get_unmapped_area(file, addr, len, pgoff, flags);
	/* The kernel has checked that the length is below TASK_SIZE, so this cannot overflow. */
	addr = mm_get_unmapped_area(file, 0, len + ATTACHMENT_ALIGN - PAGE_SIZE, pgoff, flags);
	return IS_ERR_VALUE(addr) ? addr : ALIGN(addr, ATTACHMENT_ALIGN);
}

static int attachment_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct usrcache_attachment *attachment = file->private_data;

	/* remap_file_pages() would map it again, with any offset. */
	if (attachment->high)
		return -EINVAL;
	attachment->low = vma->vm_start;
	attachment->high = vma->vm_end;
	return usrcache_entries_mmap(file, vma, &usrcache_attachment_vm_ops);
}

static int attachment_release(struct inode *inode, struct file *file)
{
	struct usrcache_attachment *attachment = file->private_data;
	struct usrcache_anchor *anchor = attachment->anchor;
	struct usrcache_share *share = attachment->share;

	usrcache_mirror_unlink(&share->mirror, &attachment->link);
	put_page(virt_to_page(attachment->link.page));
	usrcache_uncharge_attachment(usrcache_mirror_space(&share->mirror));
	/* The address_space may be freed with the anchor, and the file outlives this call. */
	file->f_mapping = inode->i_mapping;
	usrcache_detach_remove(anchor->peer, attachment);
	usrcache_anchor_put(anchor);
	usrcache_share_put(share);
	return 0;
}

static const struct file_operations attachment_fops = {
	.owner = THIS_MODULE,
	.get_unmapped_area = attachment_place,
	.mmap = attachment_mmap,
	.release = attachment_release,
};

static struct file *attachment_create(const struct usrcache_call *call, struct usrcache_share *share,
				      struct usrcache_anchor *anchor, u32 rights)
{
	struct usrcache_space *owner = usrcache_mirror_space(&share->mirror);
	int flags = rights & USRCACHE_GRANT_WRITE ? O_RDWR : O_RDONLY;
	const struct usrcache_ioc_attach *arg = call->arg;
	struct usrcache_sharer *peer = anchor->peer;
	struct usrcache_attachment *attachment;
	struct file *file;

	if (usrcache_charge_attachment(owner))
		return ERR_PTR(-EMLINK);
	attachment = kzalloc(sizeof(*attachment), GFP_KERNEL_ACCOUNT);
	file = attachment ? anon_inode_getfile("[usrcache-share]", &attachment_fops, attachment, flags) :
			    ERR_PTR(-ENOMEM);
	if (IS_ERR(file)) {
		kfree(attachment);
		usrcache_uncharge_attachment(owner);
		return file;
	}
	refcount_inc(&share->ref);
	attachment->share = share;
	refcount_inc(&anchor->ref);
	attachment->anchor = anchor;
	attachment->start = share->start + arg->offset;
	attachment->len = arg->len;
	attachment->tag = arg->tag;
	attachment->rights = rights;
	get_page(virt_to_page(call->ctx->page));
	attachment->link.page = call->ctx->page;
	usrcache_mirror_link(&share->mirror, &attachment->link);
	usrcache_detach_add(peer, attachment);
	/* All such files share one anonymous inode, which is never freed. */
	WRITE_ONCE(peer->mapping.host, file_inode(file));
	file->f_mapping = &peer->mapping;
	return file;
}

/* Refuses a place that holds part of an attachment, other than padding. */
static int check_place(unsigned long addr, unsigned long len)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	int err = 0;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	for (vma = find_vma(mm, addr); vma && vma->vm_start < addr + len; vma = find_vma(mm, vma->vm_end)) {
		if (usrcache_attachment_of(vma) && usrcache_piece_end(vma) > max(addr, vma->vm_start))
			err = -EEXIST;
		cond_resched();
	}
	mmap_read_unlock(mm);
	return err;
}

/* With the peer's mutex, so that no other attach takes the place between the check and the mmap. */
static int attachment_map(const struct usrcache_call *call, struct usrcache_share *share,
			  struct usrcache_anchor *anchor, u32 rights)
{
	unsigned long prot = PROT_READ | (rights & USRCACHE_GRANT_WRITE ? PROT_WRITE : 0);
	struct usrcache_ioc_attach *arg = call->arg;
	unsigned long len = arg->addr ? arg->len : ALIGN(arg->len, ATTACHMENT_ALIGN);
	unsigned long addr;
	struct file *file;
	int err;

	err = arg->addr ? check_place(arg->addr, len) : 0;
	if (err)
		return err;
	file = attachment_create(call, share, anchor, rights);
	if (IS_ERR(file))
		return PTR_ERR(file);
	/* The attachment is linked by now, so the peer hears if the share ends later. */
	if (usrcache_mirror_is_closed(&share->mirror))
		addr = -ESTALE;
	else
		addr = vm_mmap(file, arg->addr, len, prot, MAP_SHARED | (arg->addr ? MAP_FIXED : 0), 0);
	fput(file);
	if (IS_ERR_VALUE(addr))
		return addr;
	arg->out_addr = addr;
	return 0;
}

/* Takes the current address space's mutex, and clears up after munmap(). */
static struct usrcache_sharer *peer_lock(struct usrcache_context *ctx)
{
	struct usrcache_sharer *peer = usrcache_sharer_get(ctx->space);

	if (!peer)
		return ERR_PTR(-ENOMEM);
	if (mutex_lock_killable(&peer->mutex))
		return ERR_PTR(-EINTR);
	usrcache_detach_padding(peer);
	return peer;
}

static int attach(const struct usrcache_call *call, struct usrcache_share *share, u32 rights)
{
	const struct usrcache_ioc_attach *arg = call->arg;
	unsigned long start = share->start + arg->offset;
	struct usrcache_anchor *anchor;
	struct usrcache_sharer *peer;
	int err;

	if (arg->len > TASK_SIZE)
		return -ENOMEM;
	if (arg->addr > TASK_SIZE - arg->len)
		return -EINVAL;
	peer = peer_lock(call->ctx);
	if (IS_ERR(peer))
		return PTR_ERR(peer);
	anchor = usrcache_anchor_get(peer);
	err = PTR_ERR_OR_ZERO(anchor);
	if (!err) {
		err = usrcache_anchor_admit(anchor, share->mirror.chunks.owner, start, start + arg->len) ?:
		      attachment_map(call, share, anchor, rights);
		usrcache_anchor_put(anchor);
	}
	mutex_unlock(&peer->mutex);
	return err;
}

/* Removes the attachment at @addr, or if that is zero, all that have @tag. */
static int detach(struct usrcache_context *ctx, unsigned long addr, u64 tag)
{
	struct usrcache_sharer *peer = peer_lock(ctx);
	int err;

	if (IS_ERR(peer))
		return PTR_ERR(peer);
	err = addr ? usrcache_detach_at(peer, addr) : usrcache_detach_tag(peer, tag);
	mutex_unlock(&peer->mutex);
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

	if (arg->flags & ~USRCACHE_ATTACH_WRITE || !PAGE_ALIGNED(arg->offset | arg->len | arg->addr))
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
		err = arg->len ? attach(call, share, rights) : 0;
	}
	usrcache_share_put(share);
	if (err)
		return err;

	err = usrcache_respond(call);
	if (err && arg->out_addr)
		detach(call->ctx, arg->out_addr, 0);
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
	return arg->addr > ULONG_MAX ? -ENOENT : detach(call->ctx, arg->addr, arg->tag);
}
