// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pinning a range.
 *
 * In a private mapping only exclusive anonymous pages are pinned: anything else would be
 * left behind by the next write.
 */
#include <linux/hugetlb.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>

#include "compat.h"
#include "core/pmd.h"
#include "watch/pages.h"

/*
 * A pin adds 1024 to a page's reference count, and an overflow would hurt all
 * who map the page. The count is checked only after a batch, which can add 2^17
 * if one page is mapped throughout. Between the limit and 2^31 there is room for
 * 14,000 tasks to do that at once.
 */
#define PIN_BATCH	128UL
#define MAX_REFCOUNT	(1 << 28)

/* The part of a range that lies in one mapping. */
struct extent {
	unsigned long end;
	bool private;
	bool may_force;
};

/*
 * Tells whether a driver decides what is mapped here. Some map ordinary pages: a GPU's managed
 * memory has them while it is on the host, and the driver moves the data whether or not they
 * are pinned. A private mapping of /dev/zero has a device's file too, but is anonymous.
 */
static bool belongs_to_driver(struct vm_area_struct *vma)
{
	umode_t mode;

	if (vma->vm_flags & (VM_IO | VM_PFNMAP | VM_MIXEDMAP))
		return true;
	if (!vma->vm_file || vma_is_anonymous(vma) || vma_is_dax(vma))
		return false;
	mode = file_inode(vma->vm_file)->i_mode;
	return !S_ISREG(mode) && !S_ISBLK(mode);
}

static bool allows(const struct vm_area_struct *vma, bool write)
{
	return vma->vm_flags & (write ? VM_WRITE : VM_READ);
}

static int check_vma(struct vm_area_struct *vma, bool write)
{
	if (!vma)
		return -EFAULT;
	if (belongs_to_driver(vma))
		return -EOPNOTSUPP;
	if (!allows(vma, write))
		return -EACCES;
	/* Writeback would clean the page, and never learn of later writes. */
	if (write && (vma->vm_flags & VM_SHARED) && !is_vm_hugetlb_page(vma) &&
	    !(vma->vm_file && shmem_mapping(vma->vm_file->f_mapping)))
		return -EOPNOTSUPP;
	return 0;
}

/**
 * usrcache_check_protection() - Check that the current address space allows an access
 * @addr: The first byte of a range that has been pinned.
 * @end: The address after its last.
 * @write: The access is a write. Otherwise, a read.
 *
 * Return: 0, -EACCES, -ESTALE if part of the range has been unmapped, or -EINTR.
 */
int usrcache_check_protection(unsigned long addr, unsigned long end, bool write)
{
	struct mm_struct *mm = current->mm;
	int err = 0;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	while (addr < end && !err) {
		struct vm_area_struct *vma = vma_lookup(mm, addr);

		if (!vma)
			err = -ESTALE;
		else if (!allows(vma, write))
			err = -EACCES;
		else
			addr = vma->vm_end;
	}
	mmap_read_unlock(mm);
	return err;
}

static bool is_shared_hugetlb(struct vm_area_struct *vma)
{
	return is_vm_hugetlb_page(vma) && (vma->vm_flags & VM_MAYSHARE);
}

/**
 * usrcache_is_usable_hugetlb() - Tell whether a mapping is shared hugetlb that allows an access
 * @vma: The mapping, whose mmap lock is held.
 * @write: The access is a write. Otherwise, a read.
 *
 * Return: Whether it is.
 */
bool usrcache_is_usable_hugetlb(struct vm_area_struct *vma, bool write)
{
	return is_shared_hugetlb(vma) && !check_vma(vma, write);
}

/*
 * Checks and describes the mapping at @addr. Once the mmap lock is dropped another
 * mapping can take its place, but only through an unmap, which the notifier reports.
 */
