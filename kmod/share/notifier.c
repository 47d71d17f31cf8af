// SPDX-License-Identifier: GPL-2.0-only
/* What the MMU notifier does in an address space that shares or attaches. */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/userfaultfd_k.h>

#include "compat.h"
#include "share/batch.h"
#include "share/notifier.h"

/*
 * Tells whether peers may keep their entries, as they should through a NUMA scan. That raises
 * the same event as mprotect() does, but leaves the mapping's rights as they were. Any later
 * change that replaces, shares or cleans a page is an event of its own.
 *
 * mprotect() has set the new rights before it raises the event, and holds the mmap lock.
 */
static bool leaves_pages_usable(struct mm_struct *mm, const struct usrcache_invalidation *inv)
{
	struct vm_area_struct *vma;

	if (inv->event != MMU_NOTIFY_PROTECTION_VMA || current->mm != mm || !numa_hint_keeps_page())
		return false;
	vma = vma_lookup(mm, inv->start);
	return vma && inv->end <= vma->vm_end && !userfaultfd_armed(vma) && !is_vm_hugetlb_page(vma) &&
	       (vma->vm_flags & (VM_READ | VM_WRITE)) == (VM_READ | VM_WRITE);
}

/* The peer's part: its mappings in the range are about to be removed or moved. */
static void forget_attachments(struct usrcache_sharer *peer, const struct usrcache_invalidation *inv)
{
	struct usrcache_anchor *anchor = peer->anchor;

	if (anchor && inv->start <= anchor->addr && anchor->addr < inv->end) {
		WRITE_ONCE(anchor->is_gone, true);
		peer->anchor = NULL;
		usrcache_chunks_empty(peer);
	}
	usrcache_chunks_forget(peer, inv->start, inv->end - 1);
}

static void sharer_invalidate(struct usrcache_sharer *sharer, const struct usrcache_invalidation *inv,
			      bool may_sleep)
{
	usrcache_batches_invalidate(sharer, inv);
	/* Only the OOM reaper may not sleep. It removes no mapping, and reaper.c keeps it from owners. */
	if (!may_sleep)
		return;

	if (inv->event == MMU_NOTIFY_RELEASE)
		usrcache_mirrors_close(sharer);
	else if (!leaves_pages_usable(sharer->space->mm, inv))
		usrcache_chunks_unmap(sharer, inv->start, inv->end - 1);

	/*
	 * Free chunks only on these two. Other events can race with a fault in the same attachment.
	 * Up to Linux 6.1 hugetlb raises UNMAP with no mmap lock, but only within its own mapping.
	 */
	if (inv->event == MMU_NOTIFY_UNMAP || inv->event == MMU_NOTIFY_RELEASE)
		forget_attachments(sharer, inv);
}

static void sharer_free(struct usrcache_sharer *sharer)
{
	WARN_ON_ONCE(sharer->anchor || !RB_EMPTY_ROOT(&sharer->attached_chunks.rb_root) ||
		     !RB_EMPTY_ROOT(&sharer->shared_chunks.rb_root));
	kfree(sharer);
}

static const struct usrcache_sharer_ops sharer_ops = {
	.invalidate = sharer_invalidate,
	.clear_young = usrcache_chunks_clear_young,
	.free = sharer_free,
};

static struct usrcache_sharer *sharer_alloc(struct usrcache_space *space)
{
	struct usrcache_sharer *sharer = kzalloc(sizeof(*sharer), GFP_KERNEL_ACCOUNT);
	static atomic_long_t last_id;

	if (!sharer)
		return NULL;
	sharer->space = space;
	sharer->id = atomic_long_inc_return(&last_id);
	sharer->shared_chunks = RB_ROOT_CACHED;
	INIT_LIST_HEAD(&sharer->batches);
	sharer->attached_chunks = RB_ROOT_CACHED;
	init_waitqueue_head(&sharer->chunk_idle);
	mutex_init(&sharer->mirror_lock);
	INIT_LIST_HEAD(&sharer->mirrors);
	mutex_init(&sharer->mutex);
	sharer->tags = RB_ROOT_CACHED;
	spin_lock_init(&sharer->list_lock);
	INIT_LIST_HEAD(&sharer->shrunk);
	address_space_init_once(&sharer->mapping);
	sharer->mapping.a_ops = &empty_aops;
	return sharer;
}

/**
 * usrcache_sharer_get() - Find or make an address space's part in shares
 * @space: The address space, whose notifier serves shares from now on.
 *
 * Return: The sharer, which lasts as long as @space does, or NULL if there is no memory.
 */
struct usrcache_sharer *usrcache_sharer_get(struct usrcache_space *space)
{
	/* Pairs with the release below. */
	struct usrcache_sharer *sharer = smp_load_acquire(&space->sharer), *spare;

	if (sharer)
		return sharer;
	spare = sharer_alloc(space);

	spin_lock(&space->lock);
	if (spare && !space->sharer) {
		space->sharer_ops = &sharer_ops;
		/* Whoever finds the sharer without the lock finds it whole, and its callbacks too. */
		smp_store_release(&space->sharer, spare);
		spare = NULL;
	}
	sharer = space->sharer;
	spin_unlock(&space->lock);
	kfree(spare);
	return sharer;
}
