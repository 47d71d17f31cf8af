// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making shares, finding them by id, and ending them.
 *
 * A share is only a permission. It ends when it is removed, when its address space does,
 * and when its owner is seen to have other credentials than those that it was made with.
 */
#include <linux/cred.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "grant/grant.h"
#include "share/notifier.h"
#include "share/reaper.h"
#include "share/share.h"

#define SHARE_RIGHTS (USRCACHE_GRANT_READ | USRCACHE_GRANT_WRITE | USRCACHE_GRANT_ANY_USER)

/* The kernel tells a module nothing of a change of credentials, so we look this often. */
#define CRED_INTERVAL HZ

static const struct rhashtable_params share_params = {
	.key_offset = offsetof(struct usrcache_share, id),
	.key_len = sizeof_field(struct usrcache_share, id),
	.head_offset = offsetof(struct usrcache_share, hash),
	.automatic_shrinking = true,
};

static struct rhashtable shares;

/**
 * usrcache_share_init() - Make the table of shares
 *
 * Return: 0 or -ENOMEM.
 */
int __init usrcache_share_init(void)
{
	return rhashtable_init(&shares, &share_params);
}

/**
 * usrcache_share_exit() - Free the table, which is empty
 */
void usrcache_share_exit(void)
{
	rhashtable_destroy(&shares);
}

static bool same_caps(kernel_cap_t a, kernel_cap_t b)
{
	return cap_issubset(a, b) && cap_issubset(b, a);
}

static bool same_cred(const struct cred *a, const struct cred *b)
{
	return a == b ||
	       (uid_eq(a->uid, b->uid) && uid_eq(a->euid, b->euid) && uid_eq(a->suid, b->suid) &&
		uid_eq(a->fsuid, b->fsuid) && gid_eq(a->gid, b->gid) && gid_eq(a->egid, b->egid) &&
		gid_eq(a->sgid, b->sgid) && gid_eq(a->fsgid, b->fsgid) && a->user_ns == b->user_ns &&
		same_caps(a->cap_permitted, b->cap_permitted) &&
		same_caps(a->cap_effective, b->cap_effective));
}

/* Short of exec(), a process with one identity and no capability cannot get another. */
static bool can_change(const struct cred *cred)
{
	return !cap_isclear(cred->cap_permitted) ||
	       !uid_eq(cred->uid, cred->euid) || !uid_eq(cred->uid, cred->suid) ||
	       !gid_eq(cred->gid, cred->egid) || !gid_eq(cred->gid, cred->sgid) ||
	       !uid_eq(cred->uid, cred->fsuid) || !gid_eq(cred->gid, cred->fsgid);
}

/* Tells whether the owner lives, and has the share's memory and credentials. */
static bool owner_is_unchanged(const struct usrcache_share *share, bool in_every_thread)
{
	struct task_struct *leader, *thread;
	bool unchanged = false;

	rcu_read_lock();
	leader = pid_task(share->owner, PIDTYPE_TGID);
	if (leader) {
		for_each_thread(leader, thread) {
			struct mm_struct *mm = READ_ONCE(thread->mm);

			if (!mm)
				continue;
			unchanged = mm == usrcache_mirror_space(&share->mirror)->mm &&
				    same_cred(__task_cred(thread), share->cred);
			if (!unchanged || !in_every_thread)
				break;
		}
	}
	rcu_read_unlock();
	return unchanged;
}

/*
 * Ends the share if its owner has changed. Returns whether it goes on.
 *
 * An owner with one identity can change only by exec() or by entering a user namespace. It has
 * a single thread when it does either, so any of its threads speaks for all.
 */
static bool is_alive(struct usrcache_share *share)
{
	if (!usrcache_mirror_is_closed(&share->mirror) && owner_is_unchanged(share, share->cred_can_change))
		return true;
	usrcache_mirror_close(&share->mirror);
	return false;
}

/**
 * usrcache_share_check() - Check that a share may be used now
 * @share: The share.
 * @rights: What the caller needs.
 *
 * Context: May sleep, but never waits for user space or for an mmap lock.
 * Return: 0, -ESTALE, -EACCES or -EOPNOTSUPP, as for USRCACHE_IOC_ATTACH.
 */
int usrcache_share_check(struct usrcache_share *share, u32 rights)
{
	if (!is_alive(share))
		return -ESTALE;
	if (rights & ~share->rights)
		return -EACCES;
	return (rights | USRCACHE_GRANT_MAP) & ~usrcache_rights_offered() ? -EOPNOTSUPP : 0;
}

/**
 * usrcache_share_mapped() - Note that a peer has just mapped pages of a share
 * @share: The share.
 */
void usrcache_share_mapped(struct usrcache_share *share)
{
	struct usrcache_space *space = usrcache_mirror_space(&share->mirror);

	if (!share->cred_can_change)
		return;
	/* Under the lock, so that no work is queued after share_remove() has cancelled it. */
	spin_lock(&space->lock);
	if (!list_empty(&share->mirror.chunks.head))
		queue_delayed_work(usrcache_wq, &share->cred_work, CRED_INTERVAL);
	spin_unlock(&space->lock);
}

static void check_cred_work(struct work_struct *work)
{
	struct usrcache_share *share = container_of(work, struct usrcache_share, cred_work.work);

	if (is_alive(share))
		usrcache_share_mapped(share);
}

/**
 * usrcache_share_get() - Find a share by its id
 * @id: From user space, so it may be anything.
 *
 * Return: A reference, or NULL.
 */
struct usrcache_share *usrcache_share_get(u64 id)
{
	struct usrcache_share *share;

	rcu_read_lock();
	share = rhashtable_lookup(&shares, &id, share_params);
	if (share && !refcount_inc_not_zero(&share->ref))
		share = NULL;
	rcu_read_unlock();
	return share;
}

