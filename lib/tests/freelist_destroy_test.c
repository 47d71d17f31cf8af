// SPDX-License-Identifier: MIT
/* A destroy that meets a put which has counted its item, and has yet to take the lock. */
#include <semaphore.h>

#include "freelist/freelist.h"
#include "freelist_rig.h"

/* With this maximum, a stack holds two items. */
#define MAX 8

static struct rig rig;
static sem_t parked, released;
static __thread bool parks;
static bool destroy_has_waited;

__typeof__(usrc_freelist_finish_put) __real_usrc_freelist_finish_put;
__typeof__(usrc_pause) __real_usrc_pause;

void __wrap_usrc_freelist_finish_put(struct usrcache_freelist *list, struct stack *stack)
{
	if (parks) {
		sem_post(&parked);
		sem_wait(&released);
	}
	__real_usrc_freelist_finish_put(list, stack);
}

void __wrap_usrc_pause(void)
{
	destroy_has_waited = true;
	sem_post(&released);
	__real_usrc_pause();
}

/* The last put finds the stack full. */
static void *put_all(void *unused)
{
	struct usrcache_item *items[MAX];

	must(!usrcache_freelist_get_bulk(rig.list, items, MAX));
	must(!usrcache_freelist_put_bulk(rig.list, items, MAX - 3));
	usrcache_freelist_put(rig.list, items[MAX - 3]);
	usrcache_freelist_put(rig.list, items[MAX - 2]);
	parks = true;
	usrcache_freelist_put(rig.list, items[MAX - 1]);
	return NULL;
}

TEST(destroy_waits_for_a_put_whose_item_it_has_taken)
{
	pthread_t putter;

	sem_init(&parked, 0, 0);
	sem_init(&released, 0, 0);
	rig_start(&rig, MAX, 0, MAX);
	ASSERT_EQ(0, pthread_create(&putter, NULL, put_all, NULL));
	sem_wait(&parked);
	ASSERT_EQ(0, usrcache_freelist_destroy(rig.list));
	ASSERT_TRUE(destroy_has_waited);
	EXPECT_EQ(0, pthread_join(putter, NULL));
}

TEST_HARNESS_MAIN
