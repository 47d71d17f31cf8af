// SPDX-License-Identifier: GPL-2.0-only
/*
 * Gates: a page in which an owner opens bytes to peers, and closes them, with no system call.
 *
 * A gate can only narrow a gated grant, and that grant keeps the pages as any other does. So
 * whatever the owner writes here, it can hurt nobody but itself. The page lives for as long
 * as its open, a gated grant or a mapping has a reference to it.
 */
#include <linux/anon_inodes.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "compat.h"
#include "grant/gate.h"

/* Every open that has gates. Its lock keeps them from being freed. */
static DEFINE_XARRAY_ALLOC(all_gates);

/*
 * A writer goes on to walk the table. An open joins the table before it reads this under the
 * table's lock, so either the walk finds that open, or the open sees the new value.
 */
static bool gates_allowed = true;

/**
 * usrcache_gates_exit() - Free what a failed allocation may have left in the table
 */
void usrcache_gates_exit(void)
{
	xa_destroy(&all_gates);
}

static unsigned int update_status(const struct usrcache_context *ctx)
{
	WRITE_ONCE(ctx->page->gates_allowed, READ_ONCE(gates_allowed));
	return 0;
}

/**
 * usrcache_gates_prepare() - Give an open its page of gates, unless it has one
 * @ctx: The open, whose mutex is held.
 *
 * Return: 0 or -ENOMEM.
 */
int usrcache_gates_prepare(struct usrcache_context *ctx)
{
	unsigned long page;

	BUILD_BUG_ON(USRCACHE_GATES * sizeof(struct usrcache_gate) > PAGE_SIZE);

	if (ctx->gates)
		return 0;
	/* Where it cannot be charged, padding in usrcache_open() and in each file pays for it. */
	page = get_zeroed_page(can_map_charged_pages() ? GFP_KERNEL_ACCOUNT : GFP_KERNEL);
	if (!page)
		return -ENOMEM;
	if (xa_alloc(&all_gates, &ctx->gates_index, ctx, xa_limit_32b, GFP_KERNEL)) {
		free_page(page);
		return -ENOMEM;
	}
	/* Pairs with usrcache_gates_count(), which fdinfo calls with no lock. */
	smp_store_release(&ctx->gates, (struct usrcache_gate *)page);

	xa_lock(&all_gates);
	update_status(ctx);
	xa_unlock(&all_gates);
	return 0;
}

/**
 * usrcache_gates_destroy() - Undo usrcache_gates_prepare(), if it was done
 * @ctx: An open that has been closed.
 */
void usrcache_gates_destroy(struct usrcache_context *ctx)
{
	if (!ctx->gates)
		return;
	xa_erase(&all_gates, ctx->gates_index);
	put_page(virt_to_page(ctx->gates));
}

/* What a mapping's file holds. */
struct gates_file {
	struct page *page;
};

static vm_fault_t gates_fault(struct vm_fault *vmf)
{
	const struct gates_file *held = vmf->vma->vm_file->private_data;

	vmf->page = held->page;
	get_page(vmf->page);
	return 0;
}

static const struct vm_operations_struct gates_vm_ops = {
	.fault = gates_fault,
};

/* remap_file_pages() calls this too, with any offset. */
static int gates_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff || vma_pages(vma) != 1)
		return -EINVAL;
	/* VM_IO keeps MADV_DOFORK from undoing VM_DONTCOPY. */
	vm_flags_mod(vma, VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP, VM_MAYEXEC);
	vma->vm_ops = &gates_vm_ops;
	return 0;
}

static int gates_release(struct inode *inode, struct file *file)
{
	struct gates_file *held = file->private_data;

	put_page(held->page);
	kfree(held);
	return 0;
}

static const struct file_operations gates_fops = {
	.owner = THIS_MODULE,
	.mmap = gates_mmap,
	.release = gates_release,
};

/**
 * usrcache_gates_file() - Make a file that maps an open's gates
 * @ctx: The open, whose gates have been prepared.
 *
 * The device's own file will not do. It is usually open only for reading, and a mapping of
 * it keeps the open and its pins alive.
 *
 * Return: The file, or an ERR_PTR().
 */
struct file *usrcache_gates_file(const struct usrcache_context *ctx)
{
	struct gates_file *held = kmalloc(sizeof(*held) + mapped_page_padding(), GFP_KERNEL_ACCOUNT);
	struct file *file;

	if (!held)
		return ERR_PTR(-ENOMEM);
	held->page = virt_to_page(ctx->gates);
	file = anon_inode_getfile("[usrcache-gates]", &gates_fops, held, O_RDWR);
	if (IS_ERR(file))
		kfree(held);
	else
		get_page(held->page);
	return file;
}

/* Calls @fn for every open with gates, holding the lock for one at a time, and sums the results. */
static s64 for_all_gates(unsigned int (*fn)(const struct usrcache_context *ctx))
{
	struct usrcache_context *ctx;
	unsigned long index;
	s64 sum = 0;

	xa_lock(&all_gates);
	xa_for_each(&all_gates, index, ctx) {
		sum += fn(ctx);
		xa_unlock(&all_gates);
		cond_resched();
		xa_lock(&all_gates);
	}
	xa_unlock(&all_gates);
	return sum;
}

/**
 * usrcache_gates_allow() - Tell every owner whether to open gates
 * @allowed: Whether it should.
 *
 * Context: The lock of the module's parameters is held.
 */
void usrcache_gates_allow(bool allowed)
{
	WRITE_ONCE(gates_allowed, allowed);
	for_all_gates(update_status);
}

/**
 * usrcache_gates_serve() - Tell whether any gate seems to be open for a gated grant
 * @gates: The page of them.
 * @secret: The grant's first secret.
 *
 * Return: Only a hint, since the owner may open or close one at any time.
 */
bool usrcache_gates_serve(const struct usrcache_gate *gates, u64 secret)
{
	const struct usrcache_gate *gate;

	for (gate = gates; gate < gates + USRCACHE_GATES; gate++)
		if (READ_ONCE(gate->key) && READ_ONCE(gate->secret) == secret)
			return true;
	return false;
}

/**
 * usrcache_gates_close() - Close the gates of a gated grant that has ended
 * @gates: The page of them.
 * @secret: The grant's first secret.
 *
 * No copy could pass them anyway. This keeps them out of the counts.
 */
void usrcache_gates_close(struct usrcache_gate *gates, u64 secret)
{
	struct usrcache_gate *gate;

	for (gate = gates; gate < gates + USRCACHE_GATES; gate++) {
		u64 key = READ_ONCE(gate->key);

		if (!key)
			continue;
		/* Pairs with the owner's release of the key, as in usrcache_gate_read(). */
		smp_rmb();
		/* If the owner has opened it again meanwhile, the key differs. */
		if (READ_ONCE(gate->secret) == secret)
			cmpxchg64(&gate->key, key, 0);
	}
}

/**
 * usrcache_gates_count() - Count an open's open gates
 * @ctx: An open that the caller keeps from being freed.
 *
 * Return: Their number.
 */
unsigned int usrcache_gates_count(const struct usrcache_context *ctx)
{
	/* Pairs with usrcache_gates_prepare(): the page has been cleared. */
	const struct usrcache_gate *gate = smp_load_acquire(&ctx->gates);
	unsigned int count = 0, i;

	for (i = 0; gate && i < USRCACHE_GATES; i++)
		count += !!READ_ONCE(gate[i].key);
	return count;
}

/**
 * usrcache_gates_count_all() - Count the node's open gates
 *
 * Return: Their number.
 */
s64 usrcache_gates_count_all(void)
{
	return for_all_gates(usrcache_gates_count);
}
