// SPDX-License-Identifier: GPL-2.0-only
/* The owner's two calls for gates: mapping them, and making a grant that they narrow. */
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/mman.h>

#include "grant/gated.h"
#include "grant/grant.h"

/**
 * usrcache_ioctl_map_gates() - Carry out USRCACHE_IOC_MAP_GATES
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_map_gates(const struct usrcache_call *call)
{
	struct usrcache_ioc_map_gates *arg = call->arg;
	struct usrcache_context *ctx = call->ctx;
	unsigned long addr;
	struct file *file;
	int err;

	if (arg->flags)
		return -EINVAL;
	if (mutex_lock_killable(&ctx->mutex))
		return -EINTR;
	err = usrcache_gates_prepare(ctx);
	mutex_unlock(&ctx->mutex);
	if (err)
		return err;

	file = usrcache_gates_file(ctx);
	if (IS_ERR(file))
		return PTR_ERR(file);
	addr = vm_mmap(file, 0, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, 0);
	fput(file);
	if (IS_ERR_VALUE(addr))
		return addr;
	arg->out_addr = addr;
	err = usrcache_respond(call);
	if (err)
		vm_munmap(addr, PAGE_SIZE);
	return err;
}

/* Grants are the only borrowers. */
static bool has_gated_grant(struct usrcache_watch *watch)
{
	struct usrcache_grant *first;

	first = list_first_entry_or_null(&watch->borrowers, struct usrcache_grant, borrower.node);
	return first && first->gates;
}

static int grant_watch(struct usrcache_context *ctx, struct usrcache_grant *grant, u64 id)
{
	struct usrcache_watch *watch = usrcache_watch_find(ctx, id);
	int err;

	if (!watch || usrcache_watch_is_dead(watch))
		return -ESTALE;
	/* With one for each watch, the limit on watches bounds these grants too. */
	if (has_gated_grant(watch))
		return -EEXIST;
	err = usrcache_gates_prepare(ctx);
	if (err)
		return err;

	grant->gates = ctx->gates;
	get_page(virt_to_page(grant->gates));
	grant->len = watch->pages.nr << PAGE_SHIFT;
	if (watch->pages.write)
		grant->rights |= USRCACHE_GRANT_WRITE;
	usrcache_grant_publish(grant, watch);
	return 0;
}

/**
 * usrcache_ioctl_grant_gated() - Carry out USRCACHE_IOC_GRANT_GATED
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_grant_gated(const struct usrcache_call *call)
{
	struct usrcache_ioc_grant_gated *arg = call->arg;
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_grant *grant;
	int err;

	if (arg->flags)
		return -EINVAL;
	err = usrcache_check_gates_offered();
	if (err)
		return err;
	grant = usrcache_grant_alloc(ctx, USRCACHE_GRANT_READ, arg->tag);
	if (!grant)
		return -ENOMEM;
	grant->token.secret[1] = 0;

	arg->out_token = grant->token;
	err = usrcache_respond(call) ?: mutex_lock_killable(&ctx->mutex);
	if (!err) {
		err = grant_watch(ctx, grant, arg->id);
		mutex_unlock(&ctx->mutex);
	}
	if (err)
		usrcache_grant_abandon(ctx, grant);
	return err;
}
