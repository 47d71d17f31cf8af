// SPDX-License-Identifier: MIT
#include "watch/budget.h"
#include "watch/visit.h"

/* Rounds of eviction in one shortage. Each evicts twice as much as the last. */
#define MAX_ROUNDS 64
#define MAX_DOUBLINGS 24

/* Milliseconds that one round waits for another thread's release, which may have been preempted. */
#define MAX_PAUSES 16

/* Called with the process's lock, which it drops meanwhile. */
static size_t ask(struct usrc_client *client, const struct usrc_demand *demand)
{
	struct usrc_visit visit;
	size_t freed;

	usrc_visit_begin(client, &visit);
	freed = client->ops->give_way(client, demand);
	usrc_visit_end(&visit);
	return freed;
}

/* Asks the clients whose serial is in (@after, @last], until one frees something. */
static size_t ask_some(const struct usrc_client *asker, const struct usrc_demand *demand,
		       uint64_t after, uint64_t last)
{
	for (struct usrc_client *client = usrc_process->clients; client && client->serial <= last;
	     client = client->next) {
		size_t freed;

		if (client == asker || client->serial <= after || client->closers)
			continue;
		freed = ask(client, demand);
		if (freed) {
			usrc_process->last_to_give_way = client->serial;
			return freed;
		}
	}
	return 0;
}

/* Starts after the client that gave way last, so that all of them take their turn. */
static size_t ask_others(const struct usrc_client *asker, const struct usrc_demand *demand)
{
	uint64_t last;
	size_t freed;

	usrc_lock(&usrc_process->lock);
	last = usrc_process->last_to_give_way;
	freed = ask_some(asker, demand, last, usrc_process->last_serial) ?:
		ask_some(asker, demand, 0, last);
	usrc_unlock(&usrc_process->lock);
	return freed;
}

/* Inside a callback the release may be the caller's own, so there it waits only a moment. */
static void wait_for_release(uint64_t seen)
{
	unsigned int pauses = usrc_depth > 1 ? 1 : MAX_PAUSES;

	do {
		usrc_pause();
	} while (--pauses && READ_ONCE(usrc_process->releasing) && READ_ONCE(usrc_process->releases) == seen);
}

bool usrc_budget_reclaim(struct usrc_client *client, struct usrc_shortage *shortage)
{
	size_t factor = (size_t)1 << min_size(shortage->rounds, MAX_DOUBLINGS), freed;
	struct usrc_demand own = { shortage->resource, true, factor, SIZE_MAX };
	struct usrc_demand others = { shortage->resource, false, SIZE_MAX, SIZE_MAX };
	uint64_t seen = shortage->releases;
	bool releasing;

	if (shortage->rounds++ >= MAX_ROUNDS)
		return false;
	if (shortage->bytes < SIZE_MAX / factor)
		others.bytes = shortage->bytes * factor;
	freed = client ? client->ops->give_way(client, &own) : 0;
	/* Others' entries are most likely elsewhere, and would be evicted for nothing. */
	if (!freed && shortage->resource != USRC_OVERLAP)
		freed = ask_others(client, &others);
	shortage->bytes_freed += freed;

	/* In this order: a release that has ended by now is in the count. */
	releasing = load_acquire(&usrc_process->releasing);
	shortage->releases = load_acquire(&usrc_process->releases);
	if (freed || shortage->releases != seen)
		return true;
	if (releasing)
		wait_for_release(seen);
	return releasing;
}

bool usrc_budget_close(struct usrc_client *client)
{
	bool closed;

	usrc_lock(&usrc_process->lock);
	closed = !usrc_is_visiting(client);
	client->closers += closed;
	/* It cannot be asked meanwhile, so a thread that is short waits for the outcome. */
	if (closed)
		usrc_budget_release_begin();
	while (closed && !list_empty(&client->visits)) {
		usrc_unlock(&usrc_process->lock);
		usrc_pause();
		usrc_lock(&usrc_process->lock);
	}
	usrc_unlock(&usrc_process->lock);
	return closed;
}

void usrc_budget_reopen(struct usrc_client *client)
{
	usrc_lock(&usrc_process->lock);
	client->closers--;
	usrc_unlock(&usrc_process->lock);
	usrc_budget_release_end(true);
}
