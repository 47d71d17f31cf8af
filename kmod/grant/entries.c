// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making a peer's page table entries for an owner's pages.
 *
 * They map raw page frames, so they hold no reference, and cannot be pinned or
 * shared onward.
 */
#include <linux/mm.h>

#include "compat.h"
#include "grant/entries.h"

/**
 * usrcache_entries_mmap() - Make a new mapping one of page frames
 * @file: Its file, which is open for writing if the peer may write.
 * @vma: The mapping. A forked child does not inherit it.
 * @ops: Its operations.
 *
 * Return: 0, or -EINVAL for a private mapping, which would hit a BUG_ON().
 */
int usrcache_entries_mmap(struct file *file, struct vm_area_struct *vma,
			  const struct vm_operations_struct *ops)
{
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	vm_flags_mod(vma, VM_PFNMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP,
		     VM_EXEC | VM_MAYEXEC | (file->f_mode & FMODE_WRITE ? 0 : VM_MAYWRITE));
	vma->vm_page_prot = vm_get_page_prot(vma->vm_flags);
	vma->vm_ops = ops;
	return 0;
}

/* Some kernels let userfaultfd put a marker here, on which we would fault for ever. */
static int check_pte(pte_t *pte, unsigned long addr, void *data)
{
	pte_t entry = ptep_get(pte);

	return pte_none(entry) || pte_present(entry) ? 0 : -EFAULT;
}

/**
 * usrcache_entries_prepare() - Allocate the page tables for an address that has faulted
 * @vma: The mapping.
 * @addr: The address.
 *
 * Call it before taking any lock that the owner needs, which then never waits for our reclaim.
 *
 * Return: 0, -ENOMEM, or -EFAULT if the address can have no entry.
 */
int usrcache_entries_prepare(struct vm_area_struct *vma, unsigned long addr)
{
	return apply_to_page_range(vma->vm_mm, addr, PAGE_SIZE, check_pte, NULL);
}

struct entries {
	struct vm_area_struct *vma;
	unsigned long addr;
	struct page *const *pages;
	u64 which, writable;
	pgprot_t prot[2];	/* read-only, and writable */
};

#ifdef CONFIG_X86
/*
 * Here vmf_insert_pfn_prot() searches the resource tree for each page, to learn that it is
 * RAM. That costs more than all the rest of a fault.
 *
 * This is called for the first entry, with the page table locked, and sets all of them.
 */
static int set_locked_entries(pte_t *pte, unsigned long addr, void *data)
{
	const struct entries *entries = data;
	const pgprot_t prot[] = {
		__pgprot(pgprot_val(entries->prot[0]) | _PAGE_SPECIAL),
		__pgprot(pgprot_val(entries->prot[1]) | _PAGE_SPECIAL | _PAGE_DIRTY),
	};
	u64 which;

	for (which = entries->which; which; which &= which - 1) {
		unsigned int i = __ffs64(which);
		bool write = entries->writable & BIT_ULL(i);
		pte_t entry;

		if (!pte_none(ptep_get(pte + i)))
			continue;
		entry = pfn_pte(page_to_pfn(entries->pages[i]), prot[write]);
		set_pte_at(entries->vma->vm_mm, addr + i * PAGE_SIZE, pte + i, entry);
	}
	return 0;
}

static void set_entries(struct entries *entries)
{
	apply_to_page_range(entries->vma->vm_mm, entries->addr, PAGE_SIZE, set_locked_entries, entries);
}
#else
/* Other architectures' set_pte_at() needs symbols that are not exported. */
static void set_entries(struct entries *entries)
{
	u64 which;

	for (which = entries->which; which; which &= which - 1) {
		unsigned int i = __ffs64(which);

		vmf_insert_pfn_prot(entries->vma, entries->addr + i * PAGE_SIZE,
				    page_to_pfn(entries->pages[i]),
				    entries->prot[!!(entries->writable & BIT_ULL(i))]);
	}
}
#endif

/**
 * usrcache_entries_set() - Map pages wherever there is no entry yet
 * @vma: The mapping.
 * @addr: The address for the first of @pages.
 * @pages: Up to 64 pages, all for one page table, which has been prepared.
 * @which: A bit for each that is to be mapped. Not zero.
 * @writable: A bit for each that may be written, if the mapping allows that too.
 *
 * Context: Does not sleep.
 */
void usrcache_entries_set(struct vm_area_struct *vma, unsigned long addr, struct page *const *pages,
			  u64 which, u64 writable)
{
	struct entries entries = {
		.vma = vma,
		.addr = addr,
		.pages = pages,
		.which = which,
		.writable = vma->vm_flags & VM_WRITE ? writable : 0,
		.prot = { vm_get_page_prot(vma->vm_flags & ~VM_WRITE), vm_get_page_prot(vma->vm_flags) },
	};

	set_entries(&entries);
}
