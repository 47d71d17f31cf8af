/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Makes older kernels look like the newest. Kbuild defines HAVE_* and EXPORTS_*.
 *
 * Include it after the kernel's headers, since some shims redefine their names.
 */
#ifndef USRCACHE_COMPAT_H
#define USRCACHE_COMPAT_H

#include <linux/highmem.h>
#include <linux/magic.h>
#include <linux/mempolicy.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/nospec.h>
#include <linux/pagemap.h>
#include <linux/personality.h>
#include <linux/pid.h>
#include <linux/proc_fs.h>
#include <linux/sched/mm.h>
#include <linux/shmem_fs.h>
#include <linux/uio.h>
#ifdef CONFIG_PAGE_TABLE_CHECK
#include <linux/page_table_check.h>
#endif

#include "core/pmd.h"
#include "probes.h"

#ifndef CONFIG_MMU_NOTIFIER
#error "usrcache needs CONFIG_MMU_NOTIFIER: build the kernel with an option that selects it, such as INFINIBAND_ON_DEMAND_PAGING or KVM"
#endif

/* Differences in behaviour, which the rest of the module has to ask about. */

/* What the kernel does at a write to a private page that is pinned and write-protected. */
enum usrcache_cow {
	USRCACHE_COW_EXCLUSIVE,	/* keeps the page: Linux 5.19 and later, RHEL 9.2 and later */
	USRCACHE_COW_MAPCOUNT,	/* keeps it unless a child shares it: RHEL 8, 9.0 and 9.1 */
	USRCACHE_COW_REFCOUNT,	/* copies it, and so leaves the pin behind: Linux 5.9 to 5.18 */
};

#if defined(HAVE_EXCLUSIVE_PAGES)
#define USRCACHE_COW USRCACHE_COW_EXCLUSIVE
#elif defined(HAVE_COW_BY_MAPCOUNT)
#define USRCACHE_COW USRCACHE_COW_MAPCOUNT
#else
#define USRCACHE_COW USRCACHE_COW_REFCOUNT
#endif

static inline bool cow_can_take_pinned_pages(void)
{
	return USRCACHE_COW != USRCACHE_COW_EXCLUSIVE;
}

/*
 * Whether a fault, even GUP's for reading, might copy this pinned anonymous page because a
 * child has it too. A child's swap or migration entry is not in the count of mappings.
 */
static inline bool pinned_page_may_be_shared(struct page *page)
{
#ifdef HAVE_EXCLUSIVE_PAGES
	return false;
#else
	struct page *head = compound_head(page);
	bool shared;

	/* Migration holds the lock until it has put every mapping back. */
	if (!trylock_page(head))
		return true;
	shared = page_mapcount(PageHuge(head) ? head : page) > 1 || PageSwapCache(head);
	unlock_page(head);
	return shared;
#endif
}

/*
 * Whether a page fault might find this pinned anonymous page. Older kernels unmap one
 * to swap or migrate it, and only then notice the pin.
 */
static inline bool pinned_page_is_reachable(struct page *page)
{
#ifdef HAVE_EXCLUSIVE_PAGES
	return folio_mapped(page_folio(page));
#else
	struct page *head = compound_head(page);
	bool reachable;

	/* Migration holds the lock for as long as it has the page unmapped. */
	if (!trylock_page(head))
		return true;
	reachable = page_mapcount(page) || PageSwapCache(head);
	unlock_page(head);
	return reachable;
#endif
}

/* Before Linux 5.11, a page that is charged to a cgroup cannot be mapped into user space. */
static inline bool can_map_charged_pages(void)
{
#ifdef HAVE_PAGE_KMEMCG
	return false;
#else
	return true;
#endif
}

/* There, whatever keeps such a page pays for it with so much padding, which can be charged. */
static inline size_t mapped_page_padding(void)
{
	return can_map_charged_pages() ? 0 : PAGE_SIZE;
}

/* It allows an anonymous page only one writable mapping, on pain of a BUG(). */
static inline bool page_table_check_is_on(void)
{
#ifdef CONFIG_PAGE_TABLE_CHECK
	return !static_branch_likely(&page_table_check_disabled);
#else
	return false;
#endif
}

/* Mappings and page tables */

#ifndef HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#ifndef HAVE_VMA_IS_COW_MAPPING
static inline bool vma_is_cow_mapping(const struct vm_area_struct *vma)
{
	return (vma->vm_flags & (VM_SHARED | VM_MAYWRITE)) == VM_MAYWRITE;
}
#endif

#ifndef HAVE_VMA_LOOKUP
static inline struct vm_area_struct *vma_lookup(struct mm_struct *mm, unsigned long addr)
{
	struct vm_area_struct *next = find_vma(mm, addr);

	return next && next->vm_start <= addr ? next : NULL;
}
#endif

#ifndef HAVE_MAY_SPLIT
#define may_split split
#endif

#ifndef HAVE_ZAP_SPECIAL_VMA_RANGE
#define zap_special_vma_range zap_vma_ptes
#endif

#ifndef VM_SHADOW_STACK
#define VM_SHADOW_STACK 0
#endif

