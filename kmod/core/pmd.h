/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_PMD_H
#define USRCACHE_PMD_H

#include <linux/mm.h>

#if defined(CONFIG_X86_64) || defined(CONFIG_ARM64)
/*
 * Returns a copy of an address's entry in the middle level of the page tables, or an empty one.
 * The caller keeps the address mapped, and not by hugetlb.
 */
static inline pmd_t usrcache_read_pmd(struct mm_struct *mm, unsigned long addr)
{
	pgd_t *pgd = pgd_offset(mm, addr);
	p4d_t *p4d;
	pud_t pud;

	if (pgd_none(READ_ONCE(*pgd)))
		return __pmd(0);
	p4d = p4d_offset(pgd, addr);
	if (p4d_none(READ_ONCE(*p4d)))
		return __pmd(0);
	pud = READ_ONCE(*pud_offset(p4d, addr));
	if (!pud_present(pud) || pud_bad(pud))
		return __pmd(0);
	return READ_ONCE(*pmd_offset(&pud, addr));
}

/*
 * Tells whether @addr maps @page through the one entry of a transparent huge page. The caller keeps
 * the address mapped, and not by hugetlb.
 */
static inline bool usrcache_maps_huge(struct mm_struct *mm, unsigned long addr, struct page *page)
{
	pmd_t pmd = usrcache_read_pmd(mm, addr);

	return pmd_present(pmd) && pmd_trans_huge(pmd) &&
	       pmd_pfn(pmd) + pte_index(addr) == page_to_pfn(page);
}
#else
static inline bool usrcache_maps_huge(struct mm_struct *mm, unsigned long addr, struct page *page)
{
	return false;
}
#endif

#endif