/**
 * usrcache_share_put() - Drop a reference to a share
 * @share: The share.
 */
void usrcache_share_put(struct usrcache_share *share)
{
	if (!refcount_dec_and_test(&share->ref))
		return;
	usrcache_space_put(usrcache_mirror_space(&share->mirror));
	put_cred(share->cred);
	put_pid(share->owner);
	kfree_rcu(share, rcu);
}

/* Returns a share that is charged, and that nobody can find yet. */
static struct usrcache_share *share_create(struct usrcache_context *ctx)
{
	struct usrcache_sharer *owner = usrcache_sharer_get(ctx->space);
	struct usrcache_share *share;
	int err;

	if (!owner)
		return ERR_PTR(-ENOMEM);
	err = usrcache_reaper_guard(&owner->reaper_guard);
	if (err)
		return ERR_PTR(err);
	err = usrcache_charge_grant(ctx->space);
	if (err)
		goto unguard;
	share = kzalloc(sizeof(*share), GFP_KERNEL_ACCOUNT);
	if (!share) {
		err = -ENOMEM;
		goto uncharge;
	}

	/* Positive as a signed number too, which is what XPMEM's callers expect. */
	share->id = get_random_u64() >> 1 ?: 1;
	share->owner = get_pid(task_tgid(current));
	share->cred = get_cred(current_real_cred());
	share->cred_can_change = can_change(share->cred);
	share->ctx = ctx;
	refcount_set(&share->ref, 1);
	INIT_DELAYED_WORK(&share->cred_work, check_cred_work);
	usrcache_space_hold(ctx->space);
	usrcache_mirror_add(&share->mirror, owner, &ctx->counts);
	return share;

uncharge:
	usrcache_uncharge_grant(ctx->space);
unguard:
	usrcache_reaper_unguard(&owner->reaper_guard);
	return ERR_PTR(err);
}

/* Undoes share_create(). On return no peer maps anything of the share. */
static void share_destroy(struct usrcache_share *share)
{
	usrcache_mirror_remove(&share->mirror);
	cancel_delayed_work_sync(&share->cred_work);
	usrcache_uncharge_grant(usrcache_mirror_space(&share->mirror));
	usrcache_reaper_unguard(&share->mirror.chunks.owner->reaper_guard);
	usrcache_share_put(share);
}

static int share_publish(struct usrcache_context *ctx, struct usrcache_share *share)
{
	int err;

	if (mutex_lock_killable(&ctx->mutex))
		return -EINTR;
	err = rhashtable_lookup_insert_fast(&shares, &share->hash, share_params) ? -ENOMEM : 0;
	if (!err) {
		list_add(&share->node, &ctx->shares);
		usrcache_count(&ctx->counts, USRCACHE_SHARES, 1);
	}
	mutex_unlock(&ctx->mutex);
	return err;
}

static void share_remove(struct usrcache_share *share)
{
	lockdep_assert_held(&share->ctx->mutex);

	rhashtable_remove_fast(&shares, &share->hash, share_params);
	list_del(&share->node);
	usrcache_count(&share->ctx->counts, USRCACHE_SHARES, -1);
	share_destroy(share);
}

/**
 * usrcache_ioctl_share() - Carry out USRCACHE_IOC_SHARE
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_share(const struct usrcache_call *call)
{
	struct usrcache_ioc_share *arg = call->arg;
	u64 room = arg->addr < PAGE_MASK ? PAGE_MASK - arg->addr : 0;
	u64 len = arg->len == USRCACHE_SHARE_TO_END ? room : arg->len;
	struct usrcache_share *share;
	int err;

	if (arg->rights & ~SHARE_RIGHTS || !len || len > room || !PAGE_ALIGNED(arg->addr | len))
		return -EINVAL;
	if ((arg->rights | USRCACHE_GRANT_MAP) & ~usrcache_rights_offered())
		return -EOPNOTSUPP;

	share = share_create(call->ctx);
	if (IS_ERR(share))
		return PTR_ERR(share);
	share->start = arg->addr;
	share->len = len;
	share->rights = arg->rights;
	arg->out_id = share->id;

	err = owner_is_unchanged(share, true) ? usrcache_respond(call) : -EACCES;
	if (!err)
		err = share_publish(call->ctx, share);
	if (err)
		share_destroy(share);
	return err;
}

/**
 * usrcache_ioctl_unshare() - Carry out USRCACHE_IOC_UNSHARE
 * @call: The request, which has been copied in.
 *
 * Return: 0, or an error as <linux/usrcache.h> specifies.
 */
int usrcache_ioctl_unshare(const struct usrcache_call *call)
{
	const struct usrcache_ioc_unshare *arg = call->arg;
	struct usrcache_context *ctx = call->ctx;
	struct usrcache_share *share;

	if (arg->flags)
		return -EINVAL;
	if (mutex_lock_killable(&ctx->mutex))
		return -EINTR;
	/* One of ours cannot leave the table while we hold the mutex. Any other can. */
	rcu_read_lock();
	share = rhashtable_lookup(&shares, &arg->id, share_params);
	if (share && share->ctx != ctx)
		share = NULL;
	rcu_read_unlock();
	if (share)
		share_remove(share);
	mutex_unlock(&ctx->mutex);
	return share ? 0 : -ESTALE;
}

/**
 * usrcache_shares_remove() - Remove every share that an open has made
 * @ctx: The open, whose mutex is held.
 */
void usrcache_shares_remove(struct usrcache_context *ctx)
{
	struct usrcache_share *share, *next;

	list_for_each_entry_safe(share, next, &ctx->shares, node) {
		share_remove(share);
		cond_resched();
	}
}
