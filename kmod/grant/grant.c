// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making grants, finding them by token, and ending them.
 *
 * A peer never touches the owner's address space or takes its mutex. It uses
 * the pinned pages under the grant's lock, and when the watch is a suspect it
 * has the owner's worker compare, and waits killably with no lock held.
 */
#include <linux/cred.h>
#include <linux/hrtimer.h>
#include <linux/moduleparam.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "grant/grant.h"

#define COPY_RIGHTS (USRCACHE_GRANT_READ | USRCACHE_GRANT_WRITE)
#define ALL_RIGHTS (COPY_RIGHTS | USRCACHE_GRANT_MAP | USRCACHE_GRANT_ANY_USER)

/* How long a peer waits before it asks for the worker again: at first, and at most. */
#define FIRST_RETRY_NS (50 * NSEC_PER_USEC)
#define LAST_RETRY_NS (10 * NSEC_PER_MSEC)

/* Gates are not counted against max_grants, so they are turned off when it is small. */
#define MIN_GRANTS_FOR_GATES 4096

static unsigned int max_grants = 1 << 20;
static bool peer_access = true;

/**
 * usrcache_check_gates_offered() - Tell whether the admin allows gated grants at present
 *
 * Return: 0, -EOPNOTSUPP or -ENOSPC.
 */
int usrcache_check_gates_offered(void)
{
	if (!READ_ONCE(peer_access))
		return -EOPNOTSUPP;
	return READ_ONCE(max_grants) < MIN_GRANTS_FOR_GATES ? -ENOSPC : 0;
}

static int set_max_grants(const char *value, const struct kernel_param *param)
{
	int err = param_set_uint(value, param);

	usrcache_gates_allow(!usrcache_check_gates_offered());
	return err;
}

static const struct kernel_param_ops max_grants_ops = {
	.set = set_max_grants,
	.get = param_get_uint,
};

module_param_cb(max_grants, &max_grants_ops, &max_grants, 0644);
MODULE_PARM_DESC(max_grants, "Grants and shares that one address space may have (default 1048576)");

static int set_peer_access(const char *value, const struct kernel_param *param)
{
	int err = param_set_bool(value, param);

	usrcache_gates_allow(!usrcache_check_gates_offered());
	return err;
}

static const struct kernel_param_ops peer_access_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = set_peer_access,
	.get = param_get_bool,
};

module_param_cb(peer_access, &peer_access_ops, &peer_access, 0644);
MODULE_PARM_DESC(peer_access, "Let processes grant each other access to their memory (default Y)");

static bool peer_any_user;
module_param(peer_any_user, bool, 0644);
MODULE_PARM_DESC(peer_any_user, "Let them grant it to other users too (default N)");

/**
 * usrcache_rights_offered() - Tell which rights the admin and the kernel allow at present
 *
 * Return: A combination of &enum usrcache_grant_rights.
 */
u32 usrcache_rights_offered(void)
{
	if (!READ_ONCE(peer_access))
		return 0;
	return COPY_RIGHTS | (page_table_check_is_on() ? 0 : USRCACHE_GRANT_MAP) |
	       (READ_ONCE(peer_any_user) ? USRCACHE_GRANT_ANY_USER : 0);
}

/**
 * usrcache_charge_grant() - Charge a grant or a share
 * @space: The address space.
 *
 * Return: 0, or -ENOSPC if it has max_grants already.
 */
int usrcache_charge_grant(struct usrcache_space *space)
{
	if (atomic_long_inc_return(&space->nr_grants) <= READ_ONCE(max_grants))
		return 0;
	usrcache_uncharge_grant(space);
	return -ENOSPC;
}

/**
 * usrcache_uncharge_grant() - Give back the charge for a grant or a share
 * @space: The address space.
 */
void usrcache_uncharge_grant(struct usrcache_space *space)
{
	atomic_long_dec(&space->nr_grants);
}

/**
 * usrcache_grant_put() - Drop a reference to a grant
 * @grant: The grant.
 */
void usrcache_grant_put(struct usrcache_grant *grant)
{
	if (!refcount_dec_and_test(&grant->ref))
		return;
	if (grant->gates)
		put_page(virt_to_page(grant->gates));
	kfree(grant->windows);
	kfree_rcu(grant, rcu);
}

