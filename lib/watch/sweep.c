// SPDX-License-Identifier: MIT
#include "watch/sweep.h"
#include "watch/visit.h"

void usrc_sweep_others(const struct usrc_client *except)
{
	usrc_lock(&usrc_process->lock);
	for (struct usrc_client *client = usrc_process->clients; client; client = client->next) {
		struct usrc_visit visit;

		if (client == except || !client->ops->release_dead || client->closers ||
		    !client->ops->has_dead(client))
			continue;
		usrc_visit_begin(client, &visit);
		client->ops->release_dead(client);
		usrc_visit_end(&visit);
	}
	usrc_unlock(&usrc_process->lock);
}

void usrc_on_device_free(const void *addr, size_t len)
{
	uintptr_t start = (uintptr_t)addr, end = start + min_size(len, UINTPTR_MAX - start);

	if (!len)
		return;
	usrc_lock(&usrc_process->lock);
	for (struct usrc_client *client = usrc_process->clients; client; client = client->next) {
		struct usrc_visit visit;

		if (!client->ops->on_device_free || client->closers)
			continue;
		usrc_visit_begin(client, &visit);
		client->ops->on_device_free(client, start, end);
		usrc_visit_end(&visit);
	}
	usrc_unlock(&usrc_process->lock);
}
