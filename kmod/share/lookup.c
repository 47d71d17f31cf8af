// SPDX-License-Identifier: GPL-2.0-only
/* Finding the pages that the owner of a share has mapped, for a peer that has faulted. */
#include <linux/hugetlb.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/userfaultfd_k.h>

#include "compat.h"
#include "grant/entries.h"
#include "share/lookup.h"

/* A peer's touch makes the owner allocate at most so many pages, or one huge page. */
#define MAX_FAULT_IN 16

/* Finds the owner's mapping of the wanted page, if it is ordinary memory that allows the access. */
static struct vm_area_struct *find_mapping(struct mm_struct *mm, const struct usrcache_batch *batch)
{
	struct vm_area_struct *vma = vma_lookup(mm, usrcache_batch_addr(batch, batch->wanted));
	vm_flags_t needed = VM_READ | (batch->write ? VM_WRITE : 0);

	if (!vma || vma->vm_flags & (VM_IO | VM_PFNMAP | VM_MIXEDMAP | VM_SHADOW_STACK) ||
	    vma_is_dax(vma))
		return NULL;
	return (vma->vm_flags & needed) == needed ? vma : NULL;
}

/* Gives the batch's pages [*@from, *@to) that lie in the mapping. */
static void clip(const struct usrcache_batch *batch, struct vm_area_struct *vma, unsigned int *from,
		 unsigned int *to)
{
	unsigned long start = vma->vm_start, end = vma->vm_end;

	/* Up to Linux 6.1 hugetlb ignores FOLL_NOFAULT, and would fill the next huge page too. */
	if (is_vm_hugetlb_page(vma)) {
		start = usrcache_batch_addr(batch, batch->wanted) & huge_page_mask(hstate_vma(vma));
		end = start + huge_page_size(hstate_vma(vma));
	}
	*from = (max(start, batch->addr) - batch->addr) >> PAGE_SHIFT;
	*to = (min(end, usrcache_batch_addr(batch, batch->nr)) - batch->addr) >> PAGE_SHIFT;
}

/* Does GUP for the pages [@from, @to), and keeps no reference. Returns how many, or an error. */
static long peek_pages(struct mm_struct *mm, struct usrcache_batch *batch, unsigned int from,
		       unsigned int to, unsigned int flags, int *locked)
{
	struct page **pages = batch->pages + from;
	long nr, i;

	nr = get_user_pages_remote(mm, usrcache_batch_addr(batch, from), to - from, flags, pages, locked);
	for (i = 0; i < nr; i++)
		put_page(pages[i]);
	return nr;
}

/*
 * Notes the pages that are mapped from @from on, up to the first that is not. FOLL_WRITE marks
 * the pages dirty, as the peer's stores will not, and whatever cleans them again tells the notifier.
 */
static bool find_run(struct vm_area_struct *vma, struct usrcache_batch *batch, unsigned int from,
		     unsigned int to, unsigned int write)
{
	unsigned int flags = FOLL_NOFAULT | FOLL_PAST_NUMA_HINT | write, next = from + 1;

	if (peek_pages(vma->vm_mm, batch, from, next, flags, NULL) <= 0)
		return false;
	next += usrcache_entries_get(vma, usrcache_batch_addr(batch, next), to - next, write,
				     batch->pages + next);
	if (next < to)
		next += max(peek_pages(vma->vm_mm, batch, next, to, flags, NULL), 0L);
	batch->found |= GENMASK_ULL(next - 1, from);
	batch->writable = write ? batch->found : 0;
	return true;
}

/* Drops the pages of whose going we might not hear. */
static void drop_unsafe(struct usrcache_batch *batch, struct vm_area_struct *vma)
{
	u64 rest;

	for (rest = batch->found; rest; rest &= rest - 1) {
		unsigned int i = __ffs64(rest);

		if (may_be_unmapped_silently(vma, usrcache_batch_addr(batch, i), batch->pages[i]))
			batch->found &= ~BIT_ULL(i);
	}
}

