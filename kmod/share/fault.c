// SPDX-License-Identifier: GPL-2.0-only
/*
 * The operations of an attachment's mapping. It starts out empty, and each fault copies a batch
 * of the owner's page table entries.
 */
#include <linux/file.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "share/fault.h"
#include "share/lookup.h"

#define BATCH_SIZE (USRCACHE_BATCH_PAGES * PAGE_SIZE)

static struct usrcache_attachment *attachment_of(const struct vm_area_struct *vma)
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
	batch->nr = (min(block + BATCH_SIZE, usrcache_piece_end(vma)) - batch->peer_addr) >> PAGE_SHIFT;
	batch->wanted = (vmf->address - batch->peer_addr) >> PAGE_SHIFT;
	batch->write = vmf->flags & FAULT_FLAG_WRITE;
	batch->may_write = vma->vm_flags & VM_WRITE;
	batch->may_wait = vmf->flags & (FAULT_FLAG_ALLOW_RETRY | FAULT_FLAG_TRIED);
}

/* Encodes the fault's address and direction as one nonzero value. */
static long failure_of(const struct usrcache_batch *batch)
{
	return usrcache_batch_addr(batch, batch->wanted) | (batch->write ? 2 : 1);
}

/* Maps a batch that has been looked up. */
static int map_batch(struct vm_area_struct *vma, const struct usrcache_batch *batch)
{
	struct usrcache_attachment *attachment = attachment_of(vma);
	int err;

	err = usrcache_batch_map(&attachment->share->mirror, batch, attachment->anchor, vma);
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
	struct usrcache_attachment *attachment = attachment_of(vmf->vma);
	struct usrcache_share *share = attachment->share;
	struct file *file = get_file(vmf->vma->vm_file);
	struct mm_struct *mm = vmf->vma->vm_mm;
	int err;

	mmap_read_unlock(mm);
	err = usrcache_lookup_wait(&share->mirror, batch, share->owner);
	if (!err) {
		/* The wait may have been long. */
		err = usrcache_share_check(share, attachment->rights) ?: map_batch_unlocked(mm, file, batch);
		usrcache_batch_end(&share->mirror, batch);
	}
	if (err == -EFAULT || err == -ESTALE)
		atomic_long_set(&attachment->failed, failure_of(batch));
	else
		atomic_long_cmpxchg(&attachment->failed, failure_of(batch), 0);
	fput(file);
	cond_resched();
	return VM_FAULT_RETRY;
}

static vm_fault_t fault_batch(struct vm_fault *vmf, struct usrcache_batch *batch)
{
	struct usrcache_attachment *attachment = attachment_of(vmf->vma);
	struct usrcache_share *share = attachment->share;
	int err;

	if (WARN_ON_ONCE(!fault_holds_mmap_lock(vmf)) || usrcache_share_check(share, attachment->rights))
		return VM_FAULT_SIGBUS;
	if (vmf->flags & FAULT_FLAG_TRIED &&
	    atomic_long_cmpxchg(&attachment->failed, failure_of(batch), 0) == failure_of(batch))
		return VM_FAULT_SIGBUS;

	err = usrcache_lookup_try(&share->mirror, batch);
	if (!err) {
		err = map_batch(vmf->vma, batch);
		usrcache_batch_end(&share->mirror, batch);
	}
	if (err != -EAGAIN)
		return err ? vmf_error(err) : VM_FAULT_NOPAGE;

	/* A caller that cannot have the lock dropped finds no entry, and faults again. */
	if (!(vmf->flags & FAULT_FLAG_ALLOW_RETRY))
		return fatal_signal_pending(current) ? VM_FAULT_SIGBUS : VM_FAULT_NOPAGE;
	if (vmf->flags & FAULT_FLAG_RETRY_NOWAIT)
		return VM_FAULT_RETRY;
	return fault_and_retry(vmf, batch);
}

static vm_fault_t attachment_fault(struct vm_fault *vmf)
{
	struct usrcache_batch batch;

	if (vmf->address >= usrcache_piece_end(vmf->vma))
		return VM_FAULT_SIGBUS;
	batch_init(&batch, vmf);
	return fault_batch(vmf, &batch);
}

/*
 * A write to a page that the owner has mapped read-only. The owner's write fault may give it
 * another page, so the entry has to go. The rest of its group is faulted in with it, and one
 * zap now saves one for each of those pages.
 *
 * The new entry must be made in this same fault. An instruction that reads before it writes
 * would otherwise get the read-only one back, for ever.
 */
static vm_fault_t attachment_mkwrite(struct vm_fault *vmf)
{
	struct usrcache_attachment *attachment = attachment_of(vmf->vma);
	struct usrcache_chunk *chunk;
	struct usrcache_batch batch;
	vm_fault_t ret;
	u64 group;

	batch_init(&batch, vmf);
	chunk = usrcache_chunk_get(&attachment->share->mirror.chunks, attachment->anchor, vmf->vma,
				   batch.peer_addr, batch.addr);
	if (!chunk)
		return VM_FAULT_OOM;
	group = usrcache_batch_group(&batch);
	usrcache_chunk_discard(chunk, usrcache_batch_addr(&batch, __ffs64(group)),
			       usrcache_batch_addr(&batch, fls64(group)) - 1);

	ret = fault_batch(vmf, &batch);
	/* Without NOPAGE the caller goes on to use the mapping, even after a RETRY. */
	return ret & VM_FAULT_ERROR ? ret : ret | VM_FAULT_NOPAGE;
}

/* Chunks have pointers to the mapping, which would be wrong for one of its halves. */
static int attachment_may_split(struct vm_area_struct *vma, unsigned long addr)
{
	struct usrcache_sharer *peer = attachment_of(vma)->anchor->peer;

	spin_lock(&peer->space->lock);
	usrcache_chunks_forget(peer, vma->vm_start, vma->vm_end - 1);
	spin_unlock(&peer->space->lock);
	return 0;
}

/* A mapping has been split, or copied to the place that mremap() is moving it to. */
static void attachment_open(struct vm_area_struct *vma)
{
	struct usrcache_attachment *attachment = attachment_of(vma);

	attachment->low = min(attachment->low, vma->vm_start);
	attachment->high = max(attachment->high, vma->vm_end);
}

/* Nothing can be unmapped from here, so any padding that is left has to wait: see detach.c. */
static void attachment_close(struct vm_area_struct *vma)
{
	struct usrcache_attachment *attachment = attachment_of(vma);
	struct usrcache_sharer *peer = attachment->anchor->peer;

	if (vma->vm_end - vma->vm_start == attachment->high - attachment->low)
		return;
	spin_lock(&peer->list_lock);
	list_move_tail(&attachment->shrunk, &peer->shrunk);
	spin_unlock(&peer->list_lock);
}

const struct vm_operations_struct usrcache_attachment_vm_ops = {
	.fault = attachment_fault,
	.pfn_mkwrite = attachment_mkwrite,
	.may_split = attachment_may_split,
	.open = attachment_open,
	.close = attachment_close,
};
