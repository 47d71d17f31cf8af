// SPDX-License-Identifier: MIT
#include "watch/before_fork.h"
#include "watch/fastbins.h"
#include "watch/visit.h"

static bool installed;

/* Needs the process's lock. */
static struct usrc_client *client_after(uint64_t serial)
{
	struct usrc_client *client = usrc_process->clients;

	while (client && client->serial <= serial)
		client = client->next;
	return client;
}

/*
 * Needs the process's lock, and drops it meanwhile. Clients that join later see the fork.
 * Returns true if private memory may still be pinned.
 */
static bool visit_all(void)
{
	uint64_t done = 0, last = usrc_process->last_serial;
	unsigned int patience = USRC_DEREG_PATIENCE;
	struct usrc_client *client;
	bool pinned = false;

	while ((client = client_after(done)) && client->serial <= last) {
		struct usrc_visit visit;

		/* It is being destroyed. Either its entries go, or it opens again. */
		if (client->ops->before_fork && client->closers && patience) {
			patience--;
			usrc_unlock(&usrc_process->lock);
			usrc_pause();
			usrc_lock(&usrc_process->lock);
			continue;
		}
		done = client->serial;
		if (!client->ops->before_fork)
			continue;
		if (client->closers) {
			pinned = true;
			continue;
		}
		usrc_visit_begin(client, &visit);
		pinned |= client->ops->before_fork(client, &patience);
		usrc_visit_end(&visit);
	}
	return pinned;
}

static void before_fork(void)
{
	int saved_errno = errno;
	bool pinned;

	__atomic_fetch_add(&usrc_process->forks, 1, __ATOMIC_SEQ_CST);
	/* A signal handler or a callback is forking, and this thread may hold any of the locks. */
	if (usrc_depth)
		return;
	usrc_lock(&usrc_process->lock);
	pinned = visit_all();
	usrc_unlock(&usrc_process->lock);
	if (pinned)
		usrc_fastbins_suspend();
	errno = saved_errno;
}

/* It finds the count of forks zero. */
static void in_child(void)
{
	if (!usrc_depth)
		usrc_fastbins_resume();
}

static void in_parent(void)
{
	__atomic_fetch_sub(&usrc_process->forks, 1, __ATOMIC_SEQ_CST);
	if (!usrc_depth)
		usrc_fastbins_resume();
}

/*
 * A plugin that links the library statically may be unloaded as soon as its last cache is gone,
 * and that is just what another thread's fork may be waiting for in our handler. At exit this
 * thread may itself be the one that forks, so the wait is bounded.
 */
static __attribute__((__destructor__)) void wait_for_forks(void)
{
	struct usrc_process *process = load_acquire(&usrc_process);

	if (!process || usrc_depth)
		return;
	for (unsigned int patience = USRC_DEREG_PATIENCE; patience && load_acquire(&process->forks); patience--)
		usrc_pause();
}

/*
 * This is not a constructor, because handlers run in the reverse order of their installation.
 * Ours must run before an allocator's takes its locks, since dereg callbacks call free().
 *
 * Threads that race may each install the handlers, which does no harm.
 */
bool usrc_before_fork_init(void)
{
	if (load_acquire(&installed))
		return true;
	if (!usrc_process_init() || pthread_atfork(before_fork, in_parent, in_child))
		return false;
	store_release(&installed, true);
	return true;
}
