/* SPDX-License-Identifier: MIT */
/*
 * A client is whatever keeps watches or registrations: a cache, or the guard.
 * The process has one list of them, and one open of the device that they share.
 *
 * Locks nest in this order: a client's own, the process's, a channel's. None of the
 * program's code, not even malloc(), runs under any of them.
 *
 * A client lies in memory that a forked child finds zero, as does the list. There it
 * must join again before anything else.
 */
#ifndef USRC_CLIENT_H
#define USRC_CLIENT_H

#include "watch/channel.h"
#include "watch/quota.h"
#include "watch/settings.h"

/*
 * How many milliseconds a fork or a free waits for deregistrations that other threads have begun.
 * It cannot wait for ever, since their callbacks may need a lock that the waiting thread holds.
 */
#define USRC_DEREG_PATIENCE 2000

struct usrc_client;

enum usrc_resource {
	USRC_WATCHES,		/* the module's limits */
	USRC_OVERLAP,		/* its limit on the watches over one address */
	USRC_REGISTRATIONS,	/* a device's, among them the memlock limit */
	USRC_DEVICE_MEMORY,	/* the same, of which only those of a provider's memory will help */
};

/* What a client is asked to give up. */
struct usrc_demand {
	enum usrc_resource resource;
	bool own;		/* it is the client that is short, and this is its own call */
	size_t entries;		/* stop evicting after so many entries, */
	size_t bytes;		/* or after so many bytes */
};

struct usrc_client_ops {
	/* These two are called with the client's lock held, by its own call. */
	void (*watch_died)(struct usrc_client *client, uint64_t cookie, enum usrcache_cause cause);
	/* Deaths went unreported. With @for_good, no watch can be made or trusted again. */
	void (*all_died)(struct usrc_client *client, bool for_good);

	/* Releases idle entries, and returns how many bytes. No lock is held. */
	size_t (*give_way)(struct usrc_client *client, const struct usrc_demand *demand);
	/* Must take no lock: at exit its holder may be the thread that a signal interrupted. */
	void (*peek_stats)(const struct usrc_client *client, struct usrcache_stats *stats);

	/* The rest are optional. Unless they say otherwise, no lock is held. */

	/*
	 * Lets go of the idle entries in private memory: see before_fork.h. If it has to wait for
	 * another thread, it may call usrc_pause() while *@patience lasts, and counts that down.
	 * Returns true if the client may still be pinning private memory.
	 */
	bool (*before_fork)(struct usrc_client *client, unsigned int *patience);
	/* Evicts idle entries worth @amount of a quota. Only a client that has this is under any. */
	void (*shrink)(struct usrc_client *client, enum usrc_quota_kind kind, size_t amount,
		       bool no_callbacks);
	/*
	 * Deregisters what is dead: see sweep.h. The first says whether that is worth a visit. It is
	 * called with the process's lock, and must take none.
	 */
	bool (*has_dead)(const struct usrc_client *client);
	void (*release_dead)(struct usrc_client *client);
	/* Drops the entries over device memory that is being freed. It must call no provider. */
	void (*on_device_free)(struct usrc_client *client, uintptr_t start, uintptr_t end);
};

struct usrc_client {
	const struct usrc_client_ops *ops;
	const struct usrc_settings *settings;

	/* The client's lock. Others may read @mailbox atomically. */
	struct usrc_mailbox *mailbox;	/* that of its new watches; NULL without the module */
	struct usrc_mailbox shared, own;
	const uint64_t *changes;	/* the module's counter; without it, a constant */
	uint64_t changes_collected;	/* its value from before the last collection */
	struct usrc_quota quotas[USRC_QUOTA_KINDS];

	/* The process's lock. */
	struct usrc_client *next;
	uint64_t serial;		/* rises along the list */
	struct list visits;		/* see visit.h */
	unsigned int closers;		/* threads that keep new visits away */
	bool summary_due;		/* cleared by atomic exchange */
};

/* A forked child finds this zero. */
struct usrc_process {
	pthread_mutex_t lock;
	struct usrc_client *clients;	/* each change is one store: exit reads it unlocked */
	struct usrc_channel *channel;	/* the one that new clients join, or NULL */
	uint64_t last_serial;
	uint64_t last_to_give_way;	/* a serial */
	struct usrc_quota_sums sums;

	pthread_mutex_t fastbins_lock;	/* see fastbins.c; it nests with none of our others */

	/* Atomic. */
	uint64_t releases;		/* rises whenever any client has freed something */
	unsigned int releasing;		/* see usrc_budget_release_begin() */
	unsigned int unlocked_walkers;	/* threads in usrc_clients_walk_unlocked() */
	unsigned int sweepable;		/* clients that have release_dead() */
	unsigned int forks;		/* threads in fork() */
};

#pragma GCC visibility push(hidden)

/* NULL until usrc_process_init() has succeeded. A forked child inherits that. */
extern struct usrc_process *usrc_process;
bool usrc_process_init(void);

/*
 * Adds a zeroed client to the process. That cannot fail. If @wants_module, it also
 * attaches it to the device, and returns why that could not be opened.
 */
int usrc_client_join(struct usrc_client *client, const struct usrc_client_ops *ops,
		     const struct usrc_settings *settings, bool wants_module);

/* The client must have no watches left, and usrc_budget_close() must have succeeded. */
void usrc_client_leave(struct usrc_client *client);

/*
 * Gives the client a channel that no other will ever share, so that the descriptor is
 * readable only for its own watches. Called with its lock. If client->mailbox changes,
 * each watch that it has must be moved with usrc_watch_move().
 */
int usrc_client_unshare(struct usrc_client *client);

/* Calls @fn for every client, without waiting for anything. */
void usrc_clients_walk_unlocked(void (*fn)(struct usrc_client *client));

/*
 * Call this between unlinking what such a walk can reach, with a sequentially consistent
 * store, and freeing it.
 */
void usrc_clients_wait_for_walkers(void);

#pragma GCC visibility pop

/* NULL without the module. */
static inline struct usrc_device *usrc_client_device(const struct usrc_client *client)
{
	struct usrc_mailbox *mailbox = load_acquire(&client->mailbox);

	return mailbox ? &mailbox->channel->device : NULL;
}

#endif
