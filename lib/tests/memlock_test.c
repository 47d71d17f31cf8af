// SPDX-License-Identifier: MIT
/* What held entries that are larger than their requests can cost under a memlock limit. */
#include <semaphore.h>
#include <sys/resource.h>

#include "fixture.h"

/* In pages. The default limit of a cache is a quarter of it. */
#define LIMIT 64

/* The device enforces the limit, as verbs would. */
#define BIND() do {							\
	const struct rlimit memlock = { LIMIT * PAGE, LIMIT * PAGE };	\
									\
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &memlock));		\
	/* Root's capability goes with its uid. */			\
	ASSERT_TRUE(geteuid() || !seteuid(65534));			\
	self->fake.max_bytes = LIMIT * PAGE;				\
	self->attr.max_bytes = 0;					\
	REMAKE();							\
} while (0)

static void put_all(struct usrcache *cache, const struct usrcache_reg **regs, size_t count)
{
	while (count)
		usrcache_put(cache, regs[--count]);
}

TEST_F(cache, entries_that_left_the_cache_while_held_still_take_room)
{
	const struct usrcache_reg *held[8];

	BIND();
	for (int i = 0; i < ARRAY_SIZE(held); i++) {
		TOUCH(100 * i, LIMIT / 4, 0);
		GET(100 * i, 1, &held[i]);
		usrcache_invalidate(self->cache, AT(100 * i + 1), PAGE);
	}
	TOUCH(1000, LIMIT * 3 / 4 - ARRAY_SIZE(held), 0);
	put_all(self->cache, held, ARRAY_SIZE(held));

	TOUCH(0, LIMIT / 4, 0);
	EXPECT_TRUE(CACHED(0, LIMIT / 4, 0));
}

/* Each request overlaps the last, so that it is merged with an entry that is held. */
TEST_F(cache, merges_leave_three_quarters_of_the_limit)
{
	const struct usrcache_reg *held[LIMIT * 3 / 4 / 2];

	BIND();
	for (int i = 0; i < ARRAY_SIZE(held); i++)
		GET(i, 2, &held[i]);
	put_all(self->cache, held, ARRAY_SIZE(held));
}

static int (*counting_reg)(void *ctx, const struct usrcache_request *what, void **handle);
static sem_t merging;

/* Keeps a merged registration from the cache for a while, as if its thread had been preempted. */
static int reg_slowly(void *ctx, const struct usrcache_request *what, void **handle)
{
	int err = counting_reg(ctx, what, handle);

	if (!err && what->len == LIMIT / 4 * PAGE) {
		sem_post(&merging);
		usleep(100000);
	}
	return err;
}

/* In pages. Whatever their size, a request may grow to three times itself in a merge. */
#define MERGER (LIMIT / 4 / 3 + 1)

static void *merge(void *cache)
{
	return (void *)(long)touch(cache, AT(LIMIT / 4 - MERGER), MERGER * PAGE, 0);
}

TEST_F(cache, a_shortage_waits_for_another_threads_merge)
{
	pthread_t thread;
	void *err;

	sem_init(&merging, 0, 0);
	counting_reg = self->attr.reg;
	self->attr.reg = reg_slowly;
	BIND();
	TOUCH(0, LIMIT / 4 - 1, 0);
	ASSERT_EQ(0, pthread_create(&thread, NULL, merge, self->cache));
	sem_wait(&merging);
	EXPECT_EQ(0, touch(self->cache, AT(100), (LIMIT - MERGER) * PAGE, 0));
	pthread_join(thread, &err);
	EXPECT_EQ(NULL, err);
}

TEST_HARNESS_MAIN
