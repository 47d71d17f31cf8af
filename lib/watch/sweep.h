/* SPDX-License-Identifier: MIT */
/*
 * Releasing the freed memory of clients that have gone quiet.
 *
 * An adapter pins memory that the program has freed until its entry is deregistered, and the
 * library has no thread to do that. So a call on any cache does it for all the others.
 */
#ifndef USRC_SWEEP_H
#define USRC_SWEEP_H

#include "watch/client.h"

/*
 * Has every client but @except deregister what is dead. It runs their callbacks, so no lock may
 * be held. @except is only compared, and may have been freed.
 */
__hidden void usrc_sweep_others(const struct usrc_client *except);

/* This is the on_free of struct usrcache_allocation. It tells every client. */
__hidden void usrc_on_device_free(const void *addr, size_t len);

/* Only a client that has release_dead() itself sweeps the others. */
static inline bool usrc_has_others_to_sweep(const struct usrc_client *client)
{
	return READ_ONCE(usrc_process->sweepable) > 1 && client->ops->release_dead;
}

#endif
