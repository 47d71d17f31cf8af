// SPDX-License-Identifier: MIT
#include <string.h>

#include "core/pages.h"
#include "watch/channel.h"

#define FIRST_CAPACITY 512
#define READ_BATCH 16
#define COOKIE_MASK ((1ULL << USRC_COOKIE_BITS) - 1)

static void attach(struct usrc_channel *channel, struct usrc_mailbox *mailbox)
{
	usrc_lock(&channel->lock);
	*mailbox = (struct usrc_mailbox) { .channel = channel, .number = channel->next_number++ };
	list_add_tail(&mailbox->link, &channel->mailboxes);
	usrc_unlock(&channel->lock);
}

int usrc_channel_open(struct usrc_mailbox *first)
{
	struct usrc_channel *channel = usrc_pages_alloc(sizeof(*channel), USRC_FORK_UNMAPPED);
	int err = channel ? usrc_device_open(&channel->device) : -ENOMEM;

	if (err) {
		usrc_pages_free(channel, sizeof(*channel));
		return err;
	}
	list_init(&channel->mailboxes);
	attach(channel, first);
	return 0;
}

/* Numbers are never reused, so a late death cannot reach a newer client. */
bool usrc_channel_attach(struct usrc_channel *channel, struct usrc_mailbox *mailbox)
{
	if (channel->next_number == USRC_MAX_MAILBOXES || !usrc_device_is_open(&channel->device))
		return false;
	attach(channel, mailbox);
	return true;
}

bool usrc_channel_is_shared(const struct usrc_mailbox *mailbox)
{
	const struct list *all = &mailbox->channel->mailboxes;

	return all->next != all->prev;
}

bool usrc_channel_detach(struct usrc_mailbox *mailbox)
{
	struct usrc_channel *channel = mailbox->channel;

	usrc_lock(&channel->lock);
	list_del(&mailbox->link);
	usrc_unlock(&channel->lock);
	usrc_pages_free(mailbox->cookies, mailbox->capacity * sizeof(uint64_t));
	mailbox->channel = NULL;

	if (!list_empty(&channel->mailboxes))
		return false;
	usrc_device_close(&channel->device);
	usrc_pages_free(channel, sizeof(*channel));
	return true;
}

static bool grow(struct usrc_mailbox *mailbox)
{
	size_t capacity = 2 * mailbox->capacity ?: FIRST_CAPACITY;
	uint64_t *cookies = usrc_pages_alloc(capacity * sizeof(*cookies), USRC_FORK_UNMAPPED);

	if (!cookies)
		return false;
	if (mailbox->count)
		memcpy(cookies, mailbox->cookies, mailbox->count * sizeof(*cookies));
	usrc_pages_free(mailbox->cookies, mailbox->capacity * sizeof(*cookies));
	mailbox->cookies = cookies;
	mailbox->capacity = capacity;
	return true;
}

/* Leaves a death for the client whose watch it was, if that client is still here. */
static void post(struct usrc_channel *channel, uint32_t number, uint64_t cookie)
{
	for (struct list *link = channel->mailboxes.next; link != &channel->mailboxes;
	     link = link->next) {
		struct usrc_mailbox *mailbox = container_of(link, struct usrc_mailbox, link);

		if (mailbox->number != number)
			continue;
		if (mailbox->count < mailbox->capacity || grow(mailbox))
			mailbox->cookies[mailbox->count++] = cookie;
		else
			mailbox->overflowed = true;
		return;
	}
}

/* Reads every death. Those of @reader go straight to @died. Returns their number. */
static long read_deaths(struct usrc_mailbox *reader, usrc_death_fn died, void *arg)
{
	long total = 0;
	int n;

	do {
		/* Written to first, so that no page fault can cut the module's copy short. */
		struct usrcache_death deaths[READ_BATCH] = {};

		n = usrc_device_read(&reader->channel->device, deaths, READ_BATCH);
		if (n < 0)
			return -EBADF;
		for (int i = 0; i < n; i++) {
			uint64_t cookie = deaths[i].cookie & COOKIE_MASK;
			uint64_t cause = deaths[i].cause;
			uint32_t number = deaths[i].cookie >> USRC_COOKIE_BITS;

			if (number == reader->number)
				died(arg, cookie, cause);
			else
				post(reader->channel, number, cause << USRC_COOKIE_BITS | cookie);
		}
		total += n;
	} while (n == READ_BATCH);
	return total;
}

long usrc_channel_collect(struct usrc_mailbox *mailbox, uint64_t changes, usrc_death_fn died,
			  void *arg)
{
	struct usrc_channel *channel = mailbox->channel;
	long ret = 0;

	usrc_lock(&channel->lock);
	if (changes > channel->changes_read)
		ret = read_deaths(mailbox, died, arg);
	if (ret >= 0 && changes > channel->changes_read)
		channel->changes_read = changes;

	for (size_t i = 0; i < mailbox->count; i++)
		died(arg, mailbox->cookies[i] & COOKIE_MASK, mailbox->cookies[i] >> USRC_COOKIE_BITS);
	mailbox->count = 0;
	if (mailbox->overflowed && ret >= 0)
		ret = -ENOMEM;
	mailbox->overflowed = false;
	usrc_unlock(&channel->lock);
	return ret;
}
