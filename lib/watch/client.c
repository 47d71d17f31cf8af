// SPDX-License-Identifier: MIT
#include <sched.h>

#include "watch/client.h"
#include "watch/fork.h"

struct usrc_process *usrc_process;

static const uint64_t no_changes;

bool usrc_process_init(void)
{
	return usrc_fork_singleton((void **)&usrc_process, sizeof(*usrc_process));
}

static void use_mailbox(struct usrc_client *client, struct usrc_mailbox *mailbox)
{
	client->changes = usrc_channel_counter(mailbox->channel);
	client->changes_collected = load_acquire(client->changes);
	store_release(&client->mailbox, mailbox);
}

/* Needs the process's lock. It opens the device if it is not open, or that open is lost. */
static int attach_to_shared_channel(struct usrc_process *process, struct usrc_client *client)
{
	/* A new client must not get through the shared open what the process may no longer open. */
	int err = process->channel ? usrc_device_probe() : 0;

	if (err)
		return err;
	if (!process->channel || !usrc_channel_attach(process->channel, &client->shared)) {
		err = usrc_channel_open(&client->shared);
		if (err)
			return err;
		process->channel = client->shared.channel;
	}
	use_mailbox(client, &client->shared);
	return 0;
}

/* Needs the process's lock. Returns the pointer to @client, or the NULL that ends the list. */
static struct usrc_client **link_to(struct usrc_process *process, const struct usrc_client *client)
{
	struct usrc_client **link = &process->clients;

	while (*link && *link != client)
		link = &(*link)->next;
	return link;
}

/* Needs the process's lock. */
static size_t *entries_on(struct usrc_quota_sums *sums, uint64_t adapter)
{
	unsigned int i = 0;

	while (i < sums->nr_adapters && sums->adapters[i] != adapter)
		i++;
	if (i == USRC_QUOTA_ADAPTERS)
		return &sums->entries[i - 1];
	if (i == sums->nr_adapters)
		sums->adapters[sums->nr_adapters++] = adapter;
	return &sums->entries[i];
}

/* Needs the process's lock. */
static void join_quotas(struct usrc_quota_sums *sums, struct usrc_client *client)
{
	const struct usrc_settings *settings = client->settings;

	if (settings->process_bytes != SIZE_MAX)
		client->quotas[USRC_QUOTA_BYTES] = (struct usrc_quota) {
			.sum = &sums->bytes, .limit = settings->process_bytes
		};
	if (settings->process_entries != SIZE_MAX)
		client->quotas[USRC_QUOTA_ENTRIES] = (struct usrc_quota) {
			.sum = entries_on(sums, settings->adapter), .limit = settings->process_entries
		};
}

int usrc_client_join(struct usrc_client *client, const struct usrc_client_ops *ops,
		     const struct usrc_settings *settings, bool wants_module)
{
	struct usrc_process *process = usrc_process;
	int err;

	client->ops = ops;
	client->settings = settings;
	client->changes = &no_changes;
	list_init(&client->visits);

	usrc_lock(&process->lock);
	err = wants_module ? attach_to_shared_channel(process, client) : 0;
	if (ops->shrink)
		join_quotas(&process->sums, client);
	WRITE_ONCE(process->sweepable, process->sweepable + !!ops->release_dead);
	client->serial = ++process->last_serial;
	store_release(link_to(process, NULL), client);
	usrc_unlock(&process->lock);
	return err;
}

static void detach(struct usrc_process *process, struct usrc_mailbox *mailbox)
{
	bool is_process_channel = mailbox->channel == process->channel;

	if (mailbox->channel && usrc_channel_detach(mailbox) && is_process_channel)
		process->channel = NULL;
}

void usrc_client_leave(struct usrc_client *client)
{
	struct usrc_process *process = usrc_process;

	usrc_lock(&process->lock);
	for (unsigned int kind = 0; kind < USRC_QUOTA_KINDS; kind++)
		usrc_quota_set(&client->quotas[kind], 0);
	WRITE_ONCE(process->sweepable, process->sweepable - !!client->ops->release_dead);
	__atomic_store_n(link_to(process, client), client->next, __ATOMIC_SEQ_CST);
	detach(process, &client->shared);
	detach(process, &client->own);
	usrc_unlock(&process->lock);
	/* This ends what usrc_budget_close() began. */
	__atomic_fetch_sub(&process->releasing, 1, __ATOMIC_RELEASE);
	usrc_clients_wait_for_walkers();
}

int usrc_client_unshare(struct usrc_client *client)
{
	struct usrc_process *process = usrc_process;
	int err = 0;

	if (client->mailbox != &client->shared)
		return 0;
	usrc_lock(&process->lock);
	if (usrc_channel_is_shared(&client->shared)) {
		/* It stays attached to both, since other threads may be using the old one. */
		err = usrc_channel_open(&client->own);
		if (!err)
			use_mailbox(client, &client->own);
	} else if (process->channel == client->shared.channel) {
		process->channel = NULL;
	}
	usrc_unlock(&process->lock);
	return err;
}

void usrc_clients_walk_unlocked(void (*fn)(struct usrc_client *client))
{
	struct usrc_process *process = load_acquire(&usrc_process);
	struct usrc_client *client, **link;

	if (!process)
		return;
	__atomic_fetch_add(&process->unlocked_walkers, 1, __ATOMIC_SEQ_CST);
	for (link = &process->clients; (client = __atomic_load_n(link, __ATOMIC_SEQ_CST));
	     link = &client->next)
		fn(client);
	__atomic_fetch_sub(&process->unlocked_walkers, 1, __ATOMIC_RELEASE);
}

/* Either a walker that starts now misses what was unlinked, or we see it and let it finish. */
void usrc_clients_wait_for_walkers(void)
{
	while (__atomic_load_n(&usrc_process->unlocked_walkers, __ATOMIC_SEQ_CST))
		sched_yield();
}