static int find_extent(struct usrcache_pages *pages, unsigned long addr, struct extent *extent)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	int err;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	vma = vma_lookup(mm, addr);
	err = check_vma(vma, pages->write);
	if (!err) {
		extent->end = min(vma->vm_end, usrcache_pages_end(pages));
		extent->private = vma_is_cow_mapping(vma);
		extent->may_force = !is_vm_hugetlb_page(vma) || (vma->vm_flags & VM_WRITE);
		if (extent->private)
			pages->private = true;
		else
			WRITE_ONCE(pages->shared, true);
		if (is_vm_hugetlb_page(vma))
			pages->hugetlb = true;
		if (is_shared_hugetlb(vma))
			WRITE_ONCE(pages->shared_hugetlb, true);
	}
	mmap_read_unlock(mm);
	return err;
}

/* Repeats check_vma()'s tests on a file's page, since its mapping may be newer than that check. */
static bool may_pin_file_page(struct folio *folio, unsigned int flags, bool private)
{
	return !private &&
	       (!(flags & FOLL_WRITE) || folio_test_swapbacked(folio) || folio_test_hugetlb(folio));
}

/* Returns how many pages it pinned, at least one, or an error. */
static int pin_batch(unsigned long addr, int nr, unsigned int flags, bool private,
		     struct page **pinned)
{
	int i, err = 0;

	nr = pin_user_pages_fast(addr, nr, flags | FOLL_LONGTERM, pinned);
	if (nr <= 0)
		return nr == -ENOMEM || nr == -EINTR || nr == -EOPNOTSUPP ? nr : -EFAULT;

	for (i = 0; i < nr && !err; i++) {
		struct folio *folio = page_folio(pinned[i]);

		if (unlikely(!folio_test_anon(folio)) && !may_pin_file_page(folio, flags, private))
			err = -EOPNOTSUPP;
		else if ((unsigned int)folio_ref_count(folio) > MAX_REFCOUNT)
			err = -EMLINK;
	}
	if (err)
		unpin_user_pages(pinned, nr);
	return err ?: nr;
}

/*
 * A read pin in a private mapping may get a page that the next write would replace: before
 * Linux 6.2 the zero page or a file's, and before 5.19 also one that is shared with a child.
 * A forced write pin replaces it first.
 */
static int pin_extent_batch(const struct usrcache_pages *pages, const struct extent *extent,
			    unsigned long addr, int nr, struct page **pinned)
{
	bool can_force = !pages->write && extent->private && extent->may_force;
	int ret = -EOPNOTSUPP;

	if (!can_force || !cow_can_take_pinned_pages())
		ret = pin_batch(addr, nr, pages->write ? FOLL_WRITE : 0, extent->private, pinned);
	if (ret == -EOPNOTSUPP && can_force)
		ret = pin_batch(addr, nr, FOLL_WRITE | FOLL_FORCE, true, pinned);
	return ret;
}

/*
 * Pins pages @done to @nr of a list that begins at @start. After an error it has unpinned all of
 * the list, even the pages that were pinned before.
 */
static int fill_list(struct usrcache_pages *pages, struct extent *extent, unsigned long start,
		     struct page **list, unsigned long done, unsigned long nr)
{
	while (done < nr) {
		unsigned long addr = start + (done << PAGE_SHIFT);
		int ret = fatal_signal_pending(current) ? -EINTR : 0;

		if (!ret && addr >= extent->end)
			ret = find_extent(pages, addr, extent);
		if (!ret)
			ret = pin_extent_batch(pages, extent, addr,
					       min3((extent->end - addr) >> PAGE_SHIFT, nr - done, PIN_BATCH),
					       list + done);
		if (ret < 0) {
			unpin_user_pages(list, done);
			return ret;
		}
		done += ret;
		cond_resched();
	}
	return 0;
}

/*
 * Tells whether the block at @start is a run that begins with @first, which has just been pinned.
 *
 * It is if one entry maps all of it. Whatever GUP found or made true of the first page then holds
 * for the rest, as their protection and that they are the process's own. A folio that has an entry
 * for each page may have lost some to an unmap, a discard or copy-on-write.
 */
