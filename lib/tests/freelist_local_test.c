// SPDX-License-Identifier: MIT
/* Free lists through handles. The stress and threads tests use handles too. */
#include <sys/syscall.h>

#include "freelist/freelist.h"
#include "freelist_rig.h"

#define MAX 64
#define LIMIT (MAX / 4)

static struct rig rig;
static struct usrcache_freelist_local *local;

static void start(size_t initial, size_t max)
{
	rig_start(&rig, initial, 0, max);
	local = rig_open(&rig);
}

static long end(void)
{
	usrcache_freelist_local_close(local);
	return rig_end(&rig);
}

/* Leaves some free items in the handle, whose stack is then open. */
static void warm_up(void)
{
	do
		usrcache_freelist_local_put(local, usrcache_freelist_local_get(local));
	while (!handle_of(local)->top.limit || !handle_of(local)->top.count);
}

static void reclaim(void)
{
	usrc_freelist_lock(rig.list);
	usrc_stacks_reclaim(rig.list);
	usrc_freelist_unlock(rig.list);
}

/* No item is lost, and none is free twice over. */
static void must_have_all(void)
{
	struct usrcache_item *items[MAX + 1];

	must(!rig_stats(&rig).in_use);
	must(get_each(&rig, items, MAX + 1) == MAX && all_differ(items, MAX));
	put_each(&rig, items, MAX);
}

/* A call into the library would block on the lock, until the harness ends the test. */
TEST(a_warm_handle_makes_no_call)
{
	struct usrcache_item *items[LIMIT / 2];

	start(MAX, MAX);
	warm_up();
	usrc_freelist_lock(rig.list);
	for (int i = 0; i < 1000; i++) {
		ASSERT_EQ(LIMIT / 2, get_each_through(local, items, LIMIT / 2));
		put_each_through(local, items, LIMIT / 2);
	}
	usrc_freelist_unlock(rig.list);
	EXPECT_EQ(0, end());
}

