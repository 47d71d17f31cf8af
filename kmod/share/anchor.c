// SPDX-License-Identifier: GPL-2.0-only
/*
 * Clearing a peer's entries from inside the owner's notifier.
 *
 * A zap calls the peer's notifiers, first to start and then to end. A notifier that is registered
 * in between hears only the end, which KVM answers with BUG(). The kernel prevents that by having
 * a registration take all of the address space's locks, in mm_take_all_locks(): the mmap lock,
 * the i_mmap locks, and then the anon_vma locks in order of address. So a zap must hold one of them.
 *
 * Most would deadlock. Our caller may hold an i_mmap or anon_vma lock that the peer has too, and
 * a registration may be waiting for it with the earlier locks held. That is why
 * unmap_mapping_range() will not do. But whoever holds the very last lock waits for nothing.
 * So each peer gets an anchor: a mapping of its last page, with an anon_vma that nothing else uses.
 *
 * Without address randomization the stack has that page, and the anchor goes below the stack.
 * A registration may then hold the anchor while it waits for the anon_vma of a mapping above.
 * No owner may ever hold such a lock, which rules out two things: the relatives that fork() has
 * given the same anon_vmas, and the peer's own memory above the anchor. Its memory below is
 * safe, since a registration has taken that lock before it comes to the anchor. Splitting a huge
 * page invalidates all of a page table's range, so such an anchor is at the start of one.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/rmap.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "compat.h"
#include "share/anchor.h"

/**
 * usrcache_anchor_zap() - Clear a peer's entries, and flush them from every TLB
 * @anchor: The peer's anchor, which the caller keeps from being unmapped.
 * @vma: The attachment's mapping, which the caller keeps too.
 * @addr: The first address.
 * @len: How many bytes.
 *
 * Context: May sleep. No lock of the peer's is needed, and no spinlock may be held.
 */
void usrcache_anchor_zap(const struct usrcache_anchor *anchor, struct vm_area_struct *vma,
			 unsigned long addr, unsigned long len)
{
	/*
	 * nvidia-uvm's notifier allocates memory under its lock. Reclaim from there could come to
	 * another shared page, and so back to this anchor and to that same notifier.
	 */
	unsigned int flags = memalloc_noreclaim_save();

	/* The subclass lets lockdep tell an anchor from the anon_vma lock that our caller may hold. */
	down_read_nested(anchor->lock, SINGLE_DEPTH_NESTING);
	/*
	 * Lockdep has one class for being inside any notifier, and would report this as recursion.
	 * It goes no deeper, because an attachment's pages are never shared onward. What the peer's
	 * notifiers lock is checked whenever the kernel itself calls them.
	 */
	lockdep_off();
	zap_special_vma_range(vma, addr, len);
	lockdep_on();
	up_read(anchor->lock);
	memalloc_noreclaim_restore(flags);
}

/**
 * usrcache_anchor_put() - Drop a reference to an anchor
 * @anchor: The anchor.
 */
void usrcache_anchor_put(struct usrcache_anchor *anchor)
{
	if (!refcount_dec_and_test(&anchor->ref))
		return;
	xa_destroy(&anchor->unrelated);
	usrcache_space_put(anchor->peer->space);
	kfree(anchor);
}

/* An anchor never has a page, so neither reclaim nor migration ever takes its lock. */
static vm_fault_t anchor_fault(struct vm_fault *vmf)
{
	return VM_FAULT_SIGBUS;
}

static const struct vm_operations_struct anchor_vm_ops = {
	.fault = anchor_fault,
};

static int anchor_mmap(struct file *file, struct vm_area_struct *vma)
{
	/* A child must not inherit the anon_vma. VM_IO keeps MADV_DOFORK from undoing VM_DONTCOPY. */
	vm_flags_mod(vma, VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP, VM_MAYEXEC);
	vma->vm_ops = &anchor_vm_ops;
	return 0;
}

static int anchor_release(struct inode *inode, struct file *file)
{
	usrcache_anchor_put(file->private_data);
	return 0;
}

static const struct file_operations anchor_fops = {
	.owner = THIS_MODULE,
	.mmap = anchor_mmap,
	.release = anchor_release,
};

static unsigned long map_at(struct file *file, unsigned long addr)
{
	return vm_mmap(file, addr, PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_FIXED_NOREPLACE, 0);
}

/* Maps the anchor at a multiple of PMD_SIZE, and if possible above everything but the stack. */
static unsigned long map_below_stack(struct file *file)
{
	/* This leaves the stack its limit, less 2 MiB at most, or else an eighth of all addresses. */
	unsigned long lowest_stack = max(current->mm->mmap_base, TASK_SIZE - TASK_SIZE / 8);
	unsigned long addr = ALIGN_DOWN(lowest_stack + SZ_2M - PAGE_SIZE, PMD_SIZE), step, ret;

	for (step = PMD_SIZE; step < addr; addr -= step, step *= 2) {
		ret = addr < TASK_SIZE ? map_at(file, addr) : -EEXIST;
		if (ret != -EEXIST)
			return ret;
	}
	return -ENOMEM;
}

static void map_anchor(struct usrcache_anchor *anchor, struct file *file)
{
	anchor->addr = task_size_is_final() ? map_at(file, TASK_SIZE - PAGE_SIZE) : -EEXIST;
	anchor->is_last = !IS_ERR_VALUE(anchor->addr);
	if (!anchor->is_last)
		anchor->addr = map_below_stack(file);
}

