// SPDX-License-Identifier: GPL-2.0-only
/*
 * Telling whether a range still maps the pages that were pinned there.
 *
 * A pinned page is neither moved nor reused, so equal pointers mean the same memory.
 */
#include <linux/hugetlb.h>
#include <linux/magic.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "watch/match.h"

#define COMPARE_BATCH	32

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
	struct page *run[COMPARE_BATCH];
	struct page *const *pinned = usrcache_pins_at(&pages->pins, (addr - pages->start) >> PAGE_SHIFT,
						      nr, run);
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
	return vma && (!what->remapped || usrcache_is_usable_hugetlb(vma, pages->write));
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