/* The kernel takes it for the faults of any mapping that has no map_pages(). */
static inline bool fault_holds_mmap_lock(const struct vm_fault *vmf)
{
#ifdef CONFIG_PER_VMA_LOCK
	return !(vmf->flags & FAULT_FLAG_VMA_LOCK);
#else
	return true;
#endif
}

/* Whether nothing can ever be mapped above TASK_SIZE. On x86 a 32-bit task may have lowered it. */
static inline bool task_size_is_final(void)
{
#ifdef CONFIG_X86
	return !test_thread_flag(TIF_ADDR32) || !(current->personality & ADDR_LIMIT_3GB);
#else
	return true;
#endif
}

#ifndef HAVE_PTEP_GET
#define ptep_get(pte) READ_ONCE(*(pte))
#endif

/* Where shmem_mapping() is inline, it refers to shmem_aops. */
#if !defined(EXPORTS_SHMEM_MAPPING) && !defined(EXPORTS_SHMEM_AOPS)
static inline bool compat_shmem_mapping(const struct address_space *mapping)
{
	/* A device's node is on a tmpfs too. */
	return mapping->host && mapping->host->i_sb->s_magic == TMPFS_MAGIC &&
	       S_ISREG(mapping->host->i_mode);
}

#define shmem_mapping compat_shmem_mapping
#endif

/*
 * Whether the kernel might clear the entry for this page and tell no notifier. Before Linux 6.1
 * khugepaged does, where small entries map a file's huge page that one large entry could.
 * The caller holds the mmap lock, and has just found the page at that address.
 */
static inline bool may_be_unmapped_silently(struct vm_area_struct *vma, unsigned long addr,
					    struct page *page)
{
#if defined(HAVE_MADV_COLLAPSE) || !defined(CONFIG_TRANSPARENT_HUGEPAGE)
	return false;
#else
	if (!vma->vm_file || !PageCompound(page) || PageAnon(page) ||
	    (page_to_pfn(page) ^ (addr >> PAGE_SHIFT)) % HPAGE_PMD_NR || vma->vm_flags & VM_HUGETLB)
		return false;
	if (!shmem_mapping(vma->vm_file->f_mapping) && !IS_ENABLED(CONFIG_READ_ONLY_THP_FOR_FS))
		return false;
	return !usrcache_maps_huge(vma->vm_mm, addr, page);
#endif
}

/*
 * GUP's flag for finding a page behind a NUMA hint, for a caller that keeps no reference. There
 * is none where the kernel may then move the page and tell no notifier: the fault must be taken.
 */
#ifdef HAVE_SILENT_THP_MIGRATION
#define FOLL_PAST_NUMA_HINT 0
#else
#define FOLL_PAST_NUMA_HINT FOLL_FORCE
#endif

/*
 * Whether a peer may go on writing to a page while a NUMA scan has the owner's entry protected.
 * Older kernels can then copy the page, and tell the notifiers only afterwards or not at all.
 */
static inline bool numa_hint_keeps_page(void)
{
	return !cow_can_take_pinned_pages() && FOLL_PAST_NUMA_HINT;
}

/* What a notifier's clear_young() returns: int, or in newer kernels bool. */
#define mmu_young_t typeof(((struct mmu_notifier_ops *)NULL)->clear_young(NULL, NULL, 0, 0))

#ifndef HAVE_FAULT_WITH_REGS
#define handle_mm_fault(vma, addr, flags, ...) handle_mm_fault(vma, addr, flags)
#endif

#if defined(HAVE_MM_GET_UNMAPPED_AREA_OP)
#define mm_get_unmapped_area(args...) current->mm->get_unmapped_area(args)
#elif defined(HAVE_UNMAPPED_AREA_OF_MM)
#define mm_get_unmapped_area(args...) mm_get_unmapped_area(current->mm, args)
#endif

#ifndef EXPORTS_MMPUT_ASYNC
extern struct workqueue_struct *usrcache_wq;

static inline void compat_mmput_work(struct work_struct *work)
{
	mmput(container_of(work, struct mm_struct, async_put_work));
}

/*
 * The work item is free, because only the holder of the last reference queues it. It runs
 * on our own workqueue, which is drained before the module is unloaded.
 */
static inline void compat_mmput_async(struct mm_struct *mm)
{
	if (atomic_add_unless(&mm->mm_users, -1, 1))
		return;
	INIT_WORK(&mm->async_put_work, compat_mmput_work);
	queue_work(usrcache_wq, &mm->async_put_work);
}

#define mmput_async compat_mmput_async
#endif

/* Memory policies */

#ifdef CONFIG_NUMA
static inline bool mpol_is_local(const struct mempolicy *policy)
{
#ifdef MPOL_F_LOCAL
	return policy->flags & MPOL_F_LOCAL;
#else
	return policy->mode == MPOL_LOCAL;
#endif
}

static inline void mpol_set_preferred_node(struct mempolicy *policy, int node)
{
#ifdef HAVE_MPOL_NODES
	init_nodemask_of_node(&policy->nodes, node);
#else
	policy->v.preferred_node = node;
#endif
}

