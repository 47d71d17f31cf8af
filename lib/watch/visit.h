/* SPDX-License-Identifier: MIT */
/*
 * Running a client's code on behalf of somebody else. During such a visit the client cannot
 * leave the process's list, and usrc_budget_close() waits for the visit to end.
 */
#ifndef USRC_VISIT_H
#define USRC_VISIT_H

#include "watch/client.h"

/* It lies on the visitor's stack. */
struct usrc_visit {
	struct list link;
	pthread_t thread;
	int cancel_state;
};

#pragma GCC visibility push(hidden)

/*
 * The first needs the process's lock, and drops it. The second takes it again. The client must
 * have no closers.
 */
void usrc_visit_begin(struct usrc_client *client, struct usrc_visit *visit);
void usrc_visit_end(struct usrc_visit *visit);

/* Tells whether the calling thread is on a visit to @client. It needs the process's lock. */
bool usrc_is_visiting(const struct usrc_client *client);

#pragma GCC visibility pop

#endif
