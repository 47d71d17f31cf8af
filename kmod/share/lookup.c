// SPDX-License-Identifier: GPL-2.0-only
/* Finding the pages that the owner of a share has mapped, for a peer that has faulted. */
#include <linux/hugetlb.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/userfaultfd_k.h>

#include "compat.h"
#include "share/lookup.h"
#include "share/page_tables.h"
#include "share/placement.h"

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

	/* The next huge page has an entry of its own. */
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
 * Has GUP note the pages that are mapped from @from on, up to @to or the first that is not.
 * FOLL_WRITE marks them dirty, as the peer's stores will not, and whatever cleans them again tells
 * the notifier. Returns how many it has found.
 */
static unsigned int find_run(struct mm_struct *mm, struct usrcache_batch *batch, unsigned int from,
			     unsigned int to, bool write)
{
	unsigned int flags = FOLL_NOFAULT | FOLL_PAST_NUMA_HINT | (write ? FOLL_WRITE : 0);
	long nr = peek_pages(mm, batch, from, to, flags, NULL);

	if (nr <= 0)
		return 0;
	batch->found |= GENMASK_ULL(from + nr - 1, from);
	batch->writable |= write ? GENMASK_ULL(from + nr - 1, from) : 0;
	return nr;
}

/* Has GUP look at each run of the pages in @which, but gives a run up at a page that it refuses. */
static void find_runs(struct mm_struct *mm, struct usrcache_batch *batch, u64 which, bool write)
{
	while (which) {
		u64 run = usrcache_take_run(&which);

		find_run(mm, batch, __ffs64(run), fls64(run), write);
	}
}

/* One entry maps all of a huge page of hugetlb, so what holds for the wanted page holds for all. */
static void find_rest_of_huge_page(struct usrcache_batch *batch, unsigned int from, unsigned int to)
{
	unsigned long pfn = page_to_pfn(batch->pages[batch->wanted]) - batch->wanted;

	batch->found = GENMASK_ULL(to - 1, from);
	batch->writable = batch->writable ? batch->found : 0;
	for (; from < to; from++)
		batch->pages[from] = pfn_to_page(pfn + from);
}

/* Notes the pages on both sides of the wanted one. If @write, it takes them as writable where they are. */
static void find_neighbours(struct mm_struct *mm, struct usrcache_batch *batch, unsigned int from,
			    unsigned int to, bool write)
{
	struct page *wanted = batch->pages[batch->wanted];
	u64 others = GENMASK_ULL(to - 1, from) & ~BIT_ULL(batch->wanted), unknown, clean;
	struct usrcache_entry_masks entries;

	entries = usrcache_page_tables_read(mm, batch->addr, from, to, batch->pages);
	batch->pages[batch->wanted] = wanted;
	unknown = others & ~(entries.absent | entries.present);
	clean = others & entries.writable & ~entries.dirty;

	/* A writer would only have to take a read-only entry away again. */
	batch->found |= others & (batch->write ? entries.writable & entries.dirty : entries.present);
	if (!write) {
		find_runs(mm, batch, unknown, false);
		return;
	}
	batch->writable |= others & entries.writable & entries.dirty;
	find_runs(mm, batch, clean | unknown, true);
	if (!batch->write)
		find_runs(mm, batch, unknown & ~batch->found, false);
}