/* With the owner's mmap lock. It begins the batch only if it succeeds. */
static int find_pages(struct usrcache_mirror *mirror, struct usrcache_batch *batch)
{
	struct mm_struct *mm = mirror->space->mm;
	struct vm_area_struct *vma = find_mapping(mm, batch);
	unsigned int from, to, write = 0;
	bool found;

	if (!vma)
		return -EFAULT;
	clip(batch, vma, &from, &to);
	/* A reader takes writable pages as such, which spares it a second fault. */
	if (batch->write || (batch->may_write && vma->vm_flags & VM_WRITE && !is_vm_hugetlb_page(vma)))
		write = FOLL_WRITE;

	batch->found = 0;
	usrcache_batch_begin(mirror, batch);
	found = find_run(vma, batch, batch->wanted, to, write);
	if (!found && write && !batch->write) {
		write = 0;
		found = find_run(vma, batch, batch->wanted, to, write);
	}
	if (!found) {
		usrcache_batch_end(mirror, batch);
		return -EAGAIN;
	}
	if (from < batch->wanted)
		find_run(vma, batch, from, batch->wanted, write);

	drop_unsafe(batch, vma);
	if (batch->found & BIT_ULL(batch->wanted))
		return 0;
	usrcache_batch_end(mirror, batch);
	/* A page that was being replaced says nothing of the one that is there now. */
	return batch->stale & BIT_ULL(batch->wanted) ? -EAGAIN : -EFAULT;
}

/* A file's page may come from a server or from FUSE, and any page from userfaultfd. */
static bool waits_for_nobody(struct vm_area_struct *vma)
{
	return !userfaultfd_armed(vma) && (vma_is_anonymous(vma) || is_vm_hugetlb_page(vma) ||
					   (vma->vm_file && shmem_mapping(vma->vm_file->f_mapping)));
}

/*
 * Takes the fault that the owner would, with its mmap lock. GUP drops that while it waits
 * for a disk or for userfaultfd, and then clears *@locked. With no @locked it could not, so
 * then only memory that waits for nobody is faulted in.
 */
static int fault_in(struct mm_struct *mm, struct usrcache_batch *batch, int *locked)
{
	struct vm_area_struct *vma = find_mapping(mm, batch);
	unsigned int from, to, nr;
	long ret;

	if (!vma || (!locked && !waits_for_nobody(vma)))
		return -EFAULT;
	clip(batch, vma, &from, &to);
	/* Elsewhere a page that the peer has not asked for might never come. */
	nr = vma_is_anonymous(vma) && !userfaultfd_armed(vma) ? MAX_FAULT_IN : 1;
	ret = peek_pages(mm, batch, batch->wanted, min(to, batch->wanted + nr),
			 batch->write ? FOLL_WRITE : 0, locked);
	if (ret > 0)
		return 0;
	return ret == -EFAULT || ret == -EHWPOISON ? -EFAULT : -EAGAIN;
}

/**
 * usrcache_lookup_try() - Find a batch's pages, if that needs no waiting for the owner
 * @mirror: The share's mirror.
 * @batch: The batch. After success, end it with usrcache_batch_end().
 *
 * Context: The peer's mmap lock may be held.
 * Return: 0 if the wanted page was found; -EAGAIN if that takes usrcache_lookup_wait();
 * -EFAULT if the owner has no such memory, or forbids the access; -ESTALE if it has gone.
 */
int usrcache_lookup_try(struct usrcache_mirror *mirror, struct usrcache_batch *batch)
{
	struct mm_struct *mm = mirror->space->mm;
	int err = -EAGAIN;

	if (!mmget_not_zero(mm))
		return -ESTALE;
	if (mmap_read_trylock(mm)) {
		err = find_pages(mirror, batch);
		/* The kernel's own faults, such as a futex's, get no other chance. */
		if (err == -EAGAIN && !batch->may_wait)
			err = fault_in(mm, batch, NULL) ?: find_pages(mirror, batch);
		mmap_read_unlock(mm);
	}
	mmput_async(mm);
	return err;
}

/**
 * usrcache_lookup_wait() - Fault a batch's wanted page in, and find its pages
 * @mirror: The share's mirror.
 * @batch: The batch. After success, end it with usrcache_batch_end().
 *
 * Context: No lock is held, since the owner may be faulting on a share of the caller's.
 * Return: As usrcache_lookup_try(). -EAGAIN means that it is worth another try, or that
 * the caller is being killed.
 */
int usrcache_lookup_wait(struct usrcache_mirror *mirror, struct usrcache_batch *batch)
{
	struct mm_struct *mm = mirror->space->mm;
	int locked, err = -EAGAIN;

	if (usrcache_batch_wait(mirror, batch))
		return -EAGAIN;
	if (!mmget_not_zero(mm))
		return -ESTALE;

	locked = !mmap_read_lock_killable(mm);
	if (locked)
		err = fault_in(mm, batch, &locked);
	if (!err && !locked)
		locked = !mmap_read_lock_killable(mm);
	if (!err)
		err = locked ? find_pages(mirror, batch) : -EAGAIN;
	if (locked)
		mmap_read_unlock(mm);
	mmput_async(mm);
	return err;
}
