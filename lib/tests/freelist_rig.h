/* SPDX-License-Identifier: MIT */
/* A free list on two fake adapters, whose callbacks count, and abort if they are misused. */
#ifndef TEST_FREELIST_RIG_H
#define TEST_FREELIST_RIG_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <usrcache/freelist_local.h>

#include "alloc.h"
#include "core/thread.h"
#include "fake.h"
#include "helpers/harness.h"
#include "watch/client.h"

#define ADAPTERS 2
#define PAGE ((size_t)getpagesize())
#define BUILT 0x600dU

/* For callbacks, threads and children, where the harness cannot assert. */
#define must(condition) do {								\
	if (!(condition)) {								\
		fprintf(stderr, "# %s:%d: %s\n", __FILE__, __LINE__, #condition);	\
		abort();								\
	}										\
} while (0)

struct message {
	struct usrcache_item item;
	unsigned int built;
	unsigned int holder;
	unsigned long uses;
};

struct rig {
	struct usrcache_freelist_attr attr;
	struct usrcache_freelist *list;
	struct fake fakes[ADAPTERS];
	struct usrcache *caches[ADAPTERS];
	long outstanding;
	/* Not atomic, so that TSan reports callbacks that overlap. */
	long attempts, constructed, destructed;

	/* The test sets these. */
	long fail_nth;
	int (*on_construct)(struct rig *rig);
	void *arg;
};

static inline struct message *message_of(struct usrcache_item *item)
{
	return container_of(item, struct message, item);
}

static inline void must_be_registered(const struct rig *rig, const struct usrcache_item *item)
{
	for (size_t i = 0; item->payload && i < rig->attr.n_caches; i++) {
		const struct fake_region *region = item->regs[i]->handle;
		size_t offset = (char *)item->payload - (char *)region->what.addr;

		must(region->registered && offset < region->what.len &&
		     rig->attr.payload_size <= region->what.len - offset);
	}
}

static inline int rig_construct(void *ctx, struct usrcache_item *item)
{
	struct rig *rig = ctx;
	int err = rig->on_construct ? rig->on_construct(rig) : 0;

	must(!message_of(item)->built && !message_of(item)->holder && !message_of(item)->uses);
	must_be_registered(rig, item);
	if (++rig->attempts == rig->fail_nth)
		return -EILSEQ;
	if (err)
		return err;
	message_of(item)->built = BUILT;
	rig->constructed++;
	must(!rig->attr.max || rig->constructed - rig->destructed <= rig->attr.max);
	return 0;
}

static inline void rig_destruct(void *ctx, struct usrcache_item *item)
{
	struct rig *rig = ctx;

	must(message_of(item)->built == BUILT && !message_of(item)->holder);
	must_be_registered(rig, item);
	message_of(item)->built = 0;
	rig->destructed++;
}

/* Payloads are a page each, so that no count is rounded up. */
static inline void rig_init(struct rig *rig, size_t initial, size_t grow_by, size_t max)
{
	/* The records of this thread and of the process are never freed. */
	must(usrc_thread_attach() && usrc_process_init());
	*rig = (struct rig) {
		.attr = {
			.size = sizeof(rig->attr),
			.item_size = sizeof(struct message),
			.payload_size = PAGE,
			.initial = initial,
			.grow_by = grow_by,
			.max = max,
			.caches = rig->caches,
			.n_caches = ADAPTERS,
			.ctx = rig,
			.construct = rig_construct,
			.destruct = rig_destruct,
		},
		.outstanding = alloc_outstanding(),
	};
	for (int i = 0; i < ADAPTERS; i++) {
		struct usrcache_attr attr = fake_attr(&rig->fakes[i]);

		attr.flags = i ? USRCACHE_DEFER_DEREG : 0;
		must(!usrcache_create(&attr, &rig->caches[i]));
	}
}

static inline int rig_create(struct rig *rig)
{
	return usrcache_freelist_create(&rig->attr, &rig->list);
}

static inline void rig_start(struct rig *rig, size_t initial, size_t grow_by, size_t max)
{
	rig_init(rig, initial, grow_by, max);
	must(!rig_create(rig));
}

static inline struct usrcache_freelist_stats rig_stats(const struct rig *rig)
{
	struct usrcache_freelist_stats stats = { .size = sizeof(stats) };

	must(!usrcache_freelist_get_stats(rig->list, &stats));
	return stats;
}

/* Destroys everything. Returns the bytes that the library still has. */
static inline long rig_end(struct rig *rig)
{
	must(!usrcache_freelist_destroy(rig->list));
	must(rig->constructed == rig->destructed);
	for (int i = 0; i < ADAPTERS; i++) {
		must(!fake_live(&rig->fakes[i]));
		must(!usrcache_destroy(rig->caches[i]));
		while (rig->fakes[i].newest) {
			struct fake_region *region = rig->fakes[i].newest;

			rig->fakes[i].newest = region->older;
			free(region);
		}
	}
	return alloc_outstanding() - rig->outstanding;
}

/* One at a time, until @count or the first failure. Returns how many it got. */
static inline size_t get_each(struct rig *rig, struct usrcache_item **items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		items[i] = usrcache_freelist_get(rig->list);
		if (!items[i])
			return i;
	}
	return count;
}

static inline void put_each(struct rig *rig, struct usrcache_item **items, size_t count)
{
	for (size_t i = 0; i < count; i++)
		usrcache_freelist_put(rig->list, items[i]);
}

static inline struct usrcache_freelist_local *rig_open(struct rig *rig)
{
	struct usrcache_freelist_local *local;

	must(!usrcache_freelist_local_open(rig->list, &local));
	return local;
}

static inline size_t get_each_through(struct usrcache_freelist_local *local,
				      struct usrcache_item **items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		items[i] = usrcache_freelist_local_get(local);
		if (!items[i])
			return i;
	}
	return count;
}

static inline void put_each_through(struct usrcache_freelist_local *local,
				    struct usrcache_item **items, size_t count)
{
	for (size_t i = 0; i < count; i++)
		usrcache_freelist_local_put(local, items[i]);
}

static inline bool all_differ(struct usrcache_item **items, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < i; j++)
			if (items[i] == items[j])
				return false;
	return true;
}

static inline bool error_says(const char *words)
{
	return strstr(usrcache_last_error(), words);
}

static inline pthread_t spawn(void *(*run)(void *arg), void *arg)
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 256 << 10);
	must(!pthread_create(&thread, &attr, run, arg));
	pthread_attr_destroy(&attr);
	return thread;
}

static inline void *join(pthread_t thread)
{
	void *result;

	must(!pthread_join(thread, &result));
	return result;
}

static inline bool child_succeeded(pid_t child)
{
	int status;

	return waitpid(child, &status, 0) == child && !status;
}

#endif