TEST(items_pass_between_handles_and_calls)
{
	static struct usrcache_item *items[10 * STACK_ITEMS];
	const size_t count = 10 * STACK_ITEMS;
	struct usrcache_freelist_local *ways[3] = {};

	rig_init(&rig, 0, 0, 0);
	rig.attr.payload_size = 64;
	ASSERT_EQ(0, rig_create(&rig));
	ways[0] = rig_open(&rig);
	ways[1] = rig_open(&rig);
	for (int i = 0; i < 9; i++) {
		struct usrcache_freelist_local *from = ways[i / 3], *to = ways[i % 3];

		ASSERT_EQ(count, from ? get_each_through(from, items, count) : get_each(&rig, items, count));
		ASSERT_TRUE(all_differ(items, count));
		ASSERT_EQ(count, rig_stats(&rig).in_use);
		if (to)
			put_each_through(to, items, count);
		else
			put_each(&rig, items, count);
		ASSERT_EQ(0, rig_stats(&rig).in_use);
	}
	/* Each handle and this thread may keep some, and the last slab may be partly unused. */
	EXPECT_GE(count + 3 * STACK_ITEMS + PAGE / 64, rig_stats(&rig).items);
	EXPECT_EQ(0, rig_stats(&rig).reclaims);
	usrcache_freelist_local_close(ways[0]);
	usrcache_freelist_local_close(ways[1]);
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(a_handle_stops_at_the_maximum_and_keeps_a_quarter)
{
	struct usrcache_item *items[MAX + 1];

	start(0, MAX);
	ASSERT_EQ(MAX, get_each_through(local, items, MAX + 1));
	EXPECT_EQ(EAGAIN, errno);
	EXPECT_TRUE(error_says("max of 64"));
	EXPECT_EQ(1, rig_stats(&rig).get_failures);
	EXPECT_EQ(0, rig_stats(&rig).reclaims);
	for (int i = 0; i < MAX; i++) {
		usrcache_freelist_local_put(local, items[i]);
		ASSERT_EQ(MAX - 1 - i, rig_stats(&rig).in_use);
		ASSERT_GE(LIMIT, handle_of(local)->top.count);
	}
	must_have_all();
	EXPECT_EQ(0, end());
}

TEST(nothing_is_stranded_in_an_idle_handle)
{
	struct usrcache_freelist_local *other;
	struct usrcache_item *items[MAX];
	size_t freed;

	start(MAX, MAX);
	other = rig_open(&rig);
	warm_up();
	must_have_all();
	EXPECT_EQ(1, rig_stats(&rig).reclaims);

	warm_up();
	ASSERT_EQ(0, usrcache_freelist_get_bulk(rig.list, items, MAX));
	put_each(&rig, items, MAX);

	warm_up();
	ASSERT_EQ(MAX, get_each_through(other, items, MAX));
	put_each_through(other, items, MAX);

	warm_up();
	EXPECT_EQ(0, usrcache_freelist_trim(rig.list, 0, &freed));
	EXPECT_EQ(MAX, freed);
	/* The handle's slots still point to the items that are gone. */
	items[0] = usrcache_freelist_local_get(local);
	must_be_registered(&rig, items[0]);
	usrcache_freelist_local_put(local, items[0]);
	usrcache_freelist_local_close(other);
	EXPECT_EQ(0, end());
}

/* Leaves exactly @count items in the handle, which may be from 0 to LIMIT. */
static void fill_to(size_t count)
{
	warm_up();
	while (handle_of(local)->top.count > count)
		usrcache_freelist_put(rig.list, usrcache_freelist_local_get(local));
	while (handle_of(local)->top.count < count)
		usrcache_freelist_local_put(local, usrcache_freelist_get(rig.list));
}

/* These two stop an inlined call after it has changed the count, by taking its steps by hand. */
TEST(a_reclaim_may_come_before_or_during_a_get)
{
	start(MAX, MAX);
	for (size_t i = 0; i < 2 * (LIMIT + 1); i++) {
		struct usrcache_item *item;

		fill_to(i / 2);
		if (i % 2)
			handle_of(local)->top.count--;
		reclaim();
		item = i % 2 ? usrcache_freelist_local_get_slow(local) : usrcache_freelist_local_get(local);
		ASSERT_EQ(1, rig_stats(&rig).in_use);
		usrcache_freelist_put(rig.list, item);
		must_have_all();
	}
	EXPECT_EQ(0, end());
}

TEST(a_reclaim_may_come_before_or_during_a_put)
{
	start(MAX, MAX);
	for (size_t i = 0; i < 2 * (LIMIT + 1); i++) {
		struct usrcache_item *item = usrcache_freelist_get(rig.list);
		struct usrcache_item *held = usrcache_freelist_get(rig.list);
		struct stack *handle = handle_of(local);

		fill_to(i / 2);
		if (i % 2)
			handle->slots[handle->top.count++] = item;
		reclaim();
		if (i % 2)
			usrcache_freelist_local_put_slow(local, item);
		else
			usrcache_freelist_local_put(local, item);
		ASSERT_EQ(1, rig_stats(&rig).in_use);
		usrcache_freelist_put(rig.list, held);
		must_have_all();
	}
	EXPECT_EQ(0, end());
}

TEST(a_handle_takes_its_own_threads_items_before_the_list_grows)
{
	struct usrcache_item *items[MAX - 8];

	start(MAX, 0);
	for (int i = 0; i < 20; i++) {
		ASSERT_EQ(ARRAY_SIZE(items), get_each_through(local, items, ARRAY_SIZE(items)));
		put_each(&rig, items, ARRAY_SIZE(items));
	}
	EXPECT_EQ(MAX, rig_stats(&rig).items);
	EXPECT_EQ(0, end());
}

/* A thread's stack keeps its count after a reclaim, so a bulk get lowers that before it finds out. */
TEST(a_reclaim_may_come_before_a_bulk_get)
{
	struct usrcache_item *items[LIMIT];

	start(MAX, MAX);
	for (size_t count = 1; count <= LIMIT / 2; count++) {
		struct stack *own = own_stack(rig.list);

		rig.list->cooldown = 0;
		must(!usrcache_freelist_get_bulk(rig.list, items, LIMIT));
		put_each(&rig, items, LIMIT);
		ASSERT_LE(count, own->top.count);
		/* The closer has seen the lowered count. */
		own->top.count -= count;
		reclaim();
		own->top.count += count;
		ASSERT_EQ(0, usrcache_freelist_get_bulk(rig.list, items, count));
		ASSERT_EQ(count, rig_stats(&rig).in_use);
		put_each(&rig, items, count);
		must_have_all();
	}
	EXPECT_EQ(0, end());
}

TEST(closing_gives_back_only_what_no_reclaim_took)
{
	rig_start(&rig, MAX, 0, MAX);
	for (int reclaimed = 0; reclaimed < 2; reclaimed++) {
		struct usrcache_item *held;

		local = rig_open(&rig);
		held = usrcache_freelist_local_get(local);
		warm_up();
		if (reclaimed)
			reclaim();
		usrcache_freelist_local_close(local);
		EXPECT_EQ(1, rig_stats(&rig).in_use);
		usrcache_freelist_put(rig.list, held);
		must_have_all();
	}
	EXPECT_EQ(0, rig_end(&rig));
}

TEST(destroy_refuses_while_a_handle_is_open)
{
	start(MAX, MAX);
	EXPECT_EQ(-EBUSY, usrcache_freelist_destroy(rig.list));
	EXPECT_TRUE(error_says("handle"));
	warm_up();
	EXPECT_EQ(-EBUSY, usrcache_freelist_destroy(rig.list));
	must_have_all();
	EXPECT_EQ(0, end());
}

TEST(null_pointers_and_no_memory)
{
	struct usrcache_freelist_local *none = NULL;
	struct usrcache_item *item;

	start(MAX, MAX);
	EXPECT_EQ(-EINVAL, usrcache_freelist_local_open(NULL, &none));
	EXPECT_EQ(-EINVAL, usrcache_freelist_local_open(rig.list, NULL));
	alloc_fail_nth(1);
	EXPECT_EQ(-ENOMEM, usrcache_freelist_local_open(rig.list, &none));
	EXPECT_EQ(NULL, none);
	EXPECT_EQ(NULL, usrcache_freelist_local_get(NULL));
	EXPECT_EQ(EINVAL, errno);
	item = usrcache_freelist_local_get(local);
	usrcache_freelist_local_put(NULL, item);
	usrcache_freelist_local_put(local, NULL);
	usrcache_freelist_local_close(NULL);
	EXPECT_EQ(1, rig_stats(&rig).in_use);
	usrcache_freelist_local_put(local, item);
	EXPECT_EQ(0, end());
}

/* The stack stays closed in this mode, which is also how a later library may leave it. */
TEST(checking_sees_every_put)
{
	struct usrcache_item *items[MAX];

	rig_init(&rig, MAX, 0, MAX);
	rig.attr.flags = USRCACHE_FREELIST_CHECK;
	ASSERT_EQ(0, rig_create(&rig));
	local = rig_open(&rig);
	ASSERT_EQ(MAX, get_each_through(local, items, MAX));
	put_each_through(local, items, MAX);
	EXPECT_EQ(0, rig_stats(&rig).bad_puts);
	usrcache_freelist_local_put(local, items[0]);
	EXPECT_TRUE(error_says("put twice"));
	usrcache_freelist_local_put(local, (struct usrcache_item *)64);
	EXPECT_TRUE(error_says("not an item"));
	EXPECT_EQ(2, rig_stats(&rig).bad_puts);
	EXPECT_EQ(0, handle_of(local)->top.count);
	EXPECT_EQ(NULL, handle_of(local)->slots[1]);
	must_have_all();
	EXPECT_EQ(0, end());
}

static bool reclaim_in_callback;

static int put_through_the_handle(struct rig *self)
{
	struct usrcache_item **items = self->arg;

	self->on_construct = NULL;
	must(!usrcache_freelist_local_get(local) && errno == EDEADLK);
	put_each_through(local, items, 4);
	must(handle_of(local)->top.count);
	if (reclaim_in_callback) {
		reclaim();
		/* As if other threads had sat it out, so that the get opens the stack again. */
		self->list->cooldown = 0;
	}
	return 0;
}

TEST(a_constructor_may_use_the_handle_whose_get_runs_it)
{
	for (int i = 0; i < 2; i++) {
		struct usrcache_item *items[5];

		start(4, MAX);
		ASSERT_EQ(4, get_each_through(local, items, 4));
		reclaim_in_callback = i;
		rig.arg = items;
		rig.on_construct = put_through_the_handle;
		items[4] = usrcache_freelist_local_get(local);
		EXPECT_EQ(1, rig_stats(&rig).in_use);
		usrcache_freelist_local_put(local, items[4]);
		must_have_all();
		EXPECT_EQ(0, end());
	}
}

static int put_when_polled(void *item)
{
	usrcache_freelist_local_put(local, item);
	return 1;
}

TEST(a_progress_function_may_put_through_a_handle)
{
	struct usrcache_item *items[MAX], *item;

	start(MAX, MAX);
	ASSERT_EQ(MAX, get_each_through(local, items, MAX));
	ASSERT_EQ(0, usrcache_freelist_get_wait(rig.list, -1, put_when_polled, items[7], &item));
	EXPECT_EQ(items[7], item);
	put_each_through(local, items, MAX);
	EXPECT_EQ(0, end());
}

static void use_in_child(struct usrcache_item *inherited, bool registered)
{
	struct usrcache_freelist_local *own = rig_open(&rig);
	struct usrcache_item *items[MAX + 2];

	rig.constructed = 0;
	usrcache_freelist_local_put(local, inherited);
	if (registered) {
		must(!usrcache_freelist_local_get(local) && errno == EPERM);
		must(!usrcache_freelist_local_get(own) && errno == EPERM);
	} else {
		must(get_each_through(local, items, MAX + 1) == MAX && rig.constructed == MAX);
		items[MAX] = inherited;
		must(all_differ(items, MAX + 1));
		put_each_through(own, items, MAX + 1);
		must_have_all();
	}
	must(usrcache_freelist_destroy(rig.list) == -EBUSY);
	usrcache_freelist_local_close(own);
	must(!usrcache_freelist_destroy(rig.list));
	usrcache_freelist_local_close(local);
	_exit(0);
}

TEST(a_child_gets_none_of_the_items_in_a_handle)
{
	for (int i = 0; i < 4; i++) {
		bool registered = i & 1, raw = i & 2;
		struct usrcache_item *held;
		pid_t child;

		rig_init(&rig, MAX, 0, MAX);
		rig.attr.n_caches = registered ? ADAPTERS : 0;
		ASSERT_EQ(0, rig_create(&rig));
		local = rig_open(&rig);
		held = usrcache_freelist_local_get(local);
		warm_up();
		child = raw ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
		if (!child)
			use_in_child(held, registered);
		EXPECT_TRUE(child_succeeded(child));
		usrcache_freelist_local_put(local, held);
		must_have_all();
		EXPECT_EQ(0, end());
	}
}

TEST_HARNESS_MAIN