/**
 * usrcache_grant_alloc() - Make a grant that has a token, but no watch yet
 * @ctx: The owner's open, in whose table it reserves a place.
 * @rights: A combination of &enum usrcache_grant_rights.
 * @tag: For the token.
 *
 * Return: The grant, or NULL. Either publish it or abandon it.
 */
struct usrcache_grant *usrcache_grant_alloc(struct usrcache_context *ctx, u32 rights, u64 tag)
{
	struct usrcache_grant *grant = kzalloc(sizeof(*grant), GFP_KERNEL_ACCOUNT);

	if (!grant)
		return NULL;
	if (rights & USRCACHE_GRANT_MAP) {
		grant->windows = usrcache_window_set_alloc();
		if (!grant->windows)
			goto err_free;
	}
	if (xa_alloc(&ctx->grants, &grant->token.grant, NULL, xa_limit_32b, GFP_KERNEL_ACCOUNT))
		goto err_free;
	grant->token.tag = tag;
	grant->token.context = ctx->number;
	get_random_bytes(grant->token.secret, sizeof(grant->token.secret));
	grant->rights = rights;
	grant->uid = current_euid();
	refcount_set(&grant->ref, 1);
	init_waitqueue_head(&grant->verdicts);
	rwlock_init(&grant->lock);
	return grant;

err_free:
	kfree(grant->windows);
	kfree(grant);
	return NULL;
}

/**
 * usrcache_grant_abandon() - Undo usrcache_grant_alloc()
 * @ctx: The owner's open.
 * @grant: A grant that has not been published.
 */
void usrcache_grant_abandon(struct usrcache_context *ctx, struct usrcache_grant *grant)
{
	xa_erase(&ctx->grants, grant->token.grant);
	usrcache_grant_put(grant);
}

/* Ends a grant. On return no peer is copying its pages, and none has them mapped. */
static void grant_end(struct usrcache_borrower *borrower)
{
	struct usrcache_grant *grant = container_of(borrower, struct usrcache_grant, borrower);
	struct usrcache_context *ctx = grant->watch->ctx;

	lockdep_assert_held(&ctx->mutex);

	xa_erase(&ctx->grants, grant->token.grant);
	list_del(&borrower->node);

	write_lock(&grant->lock);
	grant->watch = NULL;
	write_unlock(&grant->lock);
	wake_up_all(&grant->verdicts);
	if (grant->windows)
		usrcache_window_set_close(grant->windows);

	if (grant->gates) {
		usrcache_gates_close(grant->gates, grant->token.secret[0]);
	} else {
		usrcache_count(&ctx->counts, USRCACHE_GRANTS, -1);
		usrcache_uncharge_grant(ctx->space);
	}
	usrcache_grant_put(grant);
}

/* No token reaches a gated grant while its gates are closed. */
static bool grant_has_peers(const struct usrcache_borrower *borrower)
{
	const struct usrcache_grant *grant = container_of(borrower, struct usrcache_grant, borrower);

	return !grant->gates || usrcache_gates_serve(grant->gates, grant->token.secret[0]);
}

static void grant_compared(struct usrcache_borrower *borrower)
{
	wake_up_all(&container_of(borrower, struct usrcache_grant, borrower)->verdicts);
}

static const struct usrcache_borrower_ops grant_ops = {
	.has_peers = grant_has_peers,
	.compared = grant_compared,
	.end = grant_end,
};

/**
 * usrcache_grant_publish() - Put a grant on a watch, and let peers find it
 * @grant: The grant, whose range is filled in.
 * @watch: The watch. Its context's mutex is held, so if it has died, whoever unpins it
 *         will end the grant.
 */