static bool is_run(unsigned long start, struct page *first)
{
	struct folio *folio = page_folio(first);
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	bool ret;

	if (folio_nr_pages(folio) < USRCACHE_BLOCK_PAGES)
		return false;
	if (folio_test_hugetlb(folio))
		return folio_page_idx(folio, first) % USRCACHE_BLOCK_PAGES == 0;
	if (mmap_read_lock_killable(mm))
		return false;
	vma = vma_lookup(mm, start);
	ret = vma && !is_vm_hugetlb_page(vma) && usrcache_maps_huge(mm, start, first);
	mmap_read_unlock(mm);
	return ret;
}

/*
 * Pins the @nr pages of the block at @start. *@spare is a list with room for a whole block, or NULL.
 * A run turns out to need none, so it leaves its list there for the next block.
 */
static int pin_block(struct usrcache_pages *pages, struct extent *extent, unsigned long start,
		     unsigned long nr, struct page ***spare, unsigned long *block)
{
	struct page **list = *spare ?: kmalloc_array(nr, sizeof(*list), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	int err;

	if (!list)
		return -ENOMEM;
	*spare = list;
	err = fill_list(pages, extent, start, list, 0, 1);
	if (err)
		return err;
	if (nr == USRCACHE_BLOCK_PAGES && is_run(start, list[0])) {
		*block = (unsigned long)list[0] + USRCACHE_BLOCK_IS_RUN;
		return 0;
	}
	err = fill_list(pages, extent, start, list, 1, nr);
	if (err)
		return err;
	*block = (unsigned long)list;
	*spare = NULL;
	return 0;
}

static int pin_large(struct usrcache_pages *pages)
{
	struct usrcache_pins pins = { .blocks = usrcache_blocks_alloc(pages->start, pages->nr) };
	unsigned long done = 0, index = 0;
	struct page **spare = NULL;
	struct extent extent = {};
	int err = 0;

	if (!pins.blocks)
		return -ENOMEM;
	while (done < pages->nr && !err) {
		unsigned long nr = min(pages->nr - done, usrcache_block_rest(pins.blocks, done));

		err = pin_block(pages, &extent, pages->start + (done << PAGE_SHIFT), nr, &spare,
				&pins.blocks->block[index++]);
		if (!err)
			done += nr;
	}
	kfree(spare);
	if (err)
		usrcache_pins_release(&pins, done, false);
	pages->pins = pins;
	return err;
}

static int pin_small(struct usrcache_pages *pages)
{
	struct page **list = kmalloc_array(pages->nr, sizeof(*list), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	struct extent extent = {};
	int err = list ? fill_list(pages, &extent, pages->start, list, 0, pages->nr) : -ENOMEM;

	if (err)
		kfree(list);
	else
		pages->pins.list = list;
	return err;
}

/**
 * usrcache_pages_pin() - Fault a range of the current address space in, and pin it
 * @pages: The range, which must be in the notifier's tree already.
 *
 * Return: 0, or an error as for USRCACHE_IOC_WATCH with nothing pinned.
 */
int usrcache_pages_pin(struct usrcache_pages *pages)
{
	return usrcache_pages_are_large(pages) ? pin_large(pages) : pin_small(pages);
}

/**
 * usrcache_pages_share() - Use the pins of the same large range, in place of usrcache_pages_pin()
 * @pages: The range.
 * @twin: The other, whose pages are known to be unchanged.
 *
 * Context: The space's lock is held.
 */
void usrcache_pages_share(struct usrcache_pages *pages, const struct usrcache_pages *twin)
{
	usrcache_pins_share(&pages->pins, &twin->pins);
	pages->private = twin->private;
	pages->hugetlb = twin->hugetlb;
	WRITE_ONCE(pages->shared, twin->shared);
	WRITE_ONCE(pages->shared_hugetlb, twin->shared_hugetlb);
}

/**
 * usrcache_pages_unpin() - Undo usrcache_pages_pin() or usrcache_pages_share()
 * @pages: The range. Pages that were pinned for writing are marked dirty.
 */
void usrcache_pages_unpin(struct usrcache_pages *pages)
{
	usrcache_pins_release(&pages->pins, pages->nr, pages->write);
}
