// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pinning a range, and telling later whether it still maps the same pages.
 *
 * A pinned page is neither moved nor reused, so equal pointers mean the same
 * memory. In a private mapping only exclusive anonymous pages are pinned:
 * anything else would be left behind by the next write.
 */
#include <linux/hugetlb.h>
#include <linux/magic.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>

#include "compat.h"
#include "watch/pages.h"

/*
 * A pin adds 1024 to a page's reference count, and an overflow would hurt all
 * who map the page. The count is checked only after a batch, which can add 2^17
 * if one page is mapped throughout. Between the limit and 2^31 there is room for
 * 14,000 tasks to do that at once.
 */
#define PIN_BATCH	128
#define MAX_REFCOUNT	(1 << 28)

#define UNPIN_BATCH	4096
#define COMPARE_BATCH	32

/* The part of a range that lies in one mapping. */
struct extent {
	unsigned long end;
	bool private;
	bool may_force;
};

static void unpin(struct page **pinned, unsigned long nr, bool dirty)
{
	while (nr > UNPIN_BATCH) {
		nr -= UNPIN_BATCH;
		unpin_user_pages_dirty_lock(pinned + nr, UNPIN_BATCH, dirty);
		cond_resched();
	}
	unpin_user_pages_dirty_lock(pinned, nr, dirty);
}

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
		if (is_shared_hugetlb(vma))
			WRITE_ONCE(pages->shared_hugetlb, true);
	}
	mmap_read_unlock(mm);
	return err;
}

