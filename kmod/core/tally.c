// SPDX-License-Identifier: GPL-2.0-only
/*
 * Counters that processes keep for the node's monitoring. They are here because the device
 * is all that every job shares, in a container or not, and because they must outlive the job.
 */
#include <linux/nospec.h>

#include "core/tally.h"

/* Events are rare, and each has cost its process a registration, so one shared copy will do. */
static atomic64_t tallies[USRCACHE_TALLIES];

/**
 * usrcache_ioctl_tally() - Read a tally, and perhaps add to it first
 * @call: USRCACHE_IOC_TALLY.
 *
 * Return: 0, -EINVAL or -EFAULT.
 */
int usrcache_ioctl_tally(const struct usrcache_call *call)
{
	struct usrcache_ioc_tally *arg = call->arg;
	atomic64_t *tally;

	if (arg->flags & ~USRCACHE_TALLY_ADD || arg->number >= USRCACHE_TALLIES)
		return -EINVAL;
	tally = &tallies[array_index_nospec((unsigned int)arg->number, USRCACHE_TALLIES)];
	arg->out_count = arg->flags & USRCACHE_TALLY_ADD ? atomic64_inc_return(tally) :
							   atomic64_read(tally);
	return usrcache_respond(call);
}