void usrcache_grant_publish(struct usrcache_grant *grant, struct usrcache_watch *watch)
{
	struct usrcache_context *ctx = watch->ctx;

	lockdep_assert_held(&ctx->mutex);

	grant->watch = watch;
	grant->borrower.ops = &grant_ops;
	if (grant->gates)
		list_add(&grant->borrower.node, &watch->borrowers);
	else
		list_add_tail(&grant->borrower.node, &watch->borrowers);
	/* The slot is reserved, so this cannot fail. */
	xa_store(&ctx->grants, grant->token.grant, grant, GFP_NOWAIT);
	/* The worker may have left the comparison to read(), since the watch had no peers. */
	if (usrcache_watch_is_suspect(watch))
		usrcache_run_worker_now(ctx);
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

static int grant_bytes(struct usrcache_context *ctx, struct usrcache_grant *grant,
		       const struct usrcache_ioc_grant *arg)
{
	struct usrcache_watch *watch = usrcache_watch_find(ctx, arg->id);
	bool write = arg->rights & USRCACHE_GRANT_WRITE;
	u64 end;
	int err;

	if (!watch || usrcache_watch_is_dead(watch))
		return -ESTALE;
	if (arg->addr < watch->pages.start || check_add_overflow(arg->addr, arg->len, &end) ||
	    end > usrcache_pages_end(&watch->pages))
		return -ERANGE;
	if (write && !watch->pages.write)
		return -EACCES;
	err = READ_ONCE(watch->reprotected) ? usrcache_check_protection(arg->addr, end, write) : 0;
	if (err)
		return err;

	grant->offset = arg->addr - watch->pages.start;
	grant->len = arg->len;
	usrcache_grant_publish(grant, watch);
	usrcache_count(&ctx->counts, USRCACHE_GRANTS, 1);
	return 0;
}

/**
 * usrcache_ioctl_grant() - Carry out USRCACHE_IOC_GRANT
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_grant(const struct usrcache_call *call)
{
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_ioc_grant *arg = call->arg;
	struct usrcache_grant *grant;
	int err;

	err = check_rights(arg) ?: usrcache_charge_grant(ctx->space);
	if (err)
		return err;
	err = -ENOMEM;
	grant = usrcache_grant_alloc(ctx, arg->rights, arg->tag);
	if (!grant)
		goto err_uncharge;

	arg->out_token = grant->token;
	err = usrcache_respond(call) ?: mutex_lock_killable(&ctx->mutex);
	if (err)
		goto err_abandon;
	err = grant_bytes(ctx, grant, arg);
	mutex_unlock(&ctx->mutex);
	if (!err)
		return 0;

err_abandon:
	usrcache_grant_abandon(ctx, grant);
err_uncharge:
	usrcache_uncharge_grant(ctx->space);
	return err;
}

/*
 * Finds a token's grant, under ctx->mutex or RCU. The time that it takes does not tell
 * how much of the secret was right. A peer's token for a gated grant has a gate's key as
 * its second secret, which read_terms() checks.
 */
static __always_inline struct usrcache_grant *
grant_find(struct usrcache_context *ctx, const struct usrcache_grant_token *token, bool for_peer)
{
	struct usrcache_grant *grant = xa_load(&ctx->grants, token->grant);
	u64 wrong;

	if (!grant)
		return NULL;
	wrong = (grant->token.secret[0] ^ token->secret[0]) | (grant->token.tag ^ token->tag) |
		(grant->token.context ^ token->context);
	if (!grant->gates || !for_peer)
		wrong |= grant->token.secret[1] ^ token->secret[1];
	OPTIMIZER_HIDE_VAR(wrong);
	return wrong ? NULL : grant;
}

/**
 * usrcache_ioctl_revoke() - Carry out USRCACHE_IOC_REVOKE
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_revoke(const struct usrcache_call *call)
{
	const struct usrcache_ioc_revoke *arg = call->arg;
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_grant *grant;

	if (arg->flags)
		return -EINVAL;
	if (mutex_lock_killable(&ctx->mutex))
		return -EINTR;
	grant = grant_find(ctx, &arg->token, false);
	if (grant)
		grant_end(&grant->borrower);
	mutex_unlock(&ctx->mutex);
	return grant ? 0 : -ESTALE;
}

static int check_access(const struct usrcache_grant *grant, u32 rights, u32 right)
{
	if (!uid_eq(grant->uid, current_euid()))
		right |= USRCACHE_GRANT_ANY_USER;
	if (right & ~rights)
		return -EACCES;
	return right & ~usrcache_rights_offered() ? -EOPNOTSUPP : 0;
}

/* Returns false if the grant is gated, and the token's gate is closed or reaches beyond it. */
static bool read_terms(const struct usrcache_grant *grant, const struct usrcache_grant_token *token,
		       struct usrcache_terms *terms)
{
	if (!grant->gates) {
		*terms = (struct usrcache_terms) { grant->offset, grant->len, grant->rights };
		return true;
	}
	if (!usrcache_gate_read(grant->gates, token, terms))
		return false;
	terms->rights &= grant->rights;
	return terms->offset <= grant->len && terms->len <= grant->len - terms->offset;
}

/**
 * usrcache_grant_get() - Find a grant by its token, and check that the caller may use it
 * @token: From user space, so it may be anything.
 * @right: The right that the caller needs.
 * @terms: Receives what the token allows, which lies within the grant.
 *
 * Return: A reference, or an ERR_PTR() as for &struct usrcache_grant_token.
 */
struct usrcache_grant *usrcache_grant_get(const struct usrcache_grant_token *token, u32 right,
					  struct usrcache_terms *terms)
{
	struct usrcache_context *owner;
	struct usrcache_grant *grant;
	int err;

	rcu_read_lock();
	owner = usrcache_context_find(token->context);
	grant = owner ? grant_find(owner, token, true) : NULL;
	if (grant && !refcount_inc_not_zero(&grant->ref))
		grant = NULL;
	rcu_read_unlock();
	if (!grant)
		return ERR_PTR(-ESTALE);

	err = read_terms(grant, token, terms) ? check_access(grant, terms->rights, right) : -ESTALE;
	if (!err)
		return grant;
	usrcache_grant_put(grant);
	return ERR_PTR(err);
}

/*
 * Returns 0 if no invalidation up to number @seq has replaced the grant's pages, or
 * -ESTALE. If that is not known yet, it returns -EAGAIN.
 */
static int check_verified(struct usrcache_grant *grant, u64 seq)
{
	struct usrcache_watch *watch;
	int ret = -ESTALE;

	read_lock(&grant->lock);
	watch = usrcache_grant_watch(grant);
	if (watch)
		ret = atomic64_read(&watch->verified_seq) < seq ? -EAGAIN : 0;
	read_unlock(&grant->lock);
	return ret;
}

/* Has the owner's worker compare the watch if it is a suspect. Returns invalidated_seq. */
static u64 request_comparison(struct usrcache_grant *grant)
{
	struct usrcache_watch *watch;
	u64 seq = 0;

	read_lock(&grant->lock);
	watch = usrcache_grant_watch(grant);
	if (watch) {
		seq = atomic64_read(&watch->invalidated_seq);
		if (usrcache_watch_is_suspect(watch))
			usrcache_run_worker_now(watch->ctx);
	}
	read_unlock(&grant->lock);
	return seq;
}

/* Sleeps until the verdict on invalidation @seq is known, but for @ns at the most. */
static void wait_for_verdict(struct usrcache_grant *grant, u64 seq, u64 ns)
{
	ktime_t until = ktime_add_ns(ktime_get(), ns);
	DEFINE_WAIT(wait);

	do {
		prepare_to_wait(&grant->verdicts, &wait, TASK_KILLABLE);
	} while (check_verified(grant, seq) == -EAGAIN && !fatal_signal_pending(current) &&
		 schedule_hrtimeout(&until, HRTIMER_MODE_ABS));
	finish_wait(&grant->verdicts, &wait);
}

/**
 * usrcache_grant_confirm() - Make sure that the owner still maps a grant's pages
 * @grant: The grant, whose lock is not held.
 * @terms: The caller's. If they have a gate, it must still be open.
 *
 * Only invalidations that began before the call are waited for, so that a storm of them
 * cannot starve a peer. The worker gives up if it would have to wait, so the peer asks
 * for it again, at doubling intervals, and waits at most twice as long as it must.
 *
 * Return: 0, -ESTALE, or -EINTR if the caller is being killed.
 */
int usrcache_grant_confirm(struct usrcache_grant *grant, const struct usrcache_terms *terms)
{
	u64 seq = request_comparison(grant), ns = FIRST_RETRY_NS;
	int ret;

	/* Closing a gate wakes nobody, so a peer notices it when it next asks for the worker. */
	while ((ret = check_verified(grant, seq)) == -EAGAIN && usrcache_gate_is_open(terms)) {
		if (fatal_signal_pending(current))
			return -EINTR;
		if (ns > FIRST_RETRY_NS)
			request_comparison(grant);
		wait_for_verdict(grant, seq, ns);
		ns = min_t(u64, 2 * ns, LAST_RETRY_NS);
	}
	return ret || !usrcache_gate_is_open(terms) ? -ESTALE : 0;
}
