// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copying between a grant and the caller's buffer.
 *
 * Each chunk is copied under the grant's lock with page faults disabled, which
 * bounds how long a revoke, or the closing of a gate, can wait. The caller's faults
 * are taken outside it.
 */
#include <linux/highmem.h>
#include <linux/nospec.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>
#include <linux/uio.h>

#include "compat.h"
#include "grant/copy.h"
#include "grant/grant.h"

/* About as long as one may keep preemption off: some tens of microseconds. */
#define CHUNK SZ_128K

struct transfer {
	unsigned long offset;	/* from the start of the watch */
	char __user *buf;
	unsigned long left;
	bool write;
	bool confirmed;		/* the watch was known to be good when we began */
};

/* Returns whether it copied all @len bytes. */
static __always_inline bool copy_one(struct page *page, size_t offset, size_t len,
				     struct iov_iter *iter, bool write)
{
	char *bytes = kmap_local_page(page);
	size_t done = write ? _copy_from_iter(bytes + offset, len, iter) :
			      _copy_to_iter(bytes + offset, len, iter);

	kunmap_local(bytes);
	if (write)
		flush_dcache_page(page);
	return done == len;
}

/* Stops at the first page that is not copied to its end. */
static __always_inline void copy_all(struct page *const *pinned, size_t offset,
				     struct iov_iter *iter, bool write)
{
	if (!copy_one(*pinned, offset, min_t(size_t, iov_iter_count(iter), PAGE_SIZE - offset), iter,
		      write))
		return;
	while (iov_iter_count(iter) && copy_one(*++pinned, 0, PAGE_SIZE, iter, write))
		;
}

/* Returns false if it stopped at a page of the buffer that needs faulting in. */
static __always_inline bool copy_listed(struct transfer *t, struct page *const *pinned, size_t todo)
{
	size_t offset = offset_in_page(t->offset), done;
	struct iov_iter iter;

	iov_iter_ubuf(&iter, t->write ? ITER_SOURCE : ITER_DEST, t->buf, todo);
	pagefault_disable();
	if (t->write)
		copy_all(pinned, offset, &iter, true);
	else
		copy_all(pinned, offset, &iter, false);
	pagefault_enable();

	done = todo - iov_iter_count(&iter);
	t->offset += done;
	t->buf += done;
	t->left -= done;
	return done == todo;
}

/* It stops at the end of a block. Its buffer is on a stack frame that a small watch does without. */
static noinline bool copy_in_block(struct transfer *t, const struct usrcache_blocks *blocks, size_t todo)
{
	size_t offset = offset_in_page(t->offset);
	long nr = DIV_ROUND_UP(offset + todo, PAGE_SIZE);
	struct page *run[DIV_ROUND_UP(CHUNK, PAGE_SIZE) + 1];
	struct page *const *pinned = usrcache_blocks_at(blocks, t->offset >> PAGE_SHIFT, &nr, run);

	return copy_listed(t, pinned, min_t(size_t, todo, (nr << PAGE_SHIFT) - offset));
}

/* Copies up to CHUNK bytes, and returns what copy_listed() does. */
static bool copy_pages(struct transfer *t, const struct usrcache_pins *pins)
{
	size_t todo = min_t(unsigned long, t->left, CHUNK);

	if (pins->list)
		return copy_listed(t, pins->list + (t->offset >> PAGE_SHIFT), todo);
	return copy_in_block(t, pins->blocks, todo);
}

/* Faults the caller's buffer in. fault_in_iov_iter_writeable() would not grow the stack. */
static int fault_in(const struct transfer *t)
{
	unsigned long len = min_t(unsigned long, t->left, CHUNK);

	return len == (t->write ? fault_in_readable(t->buf, len) :
				  fault_in_writeable(t->buf, len)) ? -EFAULT : 0;
}

/* Copies up to CHUNK bytes. Before the first and after the last, it checks the watch. */
static int copy_chunk(struct usrcache_grant *grant, const struct usrcache_terms *terms,
		      struct transfer *t)
{
	bool suspect = false, faulted = false;
	struct usrcache_watch *watch;

	read_lock(&grant->lock);
	watch = usrcache_gate_enter(terms) ? usrcache_grant_watch(grant) : NULL;
	if (watch && !t->confirmed)
		suspect = usrcache_watch_is_suspect(watch);
	if (watch && !suspect) {
		faulted = !copy_pages(t, &watch->pages.pins);
		/*
		 * Finish reading the data before checking for an invalidation. The notifier
		 * marks the watch before the owner's page tables change, and their TLB flush
		 * is the barrier that this one pairs with.
		 */
		smp_rmb();
		suspect = !t->left && usrcache_watch_is_suspect(watch);
	}
	usrcache_gate_leave(terms);
	read_unlock(&grant->lock);
	t->confirmed = true;

	if (!watch)
		return -ESTALE;
	if (suspect)
		return usrcache_grant_confirm(grant, terms);
	return faulted ? fault_in(t) : 0;
}

static int copy(struct usrcache_grant *grant, const struct usrcache_terms *terms,
		const struct usrcache_ioc_copy *arg)
{
	struct transfer t = {
		.offset = terms->offset + arg->offset,
		.buf = u64_to_user_ptr(arg->addr),
		.left = arg->len,
		.write = arg->flags & USRCACHE_COPY_WRITE,
	};
	int err;

	if (arg->offset > terms->len || arg->len > terms->len - arg->offset)
		return -ERANGE;
	if (!t.left)
		return usrcache_grant_confirm(grant, terms);
	if (!access_ok(t.buf, t.left))
		return -EFAULT;
	/* User space chose both addresses, so do not speculate past their checks. */
	barrier_nospec();

	while (!(err = copy_chunk(grant, terms, &t)) && t.left) {
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return err;
}

/**
 * usrcache_ioctl_copy() - Carry out USRCACHE_IOC_COPY
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_copy(const struct usrcache_call *call)
{
	const struct usrcache_ioc_copy *arg = call->arg;
	bool write = arg->flags & USRCACHE_COPY_WRITE;
	struct usrcache_grant *grant;
	struct usrcache_terms terms;
	int err;

	if (arg->flags & ~USRCACHE_COPY_WRITE)
		return -EINVAL;
	grant = usrcache_grant_get(&arg->token, write ? USRCACHE_GRANT_WRITE : USRCACHE_GRANT_READ,
				   &terms);
	if (IS_ERR(grant))
		return PTR_ERR(grant);
	err = copy(grant, &terms, arg);
	usrcache_grant_put(grant);
	if (!err)
		usrcache_count(&call->ctx->counts,
			       write ? USRCACHE_PEER_WRITTEN_BYTES : USRCACHE_PEER_READ_BYTES, arg->len);
	return err;
}
