// SPDX-License-Identifier: MIT
#include "watch/budget.h"
#include "watch/report.h"
#include "watch/watch.h"

/*
 * Whichever thread reads a watch's death unpins it, unless it is kept. A smaller one is not worth
 * the call that then has to remove it.
 */
#define KEEP_BYTES (2UL << 20)

static bool is_at_limit(int err, unsigned int flags)
{
	return err == -EDQUOT || err == -ENOSPC || (err == -EMLINK && flags & USRC_WATCH_REQUIRED);
}

int usrc_watch_add(struct usrc_client *client, struct usrc_watch *watch,
		   const struct usrc_watch_range *range, unsigned int flags)
{
	struct usrc_shortage shortage = usrc_shortage_begin(USRC_WATCHES, range->len);
	struct usrc_mailbox *mailbox = load_acquire(&client->mailbox);
	struct usrcache_ioc_watch arg = {
		.size = sizeof(arg),
		.flags = USRCACHE_WATCH_SHARED | (flags & USRC_WATCH_WRITE ? USRCACHE_WATCH_WRITE : 0),
		.addr = range->addr,
		.len = range->len,
	};
	int err;

	if (!mailbox)
		return -EBADF;
	if (range->len >= KEEP_BYTES && flags & USRC_WATCH_MAY_KEEP)
		arg.flags |= USRCACHE_WATCH_KEEP;
	arg.cookie = (uint64_t)mailbox->number << USRC_COOKIE_BITS | range->cookie;
	while ((err = usrc_device_watch(&mailbox->channel->device, &arg))) {
		shortage.resource = err == -EMLINK ? USRC_OVERLAP : USRC_WATCHES;
		if (err == -EACCES && arg.flags & USRCACHE_WATCH_WRITE && flags & USRC_WATCH_OR_READ)
			arg.flags &= ~USRCACHE_WATCH_WRITE;
		else if (!is_at_limit(err, flags) || !(flags & USRC_WATCH_RECLAIM) ||
			 !usrc_budget_reclaim(client, &shortage))
			break;
	}
	if (err) {
		usrc_log(client->settings, USRC_LOG_INFO, "cannot watch %p+%zu: %d", (void *)range->addr,
			 range->len, err);
		return err;
	}
	watch->id = arg.out_id;
	watch->write = arg.flags & USRCACHE_WATCH_WRITE;
	watch->shared = arg.flags & USRCACHE_WATCH_SHARED;
	watch->kept = arg.flags & USRCACHE_WATCH_KEEP;
	watch->on_own_channel = mailbox == &client->own;
	return 0;
}

void usrc_watch_remove(struct usrc_client *client, struct usrc_watch *watch)
{
	struct usrcache_ioc_unwatch arg = { .size = sizeof(arg), .id = watch->id };
	struct usrc_mailbox *mailbox = watch->on_own_channel ? &client->own : &client->shared;

	/* It fails only if the watch is gone already: reported as dead, or lost with its open. */
	if (watch->id)
		usrc_device_call_by_id(&mailbox->channel->device, USRCACHE_IOC_UNWATCH, &arg);
	watch->id = 0;
}

static void report_death(void *arg, uint64_t cookie, enum usrcache_cause cause)
{
	struct usrc_client *client = arg;

	client->ops->watch_died(client, cookie, cause);
}

static void collect(struct usrc_client *client, struct usrc_mailbox *mailbox, uint64_t changes)
{
	long deaths = usrc_channel_collect(mailbox, changes, report_death, client);

	if (deaths < 0)
		client->ops->all_died(client, deaths == -EBADF);
	if (deaths > 0)
		usrc_budget_released();
}

void usrc_watch_collect_changes(struct usrc_client *client, uint64_t changes)
{
	collect(client, client->mailbox, changes);
	client->changes_collected = changes;
}

int usrc_watch_move(struct usrc_client *client, struct usrc_watch *watch,
		    const struct usrc_watch_range *range)
{
	struct usrc_watch fresh = {};
	unsigned int flags = (watch->write ? USRC_WATCH_WRITE : 0) | (watch->kept ? USRC_WATCH_MAY_KEEP : 0);
	int err = usrc_watch_add(client, &fresh, range, flags);

	/* If the old watch is still alive now, the new one has pinned the same pages. */
	collect(client, &client->shared, load_acquire(usrc_channel_counter(client->shared.channel)));
	usrc_watch_remove(client, watch);
	*watch = fresh;
	return err;
}