/* Before Linux 5.17, a policy with several nodes always starts from the one that it runs on. */
static inline void mpol_set_home_node(struct mempolicy *policy, int node)
{
#ifdef HAVE_MPOL_HOME_NODE
	policy->home_node = node;
#endif
}
#endif

/* Pages */

#ifndef HAVE_FOLIOS
/* A head page, of which the module reads one field. */
struct folio {
	char before[offsetof(struct page, mapping)];
	struct address_space *mapping;
};

#define page_folio(page)		((struct folio *)compound_head(page))
#define folio_head(folio)		((struct page *)(folio))
#define folio_lock_killable(folio)	lock_page_killable(folio_head(folio))
#define folio_trylock(folio)		trylock_page(folio_head(folio))
#define folio_unlock(folio)		unlock_page(folio_head(folio))
#define folio_mapped(folio)		page_mapped(folio_head(folio))
#define folio_nr_pages(folio)		(1L << compound_order(folio_head(folio)))
#define folio_ref_count(folio)		page_ref_count(folio_head(folio))
#define folio_test_anon(folio)		PageAnon(folio_head(folio))
#define folio_test_hugetlb(folio)	PageHuge(folio_head(folio))
#define folio_test_swapbacked(folio)	PageSwapBacked(folio_head(folio))
#endif

/* It came two releases after folios did. */
#ifndef folio_page_idx
#define folio_page_idx(folio, part) (page_to_pfn(part) - page_to_pfn((struct page *)(folio)))
#endif

#if defined(HAVE_GUP_WITH_TASK)
#define get_user_pages_remote(mm, start, nr_pages, flags, pages, locked) \
	get_user_pages_remote(NULL, mm, start, nr_pages, flags, pages, NULL, locked)
#elif !defined(HAVE_GUP_WITHOUT_VMAS)
#define get_user_pages_remote(mm, start, nr_pages, flags, pages, locked) \
	get_user_pages_remote(mm, start, nr_pages, flags, pages, NULL, locked)
#endif

/* Before Linux 6.6, GUP has a loop of its own for hugetlb, which ignores FOLL_NOFAULT. */
static inline bool gup_always_faults(struct vm_area_struct *vma)
{
#ifdef HAVE_FOLLOW_HUGETLB_PAGE
	return vma->vm_flags & VM_HUGETLB;
#else
	return false;
#endif
}

#ifndef HAVE_FOLL_NOFAULT
/*
 * FOLL_MLOCK without FOLL_POPULATE takes no faults either: it is how MLOCK_ONFAULT works.
 * But it steps over an absent page, and leaves its slot alone, where FOLL_NOFAULT stops.
 */
#define FOLL_NOFAULT FOLL_MLOCK

static inline long compat_gup_remote(struct mm_struct *mm, unsigned long start, long nr_pages,
				     unsigned int flags, struct page **pages, int *locked)
{
	long found = 0, i;

	memset(pages, 0, nr_pages * sizeof(*pages));
	nr_pages = get_user_pages_remote(mm, start, nr_pages, flags, pages, locked);
	if (nr_pages <= 0)
		return nr_pages;
	while (found < nr_pages && pages[found])
		found++;
	for (i = found; i < nr_pages; i++)
		if (pages[i])
			put_page(pages[i]);
	return found ?: -EFAULT;
}

#undef get_user_pages_remote
#define get_user_pages_remote compat_gup_remote
#endif

/* Copying to and from user space */

#ifndef ITER_DEST
#define ITER_DEST READ
#define ITER_SOURCE WRITE
#endif

#ifndef HAVE_IOV_ITER_UBUF
/* The vector lasts until the end of the caller's block. */
#define iov_iter_ubuf(iter, direction, buf, len) \
	iov_iter_init(iter, direction, &(struct iovec) { buf, len }, 1, len)

/* The oldest of these kernels have no kmap_local_page(). copy_one() cannot sleep anyway. */
#undef kunmap_local
#define kmap_local_page kmap_atomic
#define kunmap_local kunmap_atomic
#endif

#ifndef HAVE_FAULT_IN_READABLE
/* The older calls do not say how far they got, so after a failure these try the first byte. */
static inline size_t fault_in_readable(const char __user *buf, size_t len)
{
	return fault_in_pages_readable(buf, len) ? len - !fault_in_pages_readable(buf, 1) : 0;
}

static inline size_t fault_in_writeable(char __user *buf, size_t len)
{
	return fault_in_pages_writeable(buf, len) ? len - !fault_in_pages_writeable(buf, 1) : 0;
}
#endif

/* The architectures that need one have it. Newer kernels supply this default for the rest. */
#ifndef barrier_nospec
#define barrier_nospec() do { } while (0)
#endif

/* The rest */

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

#ifndef HAVE_STREAM_OPEN
#define stream_open nonseekable_open
#endif

#ifndef HAVE_PROC_PID_NS_OF_SB
#define proc_pid_ns(sb) proc_pid_ns(d_inode((sb)->s_root))
#endif

#ifndef HAVE_PID_HAS_TASK
static inline bool pid_has_task(struct pid *pid, enum pid_type type)
{
	return !hlist_empty(&pid->tasks[type]);
}
#endif

#endif
