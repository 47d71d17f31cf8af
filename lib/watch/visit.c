// SPDX-License-Identifier: MIT
#include "watch/visit.h"

void usrc_visit_begin(struct usrc_client *client, struct usrc_visit *visit)
{
	/* A thread that was cancelled in a callback would leave its stack on the list. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit->cancel_state);
	visit->thread = pthread_self();
	list_add(&visit->link, &client->visits);
	usrc_unlock(&usrc_process->lock);
}

void usrc_visit_end(struct usrc_visit *visit)
{
	usrc_lock(&usrc_process->lock);
	list_del(&visit->link);
	pthread_setcancelstate(visit->cancel_state, NULL);
}

bool usrc_is_visiting(const struct usrc_client *client)
{
	for (const struct list *link = client->visits.next; link != &client->visits; link = link->next)
		if (pthread_equal(container_of(link, struct usrc_visit, link)->thread, pthread_self()))
			return true;
	return false;
}