/* Gives the new mapping its anon_vma, and makes it the peer's anchor. */
static int install(struct usrcache_anchor *anchor, const struct file *file)
{
	struct usrcache_sharer *peer = anchor->peer;
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	int err = -ENOMEM;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	vma = vma_lookup(mm, anchor->addr);
	if (!vma || vma->vm_file != file)
		goto out_unlock;
	/* A write fault in a private mapping makes the anon_vma before it asks us for a page. */
	handle_mm_fault(vma, anchor->addr, FAULT_FLAG_WRITE | FAULT_FLAG_REMOTE, NULL);
	if (!vma->anon_vma)
		goto out_unlock;

	anchor->lock = &vma->anon_vma->root->rwsem;
	refcount_inc(&anchor->ref);
	spin_lock(&peer->space->lock);
	peer->anchor = anchor;
	spin_unlock(&peer->space->lock);
	err = 0;
out_unlock:
	mmap_read_unlock(mm);
	return err;
}

static struct usrcache_anchor *anchor_create(struct usrcache_sharer *peer)
{
	struct usrcache_anchor *anchor = kzalloc(sizeof(*anchor), GFP_KERNEL_ACCOUNT);
	struct file *file;
	int err;

	if (!anchor)
		return ERR_PTR(-ENOMEM);
	usrcache_space_hold(peer->space);
	anchor->peer = peer;
	refcount_set(&anchor->ref, 1);
	xa_init_flags(&anchor->unrelated, XA_FLAGS_ACCOUNT);
	file = anon_inode_getfile("[usrcache-anchor]", &anchor_fops, anchor, O_RDONLY);
	if (IS_ERR(file)) {
		usrcache_anchor_put(anchor);
		return ERR_CAST(file);
	}

	map_anchor(anchor, file);
	if (IS_ERR_VALUE(anchor->addr)) {
		err = anchor->addr;
	} else {
		err = install(anchor, file);
		if (err)
			vm_munmap(anchor->addr, PAGE_SIZE);
	}
	fput(file);
	return err ? ERR_PTR(err) : anchor;
}

/**
 * usrcache_anchor_get() - Find or make the current address space's anchor
 * @peer: The current address space, whose mutex is held.
 *
 * Return: A reference, or an ERR_PTR() with an error of mmap().
 */
struct usrcache_anchor *usrcache_anchor_get(struct usrcache_sharer *peer)
{
	struct usrcache_anchor *anchor;

	lockdep_assert_held(&peer->mutex);

	spin_lock(&peer->space->lock);
	anchor = peer->anchor;
	if (anchor)
		refcount_inc(&anchor->ref);
	spin_unlock(&peer->space->lock);
	return anchor ?: anchor_create(peer);
}

/* Returns a key for the lock of a mapping's anon_vma, or 0 if no other process can have that lock. */
static unsigned long forked_root(const struct vm_area_struct *vma)
{
	const struct anon_vma *anon_vma = READ_ONCE(vma->anon_vma);

	/* Each anon_vma that fork() makes has a reference to the root. */
	if (!anon_vma || atomic_read(&anon_vma->root->refcount) == 1)
		return 0;
	return (unsigned long)anon_vma->root / sizeof(*anon_vma);
}

/* Adds an address space's forked roots to @roots, or else fails if one of them is there. */
static int scan_roots(struct mm_struct *mm, struct xarray *roots, bool add)
{
	struct vm_area_struct *vma;
	int err = 0;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	for (vma = find_vma(mm, 0); vma && !err; vma = find_vma(mm, vma->vm_end)) {
		unsigned long root = forked_root(vma);

		if (root && add)
			err = xa_err(xa_store(roots, root, xa_mk_value(1), GFP_KERNEL_ACCOUNT));
		else if (root && xa_load(roots, root))
			err = -EDEADLK;
		cond_resched();
	}
	mmap_read_unlock(mm);
	return err;
}

/* Two address spaces that have no anon_vma in common never gain one, so the answer is kept. */
static int check_unrelated(struct usrcache_anchor *anchor, struct usrcache_sharer *owner)
{
	struct mm_struct *mm = owner->space->mm;
	struct xarray roots;
	int err;

	if (xa_load(&anchor->unrelated, owner->id))
		return 0;
	if (!mmget_not_zero(mm))
		return -ESTALE;
	xa_init_flags(&roots, XA_FLAGS_ACCOUNT);
	err = scan_roots(current->mm, &roots, true) ?: scan_roots(mm, &roots, false);
	xa_destroy(&roots);
	mmput_async(mm);
	return err ?: xa_err(xa_store(&anchor->unrelated, owner->id, xa_mk_value(1), GFP_KERNEL_ACCOUNT));
}

/* This is only for the sake of a clear error: usrcache_anchor_allows() has the last word. */
static int check_own_range(const struct usrcache_anchor *anchor, unsigned long start, unsigned long end)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	int err;

	start = max(start, anchor->addr + PAGE_SIZE);
	if (start >= end)
		return 0;
	if (mmap_read_lock_killable(mm))
		return -EINTR;
	vma = find_vma(mm, start);
	err = vma && vma->vm_start < end ? -EDEADLK : 0;
	mmap_read_unlock(mm);
	return err;
}

/**
 * usrcache_anchor_admit() - Check that an owner can safely wait for an anchor
 * @anchor: The current address space's.
 * @owner: The owner.
 * @start: The first of its addresses that are to be attached.
 * @end: The address after the last.
 *
 * Context: No mmap lock is held, since it may wait for the owner's.
 * Return: 0; -EDEADLK if it cannot; -ESTALE if the owner has gone; -ENOMEM or -EINTR.
 */
int usrcache_anchor_admit(struct usrcache_anchor *anchor, struct usrcache_sharer *owner,
			  unsigned long start, unsigned long end)
{
	if (anchor->is_last)
		return 0;
	return owner == anchor->peer ? check_own_range(anchor, start, end) : check_unrelated(anchor, owner);
}
