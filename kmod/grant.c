// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making grants, finding them by token, and ending them.
 *
 * A peer never touches the owner's address space or takes its mutex. It uses
 * the pinned pages under the grant's lock, and when the watch is a suspect it
 * has the owner's worker compare, and waits killably with no lock held.
 */
#include <linux/cred.h>
#include <linux/moduleparam.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "account.h"
#include "compat.h"
#include "events.h"
#include "grant.h"
#include "window.h"

#define COPY_RIGHTS (USRCACHE_GRANT_READ | USRCACHE_GRANT_WRITE)
#define ALL_RIGHTS (COPY_RIGHTS | USRCACHE_GRANT_MAP | USRCACHE_GRANT_ANY_USER)

static bool peer_access = true;
module_param(peer_access, bool, 0644);
MODULE_PARM_DESC(peer_access, "Let processes grant each other access to their memory (default Y)");

static bool peer_any_user;
module_param(peer_any_user, bool, 0644);
MODULE_PARM_DESC(peer_any_user, "Let them grant it to other users too (default N)");

u32 usrcache_rights_offered(void)
{
	if (!READ_ONCE(peer_access))
		return 0;
	return COPY_RIGHTS | (page_table_check_is_on() ? 0 : USRCACHE_GRANT_MAP) |
	       (READ_ONCE(peer_any_user) ? USRCACHE_GRANT_ANY_USER : 0);
}

void usrcache_grant_put(struct usrcache_grant *grant)
{
	if (!refcount_dec_and_test(&grant->ref))
		return;
	kfree(grant->windows);
	kfree_rcu(grant, rcu);
}

static struct usrcache_grant *grant_alloc(const struct usrcache_ioc_grant *arg)
{
	struct usrcache_grant *grant = kzalloc(sizeof(*grant), GFP_KERNEL_ACCOUNT);

	if (!grant)
		return NULL;
	if (arg->rights & USRCACHE_GRANT_MAP) {
		grant->windows = usrcache_windows_alloc();
		if (!grant->windows) {
			kfree(grant);
			return NULL;
		}
	}
	grant->token.tag = arg->tag;
	get_random_bytes(grant->token.secret, sizeof(grant->token.secret));
	grant->len = arg->len;
	grant->rights = arg->rights;
	grant->uid = current_euid();
	refcount_set(&grant->ref, 1);
	init_waitqueue_head(&grant->verdicts);
	rwlock_init(&grant->lock);
	return grant;
}

static int check_rights(const struct usrcache_ioc_grant *arg)
{
	if (arg->rights & ~ALL_RIGHTS || !(arg->rights & COPY_RIGHTS) || !arg->len)
		return -EINVAL;
	if (arg->rights & USRCACHE_GRANT_MAP &&
	    (!(arg->rights & USRCACHE_GRANT_READ) || !PAGE_ALIGNED(arg->addr | arg->len)))
		return -EINVAL;
	return arg->rights & ~usrcache_rights_offered() ? -EOPNOTSUPP : 0;
}

static int grant_publish(struct usrcache_context *ctx, struct usrcache_grant *grant,
			 const struct usrcache_ioc_grant *arg)
{
	struct usrcache_watch *watch = usrcache_watch_find(ctx, arg->id);
	u64 end;

	/* If it dies from here on, it is unpinned under our mutex and finds the grant. */
	if (!watch || READ_ONCE(watch->state) == USRCACHE_WATCH_DEAD)
		return -ESTALE;
	if (arg->addr < watch->pages.start || check_add_overflow(arg->addr, arg->len, &end) ||
	    end > usrcache_pages_end(&watch->pages))
		return -ERANGE;
	if (arg->rights & USRCACHE_GRANT_WRITE && !watch->pages.write)
		return -EACCES;

	grant->offset = arg->addr - watch->pages.start;
	grant->watch = watch;
	list_add_tail(&grant->node, &watch->grants);
	/* The slot is reserved, so this cannot fail. */
	xa_store(&ctx->grants, grant->token.grant, grant, GFP_NOWAIT);
	usrcache_count(ctx, USRCACHE_GRANTS, 1);
	/* The worker may have left it for read(), back when no peer depended on it. */
	if (usrcache_watch_in_doubt(watch))
		usrcache_settle_now(ctx);
	return 0;
}

int usrcache_ioctl_grant(const struct usrcache_call *call)
{
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_ioc_grant *arg = call->arg;
	struct usrcache_grant *grant;
	int err;

	err = check_rights(arg) ?: usrcache_account_charge_grant(ctx->account);
	if (err)
		return err;
	err = -ENOMEM;
	grant = grant_alloc(arg);
	if (!grant)
		goto err_uncharge;
	grant->token.context = ctx->number;
	if (xa_alloc(&ctx->grants, &grant->token.grant, NULL, xa_limit_32b, GFP_KERNEL_ACCOUNT))
		goto err_put;

	arg->out_token = grant->token;
	err = usrcache_respond(call) ?: mutex_lock_killable(&ctx->mutex);
	if (err)
		goto err_release;
	err = grant_publish(ctx, grant, arg);
	mutex_unlock(&ctx->mutex);
	if (!err)
		return 0;

err_release:
	xa_erase(&ctx->grants, grant->token.grant);
err_put:
	usrcache_grant_put(grant);
err_uncharge:
	usrcache_account_uncharge_grant(ctx->account);
	return err;
}