/* Skips pages that can be unmapped without a notifier call. */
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
static int find_pages(struct usrcache_mirror *mirror, struct usrcache_batch *batch, bool may_allocate)
{
	struct mm_struct *mm = usrcache_mirror_space(mirror)->mm;
	struct vm_area_struct *vma = find_mapping(mm, batch);
	unsigned int from, to, wanted = batch->wanted;
	bool write;

	if (!vma)
		return -EFAULT;
	if (gup_always_faults(vma) && !may_allocate)
		return -EAGAIN;
	clip(batch, vma, &from, &to);
	/* A reader takes writable pages as such, which spares it a second fault. */
	write = batch->write || (batch->may_write && vma->vm_flags & VM_WRITE);

	batch->found = 0;
	batch->writable = 0;
	usrcache_batch_begin(mirror, batch);
	if (!(write && find_run(mm, batch, wanted, wanted + 1, true)) &&
	    (batch->write || !find_run(mm, batch, wanted, wanted + 1, false))) {
		usrcache_batch_end(mirror, batch);
		return -EAGAIN;
	}
	if (is_vm_hugetlb_page(vma))
		find_rest_of_huge_page(batch, from, to);
	else
		find_neighbours(mm, batch, from, to, write);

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
 * Tells whether a load of memory that is not there yet should get a page that it could write. A
 * store is likely to follow, and would otherwise replace the zero page, or split the huge one.
 * A private mapping of a file in small pages is left to share the file's pages.
 */
static bool load_prepares_for_store(struct vm_area_struct *vma, const struct usrcache_batch *batch)
{
	return batch->may_write && vma->vm_flags & VM_WRITE &&
	       (vma_is_anonymous(vma) || vma->vm_flags & VM_SHARED || is_vm_hugetlb_page(vma));
}

/* Returns the run of empty entries around the wanted page, within @group, or 0 if its own is not empty. */
static u64 empty_run(struct vm_area_struct *vma, struct usrcache_batch *batch, u64 group)
{
	u64 absent, run, wanted = BIT_ULL(batch->wanted);

	if (is_vm_hugetlb_page(vma))
		return peek_pages(vma->vm_mm, batch, batch->wanted, batch->wanted + 1, FOLL_NOFAULT, NULL) > 0 ?
		       0 : wanted;
	absent = usrcache_page_tables_read(vma->vm_mm, batch->addr, __ffs64(group), fls64(group),
					   batch->pages).absent;
	for (run = 0; absent && !(run & wanted);)
		run = usrcache_take_run(&absent);
	return run & wanted ? run : 0;
}

/*
 * Takes the fault that the owner would, with its mmap lock. GUP drops that while it waits
 * for a disk or for userfaultfd, and then clears *@locked. With no @locked it could not, so
 * then only memory that waits for nobody is faulted in.
 */
static int fault_in(struct mm_struct *mm, struct usrcache_batch *batch, int *locked)
{
	struct vm_area_struct *vma = find_mapping(mm, batch);
	unsigned int from, to, flags = batch->write ? FOLL_WRITE : 0;
	u64 pages = BIT_ULL(batch->wanted), empty = 0;
	long ret;

	if (!vma || (!locked && !waits_for_nobody(vma)))
		return -EFAULT;
	/* Elsewhere, a page that the peer has not asked for might never come. */
	if (waits_for_nobody(vma)) {
		clip(batch, vma, &from, &to);
		if (!is_vm_hugetlb_page(vma))
			pages = usrcache_batch_group(batch) & GENMASK_ULL(to - 1, from);
		empty = empty_run(vma, batch, pages);
	}
	if (empty) {
		pages = empty;
		flags |= load_prepares_for_store(vma, batch) ? FOLL_WRITE : 0;
		/* Otherwise the kernel drops the lock after each write fault in shared memory. */
		locked = NULL;
	}

	ret = peek_pages(mm, batch, batch->wanted, fls64(pages), flags, locked);
	/* A private copy of a huge page may not be had, and a load can do without one. */
	if (ret == -EFAULT && flags && !batch->write) {
		flags = 0;
		ret = peek_pages(mm, batch, batch->wanted, fls64(pages), flags, locked);
	}
	if (ret <= 0)
		return ret == -EFAULT || ret == -EHWPOISON ? -EFAULT : -EAGAIN;
	/* If the lock has been dropped, there may be another mapping by now. */
	if (__ffs64(pages) < batch->wanted && (!locked || *locked))
		peek_pages(mm, batch, __ffs64(pages), batch->wanted, flags, locked);
	return 0;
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
	struct mm_struct *mm = usrcache_mirror_space(mirror)->mm;
	int err = -EAGAIN;

	if (!mmget_not_zero(mm))
		return -ESTALE;
	if (mmap_read_trylock(mm)) {
		err = find_pages(mirror, batch, !batch->may_wait);
		/* The kernel's own faults, such as a futex's, get no other chance. */
		if (err == -EAGAIN && !batch->may_wait)
			err = fault_in(mm, batch, NULL) ?: find_pages(mirror, batch, true);
		mmap_read_unlock(mm);
	}
	mmput_async(mm);
	return err;
}

/**
 * usrcache_lookup_wait() - Fault a batch's wanted page in, and find its pages
 * @mirror: The share's mirror.
 * @batch: The batch. After success, end it with usrcache_batch_end().
 * @owner: The owner's process, by whose memory policy new pages are placed.
 *
 * Context: No lock is held, since the owner may be faulting on a share of the caller's.
 * Return: As usrcache_lookup_try(). -EAGAIN means that it is worth another try, or that
 * the caller is being killed.
 */
int usrcache_lookup_wait(struct usrcache_mirror *mirror, struct usrcache_batch *batch, struct pid *owner)
{
	struct mm_struct *mm = usrcache_mirror_space(mirror)->mm;
	struct usrcache_placement placement;
	int locked, err = -EAGAIN;

	if (usrcache_batch_wait(mirror, batch))
		return -EAGAIN;
	if (!mmget_not_zero(mm))
		return -ESTALE;

	usrcache_placement_begin(&placement, owner);
	locked = !mmap_read_lock_killable(mm);
	if (locked)
		err = fault_in(mm, batch, &locked);
	if (!err && !locked)
		locked = !mmap_read_lock_killable(mm);
	if (!err)
		err = locked ? find_pages(mirror, batch, true) : -EAGAIN;
	if (locked)
		mmap_read_unlock(mm);
	usrcache_placement_end(&placement);
	mmput_async(mm);
	return err;
}