/* Repeats check_vma()'s test on a page, since its mapping may be newer than that check. */
static bool has_no_writeback(struct folio *folio)
{
	return folio_test_anon(folio) || folio_test_swapbacked(folio) || folio_test_hugetlb(folio);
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

		if (private && !folio_test_anon(folio))
			err = -EOPNOTSUPP;
		else if ((flags & FOLL_WRITE) && !has_no_writeback(folio))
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

/**
 * usrcache_pages_pin() - Fault a range of the current address space in, and pin it
 * @pages: The range, which must be in the notifier's tree already.
 *
 * Return: 0, or an error as for USRCACHE_IOC_WATCH with nothing pinned.
 */
int usrcache_pages_pin(struct usrcache_pages *pages)
{
	struct extent extent = {};
	unsigned long done = 0;
	struct page **pinned;
	int ret;

	pinned = kvmalloc_array(pages->nr, sizeof(*pinned), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!pinned)
		return -ENOMEM;

	while (done < pages->nr) {
		unsigned long addr = pages->start + (done << PAGE_SHIFT);
		int nr;

		ret = fatal_signal_pending(current) ? -EINTR : 0;
		if (!ret && addr >= extent.end)
			ret = find_extent(pages, addr, &extent);
		if (ret)
			goto err_unpin;

		nr = min_t(unsigned long, (extent.end - addr) >> PAGE_SHIFT, PIN_BATCH);
		ret = pin_extent_batch(pages, &extent, addr, nr, pinned + done);
		if (ret < 0)
			goto err_unpin;
		done += ret;
		cond_resched();
	}
	pages->pinned = pinned;
	return 0;

err_unpin:
	unpin(pinned, done, false);
	kvfree(pinned);
	return ret;
}

/**
 * usrcache_pages_unpin() - Undo usrcache_pages_pin()
 * @pages: The range. Pages that were pinned for writing are marked dirty.
 */
void usrcache_pages_unpin(struct usrcache_pages *pages)
{
	unpin(pages->pinned, pages->nr, pages->write);
	kvfree(pages->pinned);
	pages->pinned = NULL;
}

/*
 * Compares up to *@nr pages, and sets *@nr to how many it found mapped.
 *
 * FOLL_FORCE sees through PROT_NONE and NUMA hints. FOLL_WRITE would fail after
 * mprotect(), and fast GUP while khugepaged has the page table detached.
 * With NULL for its last argument GUP may not drop the mmap lock, so userfaultfd
 * fails the fault, and does not wait for a thread that may be waiting for us.
 */
static enum usrcache_verdict compare_mapped(struct mm_struct *mm, unsigned long addr,
					    struct page *const *pinned, long *nr,
					    unsigned int flags)
{
	struct page *mapped[COMPARE_BATCH];
	bool same = true;
	long i;

	*nr = get_user_pages_remote(mm, addr, *nr, flags | FOLL_FORCE, mapped, NULL);
	if (*nr <= 0)
		return USRCACHE_ABSENT;
	for (i = 0; i < *nr; i++) {
		same &= mapped[i] == pinned[i];
		put_page(mapped[i]);
	}
	return same ? USRCACHE_SAME : USRCACHE_DIFFERENT;
}

/* A page that even a fault did not find is gone, unless a fatal signal cut the fault short. */
static enum usrcache_verdict after_fault(enum usrcache_verdict verdict)
{
	return verdict == USRCACHE_ABSENT && !fatal_signal_pending(current) ?
	       USRCACHE_DIFFERENT : verdict;
}

/* A fault on a FUSE file waits for a process, which need never answer. */
static bool user_can_stall_fault(const struct vm_area_struct *vma)
{
	const struct super_block *sb = vma->vm_file ? file_inode(vma->vm_file)->i_sb : NULL;

	return !sb || sb->s_magic == FUSE_SUPER_MAGIC || (sb->s_iflags & SB_I_UNTRUSTED_MOUNTER);
}

/*
 * Looks once more for a huge anonymous page that seems to be gone. Migration and reclaim
 * clear its entry before they notice the pin and put it back, and GUP reads a huge entry
 * with no lock. Both hold the page's lock throughout.
 */
static enum usrcache_verdict compare_locked(struct mm_struct *mm, unsigned long addr,
					    struct page *const *pinned, long *nr,
					    enum usrcache_wait wait)
{
	struct folio *folio = page_folio(*pinned);
	enum usrcache_verdict verdict;

	if (wait == USRCACHE_WAIT_KILLABLE ? folio_lock_killable(folio) : !folio_trylock(folio))
		return USRCACHE_BUSY;
	*nr = 1;
	verdict = compare_mapped(mm, addr, pinned, nr, FOLL_NOFAULT);
	folio_unlock(folio);
	return verdict;
}

/*
 * Where copy-on-write can take a pinned page, it is not enough that the page is mapped. If
 * it is write-protected, a write after the cache's next hit would move the process to a
 * copy, and leave the adapter with the original. So in a writable mapping it counts as the
 * same only if it is mapped writable. A read-only mapping is compared again when mprotect()
 * makes it writable.
 *
 * This takes no fault that would copy the page: a transfer may be using it. The page was
 * the process's own when it was pinned, so a child can have it only if @forked.
 */
static enum usrcache_verdict compare_private(struct vm_area_struct *vma, unsigned long addr,
					     struct page *const *pinned, long *nr,
					     enum usrcache_wait wait, bool forked)
{
	unsigned int write = vma->vm_flags & VM_WRITE ? FOLL_WRITE : 0;
	struct mm_struct *mm = vma->vm_mm;
	enum usrcache_verdict verdict;
	bool write_keeps_page = USRCACHE_COW == USRCACHE_COW_MAPCOUNT;

	verdict = compare_mapped(mm, addr, pinned, nr, write | FOLL_NOFAULT);
	if (verdict != USRCACHE_ABSENT || fatal_signal_pending(current))
		return verdict;
	if (!pinned_page_is_reachable(*pinned) || (forked && pinned_page_may_be_shared(*pinned)))
		return USRCACHE_DIFFERENT;
	if (wait == USRCACHE_WAIT_NEVER)
		return USRCACHE_ABSENT;
	if (wait == USRCACHE_WAIT_BOUNDED && vma->vm_file && user_can_stall_fault(vma))
		return USRCACHE_DIFFERENT;

	/* It is write-protected, being migrated, or in the swap cache. */
	*nr = 1;
	verdict = compare_mapped(mm, addr, pinned, nr, write_keeps_page ? write : 0);
	if (verdict == USRCACHE_SAME && write && !write_keeps_page)
		verdict = compare_mapped(mm, addr, pinned, nr, FOLL_WRITE | FOLL_NOFAULT);
	return after_fault(verdict);
}

/* The same for hugetlb, which those kernels copy at a write only if a child shares it. */
static enum usrcache_verdict compare_private_hugetlb(struct vm_area_struct *vma, unsigned long addr,
						     struct page *const *pinned, long *nr)
{
	/* Only a fork could change the answer, and we hold the mmap lock. */
	if (!pinned_page_is_reachable(compound_head(*pinned)) || pinned_page_may_be_shared(*pinned))
		return USRCACHE_DIFFERENT;
	return after_fault(compare_mapped(vma->vm_mm, addr, pinned, nr, 0));
}

static enum usrcache_verdict compare_batch(const struct usrcache_pages *pages,
					   struct vm_area_struct *vma, unsigned long addr, long *nr,
					   enum usrcache_wait wait)
{
	struct page *const *pinned = pages->pinned + ((addr - pages->start) >> PAGE_SHIFT);
	struct folio *folio = page_folio(*pinned);
	enum usrcache_verdict verdict = USRCACHE_ABSENT;

	/*
	 * On 6.1 hugetlb ignores FOLL_NOFAULT, and would take a huge page from
	 * the pool to fill the hole that we are looking for.
	 */
	if (is_vm_hugetlb_page(vma))
		*nr = min_t(long, *nr, folio_nr_pages(folio) - folio_page_idx(folio, *pinned));
	if (cow_can_take_pinned_pages() && vma_is_cow_mapping(vma)) {
		if (is_vm_hugetlb_page(vma))
			return compare_private_hugetlb(vma, addr, pinned, nr);
		return compare_private(vma, addr, pinned, nr, wait, READ_ONCE(pages->forked));
	}
	if (!is_vm_hugetlb_page(vma) || folio_mapped(folio))
		verdict = compare_mapped(vma->vm_mm, addr, pinned, nr, FOLL_NOFAULT);
	if (verdict == USRCACHE_ABSENT && PageCompound(*pinned) && folio_test_anon(folio) &&
	    folio_mapped(folio))
		verdict = compare_locked(vma->vm_mm, addr, pinned, nr, wait);
	if (verdict != USRCACHE_ABSENT || fatal_signal_pending(current))
		return verdict;

	/*
	 * Reclaim and migration leave a pinned anonymous page mapped. UFFDIO_RWPROTECT
	 * can hide one from GUP, and that death is needless but safe.
	 */
	if (folio_test_anon(folio) || !READ_ONCE(folio->mapping))
		return USRCACHE_DIFFERENT;
	if (wait == USRCACHE_WAIT_NEVER)
		return USRCACHE_ABSENT;
	if (wait == USRCACHE_WAIT_BOUNDED && user_can_stall_fault(vma))
		return USRCACHE_DIFFERENT;

	/*
	 * The page is still in its file. Map it again, because truncation notifies only
	 * the address spaces that have the page mapped.
	 */
	*nr = 1;
	return after_fault(compare_mapped(vma->vm_mm, addr, pinned, nr, 0));
}

/*
 * The same pages are not enough after an unmap: a private mapping of their file shows
 * them until its first write, and a read-only one must not be written through them.
 */
static bool mapping_matches(const struct usrcache_pages *pages, struct vm_area_struct *vma,
			    const struct usrcache_comparison *what)
{
	return vma && (!what->remapped || (is_shared_hugetlb(vma) && !check_vma(vma, pages->write)));
}

/**
 * usrcache_pages_compare() - Compare pinned pages with those that are mapped now
 * @pages: The pinned pages.
 * @mm: Their address space, which must have a user.
 * @what: Which of them to compare, and how.
 *
 * Return: The verdict. With %USRCACHE_WAIT_KILLABLE it is %USRCACHE_SAME or
 * %USRCACHE_DIFFERENT, unless the caller is being killed.
 */
enum usrcache_verdict usrcache_pages_compare(const struct usrcache_pages *pages,
					     struct mm_struct *mm,
					     struct usrcache_comparison *what)
{
	enum usrcache_verdict verdict = USRCACHE_SAME;

	while (what->start < what->end && verdict == USRCACHE_SAME) {
		unsigned long addr = what->start;
		struct vm_area_struct *vma;
		long nr = 0;

		if (what->wait == USRCACHE_WAIT_KILLABLE ? mmap_read_lock_killable(mm) :
							   !mmap_read_trylock(mm))
			return USRCACHE_BUSY;
		vma = vma_lookup(mm, addr);
		if (mapping_matches(pages, vma, what)) {
			nr = min_t(unsigned long, (min(what->end, vma->vm_end) - addr) >> PAGE_SHIFT,
				   COMPARE_BATCH);
			verdict = compare_batch(pages, vma, addr, &nr, what->wait);
		} else {
			verdict = USRCACHE_DIFFERENT;
		}
		mmap_read_unlock(mm);
		if (verdict == USRCACHE_SAME)
			what->start += nr * PAGE_SIZE;
		cond_resched();
	}
	return verdict;
}