/* Afterwards nothing of any peer's reaches the pages. */
static void grant_end(struct usrcache_context *ctx, struct usrcache_grant *grant)
{
	lockdep_assert_held(&ctx->mutex);

	xa_erase(&ctx->grants, grant->token.grant);
	list_del(&grant->node);

	write_lock(&grant->lock);
	grant->watch = NULL;
	write_unlock(&grant->lock);
	wake_up_all(&grant->verdicts);
	if (grant->windows)
		usrcache_windows_close(grant->windows);

	usrcache_count(ctx, USRCACHE_GRANTS, -1);
	usrcache_account_uncharge_grant(ctx->account);
	usrcache_grant_put(grant);
}

void usrcache_grants_end(struct usrcache_watch *watch)
{
	struct usrcache_grant *grant, *next;

	list_for_each_entry_safe(grant, next, &watch->grants, node) {
		grant_end(watch->ctx, grant);
		cond_resched();
	}
}

void usrcache_grants_wake(struct usrcache_watch *watch)
{
	struct usrcache_grant *grant;

	lockdep_assert_held(&watch->ctx->mutex);

	list_for_each_entry(grant, &watch->grants, node) {
		wake_up_all(&grant->verdicts);
		cond_resched();
	}
}

/* Needs ctx->mutex or RCU. It takes as long however much of the secret is right. */
static __always_inline struct usrcache_grant *
grant_find(struct usrcache_context *ctx, const struct usrcache_grant_token *token)
{
	struct usrcache_grant *grant = xa_load(&ctx->grants, token->grant);
	u64 wrong;

	if (!grant)
		return NULL;
	wrong = (grant->token.secret[0] ^ token->secret[0]) | (grant->token.tag ^ token->tag) |
		(grant->token.secret[1] ^ token->secret[1]) | (grant->token.context ^ token->context);
	OPTIMIZER_HIDE_VAR(wrong);
	return wrong ? NULL : grant;
}

int usrcache_ioctl_revoke(const struct usrcache_call *call)
{
	const struct usrcache_ioc_revoke *arg = call->arg;
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_grant *grant;

	if (arg->flags)
		return -EINVAL;
	if (mutex_lock_killable(&ctx->mutex))
		return -EINTR;
	grant = grant_find(ctx, &arg->token);
	if (grant)
		grant_end(ctx, grant);
	mutex_unlock(&ctx->mutex);
	return grant ? 0 : -ESTALE;
}

static int check_access(const struct usrcache_grant *grant, u32 right)
{
	if (!uid_eq(grant->uid, current_euid()))
		right |= USRCACHE_GRANT_ANY_USER;
	if (right & ~grant->rights)
		return -EACCES;
	return right & ~usrcache_rights_offered() ? -EOPNOTSUPP : 0;
}

struct usrcache_grant *usrcache_grant_get(const struct usrcache_grant_token *token, u32 right)
{
	struct usrcache_context *owner;
	struct usrcache_grant *grant;
	int err;

	rcu_read_lock();
	owner = usrcache_context_find(token->context);
	grant = owner ? grant_find(owner, token) : NULL;
	err = grant ? check_access(grant, right) : -ESTALE;
	if (!err && !refcount_inc_not_zero(&grant->ref))
		err = -ESTALE;
	rcu_read_unlock();
	return err ? ERR_PTR(err) : grant;
}

/* -EAGAIN while any of the first @suspicions is undecided. */
static int verdict_on(struct usrcache_grant *grant, unsigned long suspicions)
{
	struct usrcache_watch *watch;
	int ret = -ESTALE;

	read_lock(&grant->lock);
	watch = usrcache_grant_watch(grant);
	if (watch)
		ret = (long)(READ_ONCE(watch->cleared) - suspicions) < 0 ? -EAGAIN : 0;
	read_unlock(&grant->lock);
	return ret;
}

/*
 * Returns 0 if nothing that began before this call replaced the pages. Later
 * events are not waited for, so that a storm of them cannot starve a peer.
 */
int usrcache_grant_confirm(struct usrcache_grant *grant)
{
	struct usrcache_watch *watch;
	unsigned long suspicions = 0;

	read_lock(&grant->lock);
	watch = usrcache_grant_watch(grant);
	if (watch) {
		suspicions = READ_ONCE(watch->suspicions);
		if (usrcache_watch_in_doubt(watch))
			usrcache_settle_now(watch->ctx);
	}
	read_unlock(&grant->lock);

	if (wait_event_killable(grant->verdicts, verdict_on(grant, suspicions) != -EAGAIN))
		return -EINTR;
	return verdict_on(grant, suspicions);
}
