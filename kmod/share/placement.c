// SPDX-License-Identifier: GPL-2.0-only
/*
 * Putting the pages that a peer touches first where their owner would have put them.
 *
 * Unless the mapping has a policy, the kernel places a page by the policy and the processor of
 * the task that faults. So the peer's task borrows the policy of the owner's main thread, with
 * "local" spelled out as that thread's node. The peer's cpuset still applies. If that
 * changes meanwhile, the kernel narrows the task's own policy to it, but does not remap its nodes.
 */
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "compat.h"
#include "share/placement.h"

#ifdef CONFIG_NUMA
/* The count of references to a borrowed policy starts here, which tells it from a real one. */
#define BORROWED (INT_MAX / 2)

/* An owner may itself be in a fault as a peer. Its task lock keeps the policy. */
static const struct mempolicy *own_policy(const struct task_struct *task)
{
	const struct mempolicy *policy = task->mempolicy;

	if (policy && atomic_read(&policy->refcnt) >= BORROWED)
		return container_of(policy, struct usrcache_placement, borrowed)->own;
	return policy;
}

static void copy_policy(struct mempolicy *copy, struct task_struct *owner)
{
	int node = cpu_to_node(task_cpu(owner));
	const struct mempolicy *policy;

	task_lock(owner);
	policy = own_policy(owner);
	if (policy && !mpol_is_local(policy)) {
		*copy = *policy;
	} else {
		*copy = (struct mempolicy) { .mode = MPOL_PREFERRED };
		mpol_set_preferred_node(copy, node);
	}
	task_unlock(owner);

	mpol_set_home_node(copy, node);
	/* A NUMA hint that the peer runs into must not pull the page towards the peer. */
	copy->flags &= ~(MPOL_F_MOF | MPOL_F_MORON);
	atomic_set(&copy->refcnt, BORROWED);
}

static void set_policy(struct mempolicy *policy)
{
	task_lock(current);
	current->mempolicy = policy;
	task_unlock(current);
}

/**
 * usrcache_placement_begin() - Allocate as an owner does, until usrcache_placement_end()
 * @placement: Keeps what is needed for that.
 * @owner: The owner's process.
 */
void usrcache_placement_begin(struct usrcache_placement *placement, struct pid *owner)
{
	struct task_struct *task;

	placement->own = current->mempolicy;
	if (nr_online_nodes == 1)
		return;
	rcu_read_lock();
	task = pid_task(owner, PIDTYPE_TGID);
	if (task) {
		copy_policy(&placement->borrowed, task);
		set_policy(&placement->borrowed);
	}
	rcu_read_unlock();
}

/**
 * usrcache_placement_end() - Give the current task its own policy back
 * @placement: As given to usrcache_placement_begin().
 *
 * Context: No mmap lock is held.
 */
void usrcache_placement_end(struct usrcache_placement *placement)
{
	if (current->mempolicy == placement->own)
		return;
	set_policy(placement->own);
	/* A reader of the task's numa_maps keeps a reference while it fills one buffer. */
	while (atomic_read_acquire(&placement->borrowed.refcnt) > BORROWED)
		schedule_timeout_uninterruptible(1);
}
#endif
