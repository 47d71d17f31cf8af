// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reading and ageing page table entries with no lock. The kernel exports nothing for that but
 * GUP, which costs several times as much. On other architectures than these two, GUP does it all.
 *
 * RCU keeps a page table that is freed without the mmap lock, as it does for pte_offset_map().
 */
#include <linux/mm.h>

#include "compat.h"
#include "core/pmd.h"
#include "share/page_tables.h"

#if defined(CONFIG_X86_64) || defined(CONFIG_ARM64)
static bool is_table(pmd_t pmd)
{
	return pmd_present(pmd) && !pmd_trans_huge(pmd) && !pmd_bad(pmd);
}

static void read_small(const pte_t *pte, unsigned int from, unsigned int to, struct page **pages,
		       struct usrcache_entry_masks *masks)
{
	u64 bit = BIT_ULL(from);

	for (; from < to; from++, pte++, bit <<= 1) {
		pte_t entry = READ_ONCE(*pte);

		if (pte_none(entry))
			masks->absent |= bit;
		if (!pte_present(entry) || pte_protnone(entry))
			continue;
		if (pte_special(entry) && !is_zero_pfn(pte_pfn(entry)))
			continue;
		pages[from] = pte_page(entry);
		masks->present |= bit;
		masks->writable |= pte_write(entry) ? bit : 0;
		masks->dirty |= pte_dirty(entry) ? bit : 0;
	}
}

static void read_huge(pmd_t pmd, unsigned long addr, unsigned int from, unsigned int to,
		      struct page **pages, struct usrcache_entry_masks *masks)
{
	unsigned long pfn = pmd_pfn(pmd) + pte_index(addr);
	u64 bits = GENMASK_ULL(to - 1, from);

	masks->present |= bits;
	masks->writable |= pmd_write(pmd) ? bits : 0;
	masks->dirty |= pmd_dirty(pmd) ? bits : 0;
	for (; from < to; from++, pfn++)
		pages[from] = pfn_to_page(pfn);
}

/**
 * usrcache_page_tables_read() - Read the entries of consecutive pages
 * @mm: The owner's address space, whose mmap lock is held.
 * @addr: The address of page 0.
 * @from: The first page to read. All lie in one mapping that GUP has accepted, and not of hugetlb.
 * @to: The page after the last, at most 64.
 * @pages: Gets those that are present, with no reference. Only a notifier can tell whether they
 *         are still there.
 *
 * Return: What the entries say.
 */
struct usrcache_entry_masks usrcache_page_tables_read(struct mm_struct *mm, unsigned long addr,
						      unsigned int from, unsigned int to,
						      struct page **pages)
{
	struct usrcache_entry_masks masks = {};
	unsigned int next;

	rcu_read_lock();
	for (; from < to; from = next) {
		unsigned long at = addr + from * PAGE_SIZE;
		pmd_t pmd = usrcache_read_pmd(mm, at);

		next = min_t(unsigned int, to, from + PTRS_PER_PTE - pte_index(at));
		if (pmd_none(pmd))
			masks.absent |= GENMASK_ULL(next - 1, from);
		else if (is_table(pmd))
			read_small(pte_offset_kernel(&pmd, at), from, next, pages, &masks);
		else if (pmd_present(pmd) && pmd_trans_huge(pmd) && !pmd_protnone(pmd))
			read_huge(pmd, at, from, next, pages, &masks);
	}
	rcu_read_unlock();
	return masks;
}

/**
 * usrcache_page_tables_clear_young() - Test and clear the accessed bits of a peer's entries
 * @mm: The peer's address space. The caller keeps the range from being unmapped.
 * @addr: The first address, in an attachment.
 * @nr: How many pages, all in one page table.
 *
 * The TLBs are not flushed, as reclaim does not on x86: at worst a page looks older than it is.
 *
 * Return: Whether any was set.
 */
bool usrcache_page_tables_clear_young(struct mm_struct *mm, unsigned long addr, unsigned int nr)
{
	bool young = false;
	pte_t *pte;
	pmd_t pmd;

	rcu_read_lock();
	pmd = usrcache_read_pmd(mm, addr);
	for (pte = is_table(pmd) ? pte_offset_kernel(&pmd, addr) : NULL; pte && nr; nr--, pte++) {
		pte_t entry = READ_ONCE(*pte);

		if (!pte_present(entry) || !pte_young(entry))
			continue;
		/* If the entry has just been changed, the change must win. */
		cmpxchg(&pte->pte, entry.pte, pte_mkold(entry).pte);
		young = true;
	}
	rcu_read_unlock();
	return young;
}
#else
struct usrcache_entry_masks usrcache_page_tables_read(struct mm_struct *mm, unsigned long addr,
						      unsigned int from, unsigned int to,
						      struct page **pages)
{
	return (struct usrcache_entry_masks) {};
}

bool usrcache_page_tables_clear_young(struct mm_struct *mm, unsigned long addr, unsigned int nr)
{
	return false;
}
#endif
