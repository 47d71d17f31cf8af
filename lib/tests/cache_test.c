// SPDX-License-Identifier: MIT
/* Gets, puts, limits, shortages and bad input. */
#include <sys/syscall.h>

#include "fixture.h"

TEST_F(cache, interior_pointers_hit_whole_pages)
{
	const struct usrcache_reg *reg, *again;

	ASSERT_EQ(0, usrcache_get(self->cache, AT(1) + 5, 2 * PAGE, 0, &reg));
	EXPECT_EQ(AT(1), reg->addr);
	EXPECT_EQ(3 * PAGE, reg->len);
	EXPECT_EQ(self->fake.newest, reg->handle);
	usrcache_put(self->cache, reg);
	for (size_t offset = 0; offset < 3 * PAGE; offset += 511) {
		ASSERT_EQ(0, usrcache_get(self->cache, AT(1) + offset, 3 * PAGE - offset, 0, &again));
		EXPECT_EQ(reg, again);
		usrcache_put(self->cache, again);
	}
	EXPECT_FALSE(is_cached(self->cache, AT(1) - 1, 2, 0));
	EXPECT_FALSE(is_cached(self->cache, AT(4) - 1, 2, 0));
	EXPECT_EQ(1, self->fake.calls);
	EXPECT_EQ(0, self->fake.deregs);
	EXPECT_EQ(3 * PAGE / 511 + 1, STAT(hits));
	EXPECT_EQ(3, STAT(misses));
	EXPECT_EQ(3 * PAGE, STAT(bytes));
}

TEST_F(cache, every_length_is_found_at_both_ends)
{
	size_t first = 3;

	for (size_t pages = 1; pages < 1UL << 28; first += pages + 1, pages += pages / 4 + 1)
		TOUCH(first, pages, 0);
	first = 3;
	for (size_t pages = 1; pages < 1UL << 28; first += pages + 1, pages += pages / 4 + 1) {
		ASSERT_TRUE(CACHED(first, pages, 0));
		ASSERT_TRUE(CACHED(first + pages - 1, 1, 0));
		ASSERT_FALSE(CACHED(first + pages, 1, 0));
	}
}

TEST_F(cache, rights_may_exceed_but_other_bits_must_match)
{
	const unsigned int relaxed = 1 << 20;

	TOUCH(0, 1, USRCACHE_REMOTE_ATOMIC);
	EXPECT_EQ(USRCACHE_REMOTE_ATOMIC | USRCACHE_LOCAL_WRITE, self->fake.newest->what.access);
	EXPECT_TRUE(CACHED(0, 1, 0));
	EXPECT_TRUE(CACHED(0, 1, USRCACHE_LOCAL_WRITE));
	EXPECT_FALSE(CACHED(0, 1, USRCACHE_REMOTE_WRITE));
	EXPECT_FALSE(CACHED(0, 1, relaxed));

	TOUCH(0, 1, relaxed | 1U << 31);
	EXPECT_EQ(relaxed | 1U << 31, self->fake.newest->what.access);
	EXPECT_FALSE(CACHED(0, 1, relaxed));
	EXPECT_EQ(2, STAT(entries));
}

TEST_F(cache, private_is_exact_and_unshared)
{
	struct usrcache_request request = {
		sizeof(request), AT(0) + 7, 9, 0, USRCACHE_GET_PRIVATE, self, NULL
	};
	const struct usrcache_reg *reg;

	TOUCH(0, 1, 0);
	ASSERT_EQ(0, usrcache_get_ex(self->cache, &request, &reg));
	EXPECT_EQ(0, memcmp(&request, &self->fake.newest->what, sizeof(request)));
	EXPECT_EQ(9, reg->len);
	EXPECT_EQ(-ESTALE, usrcache_check(self->cache, reg));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, self->fake.deregs);
	EXPECT_EQ(0, STAT(uncached));
}

/* A racing hit may briefly hold any entry that it once found, and would keep the key valid. */
TEST_F(cache, private_takes_no_entry_that_a_hit_may_have_found)
{
	struct usrcache_request request = {
		sizeof(request), AT(0), 9, 0, USRCACHE_GET_PRIVATE, NULL, NULL
	};
	const struct usrcache_reg *shared, *private, *again;

	ASSERT_EQ(0, usrcache_get(self->cache, AT(0), 9, 0, &shared));
	usrcache_put_evict(self->cache, shared);
	ASSERT_EQ(0, usrcache_get_ex(self->cache, &request, &private));
	EXPECT_NE(shared, private);
	usrcache_put(self->cache, private);

	/* Each sort reuses its own. */
	ASSERT_EQ(0, usrcache_get(self->cache, AT(0), 9, 0, &again));
	EXPECT_EQ(shared, again);
	usrcache_put(self->cache, again);
	ASSERT_EQ(0, usrcache_get_ex(self->cache, &request, &again));
	EXPECT_EQ(private, again);
	usrcache_put(self->cache, again);
}

TEST_F(cache, no_monitor_keeps_nothing)
{
	const struct usrcache_reg *a, *b;

	self->attr.monitor = USRCACHE_MONITOR_NONE;
	REMAKE();
	GET(0, 1, &a);
	GET(0, 1, &b);
	EXPECT_NE(a, b);
	EXPECT_EQ(0, usrcache_invalidate(self->cache, AT(0), 1));
	usrcache_put(self->cache, a);
	usrcache_put(self->cache, b);
	EXPECT_EQ(2, self->fake.deregs);
	EXPECT_EQ(2, STAT(uncached));
}

TEST_F(cache, invalidate_runs_no_callback_and_allocates_nothing)
{
	const struct usrcache_reg *held;

	for (int i = 0; i < 4; i++)
		TOUCH(2 * i, 2, 0);
	GET(2, 1, &held);
	EXPECT_EQ(0, usrcache_check(self->cache, held));

	alloc_fail_nth(1);
	EXPECT_EQ(0, usrcache_invalidate(self->cache, AT(4) - 1, 2));
	EXPECT_FALSE(alloc_failed());
	alloc_fail_nth(0);
	EXPECT_EQ(0, self->fake.deregs);

	EXPECT_TRUE(CACHED(0, 2, 0) && CACHED(6, 2, 0));
	EXPECT_FALSE(CACHED(2, 1, 0) || CACHED(5, 1, 0));
	EXPECT_EQ(-ESTALE, usrcache_check(self->cache, held));
	EXPECT_EQ(1, self->fake.deregs);
	usrcache_put(self->cache, held);
	EXPECT_EQ(2, self->fake.deregs);
	EXPECT_EQ(2, STAT(invalidations));
}

TEST_F(cache, least_recently_used_goes_first)
{
	self->attr.max_entries = 3;
	REMAKE();
	for (int i = 0; i < 3; i++)
		TOUCH(i, 1, 0);
	TOUCH(0, 1, 0);
	TOUCH(3, 1, 0);
	EXPECT_FALSE(CACHED(1, 1, 0));
	EXPECT_TRUE(CACHED(0, 1, 0) && CACHED(2, 1, 0) && CACHED(3, 1, 0));
	EXPECT_EQ(3, fake_live(&self->fake));
}

TEST_F(cache, hot_set_survives_a_stream)
{
	self->attr.max_bytes = 16 * PAGE;
	REMAKE();
	for (int i = 0; i < 4000; i++) {
		TOUCH(i % 6, 1, 0);
		TOUCH(100 + i, 1, 0);
		ASSERT_GE(16 * PAGE, self->fake.bytes);
	}
	EXPECT_EQ(4000 + 6, self->fake.regs);
}

TEST_F(cache, what_cannot_be_kept_is_uncached)
{
	const struct usrcache_reg *held;

	self->attr.max_entries = 1;
	self->attr.max_bytes = 4 * PAGE;
	REMAKE();
	TOUCH(0, 4, 0);
	TOUCH(10, 5, 0);
	GET(0, 4, &held);
	TOUCH(20, 1, 0);
	usrcache_put(self->cache, held);
	EXPECT_EQ(2, STAT(uncached));
	EXPECT_EQ(0, STAT(evictions));
	EXPECT_EQ(1, fake_live(&self->fake));
}

TEST_F(cache, shortage_evicts_and_other_errors_do_not)
{
	static const int shortages[] = { -ENOMEM, -ENOSPC, -EAGAIN };
	const struct usrcache_reg *held;

	self->fake.max_regions = 8;
	GET(0, 1, &held);
	for (int i = 1; i < 20; i++)
		TOUCH(i, 1, 0);
	EXPECT_EQ(8, STAT(entries));

	self->fake.reg_error = -EINVAL;
	EXPECT_EQ(-EINVAL, touch(self->cache, AT(50), 1, 0));
	self->fake.reg_error = EFAULT;
	EXPECT_EQ(-EFAULT, touch(self->cache, AT(50), 1, 0));
	EXPECT_EQ(8, STAT(entries));

	for (size_t i = 0; i < ARRAY_SIZE(shortages); i++) {
		self->fake.reg_error = shortages[i];
		EXPECT_EQ(shortages[i], touch(self->cache, AT(50), 1, 0));
		EXPECT_EQ(1, fake_live(&self->fake));
		self->fake.reg_error = 0;
		TOUCH(30 + i, 1, 0);
	}
	usrcache_put(self->cache, held);
}

TEST_F(cache, one_call_deregisters_a_bounded_number)
{
	for (int i = 0; i < 1000; i++)
		TOUCH(i, 1, 0);
	EXPECT_EQ(0, usrcache_invalidate(self->cache, AT(0), 1000 * PAGE));
	TOUCH(2000, 1, 0);
	EXPECT_LT(0, self->fake.deregs);
	EXPECT_GE(32, self->fake.deregs);
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(1000, self->fake.deregs);
}

TEST_F(cache, flag_keeps_dereg_out_of_put)
{
	const struct usrcache_reg *reg;

	self->attr.flags = USRCACHE_DEFER_DEREG;
	REMAKE();
	GET(0, 1, &reg);
	usrcache_invalidate(self->cache, AT(0), 1);
	usrcache_put(self->cache, reg);
	EXPECT_EQ(0, self->fake.deregs);
	TOUCH(1, 1, 0);
	EXPECT_EQ(1, self->fake.deregs);
}

struct handoff {
	struct usrcache *cache;
	const struct usrcache_reg *reg;
};

static void *get_and_end(void *arg)
{
	struct handoff *handoff = arg;

	if (usrcache_get(handoff->cache, AT(0), 1, 0, &handoff->reg))
		abort();
	return NULL;
}

static void *put_and_end(void *arg)
{
	struct handoff *handoff = arg;

	usrcache_put(handoff->cache, handoff->reg);
	return NULL;
}

TEST_F(cache, references_outlive_their_threads)
{
	struct handoff handoff = { self->cache, NULL };
	pthread_t thread;

	for (int i = 0; i < 5; i++)
		ASSERT_EQ(0, pthread_create(&thread, NULL, get_and_end, &handoff) ?:
			     pthread_join(thread, NULL));
	usrcache_invalidate(self->cache, AT(0), 1);
	for (int i = 0; i < 5; i++) {
		ASSERT_EQ(-EBUSY, usrcache_destroy(self->cache));
		ASSERT_EQ(0, self->fake.deregs);
		ASSERT_EQ(0, pthread_create(&thread, NULL, put_and_end, &handoff) ?:
			     pthread_join(thread, NULL));
	}
	EXPECT_EQ(1, self->fake.deregs);
	EXPECT_EQ(4, STAT(hits));
}

TEST_F(cache, destroy_may_race_with_the_last_put)
{
	for (int i = 0; i < 200; i++) {
		struct handoff handoff = { self->cache, NULL };
		pthread_t thread;

		get_and_end(&handoff);
		if (i % 2)
			usrcache_invalidate(self->cache, AT(0), 1);
		ASSERT_EQ(0, pthread_create(&thread, NULL, put_and_end, &handoff));
		while (usrcache_destroy(self->cache))
			sched_yield();
		pthread_join(thread, NULL);
		ASSERT_EQ(0, fake_live(&self->fake));
		ASSERT_EQ(0, usrcache_create(&self->attr, &self->cache));
	}
}

static bool child_is_independent(struct usrcache *cache, struct fake *fake,
				 const struct usrcache_reg *inherited)
{
	const struct usrcache_reg *own;

	if (usrcache_invalidate(cache, AT(0), 1) || is_cached(cache, AT(1), 1, 0) ||
	    usrcache_get(cache, AT(0), 1, 0, &own) || own->handle == inherited->handle)
		return false;
	usrcache_hold(cache, inherited);
	usrcache_put(cache, inherited);
	usrcache_put_evict(cache, inherited);
	if (usrcache_check(cache, inherited) != -ESTALE || usrcache_destroy(cache) != -EBUSY)
		return false;
	usrcache_put(cache, own);
	return !usrcache_destroy(cache) && fake->deregs == 1 && !fake->newest->registered;
}

TEST_F(cache, raw_fork_leaves_the_parents_handles_alone)
{
	const struct usrcache_reg *held;
	int status;
	pid_t child;

	TOUCH(1, 1, 0);
	GET(0, 1, &held);
	child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child)
		_exit(!child_is_independent(self->cache, &self->fake, held));
	ASSERT_EQ(child, waitpid(child, &status, 0));
	EXPECT_EQ(0, status);
	usrcache_put(self->cache, held);
	EXPECT_TRUE(CACHED(0, 1, 0));
}

TEST_F(cache, bad_ranges_and_flags_change_nothing)
{
	struct usrcache_request request = { sizeof(request), AT(0), 1, 0, 4, NULL, NULL };
	const struct {
		const void *addr;
		size_t len;
	} ranges[] = {
		{ NULL, 1 }, { AT(0), 0 }, { AT(0) + 1, SIZE_MAX }, { AT(0), -(size_t)AT(0) },
		{ (void *)-1L, 2 },
	};
	const struct usrcache_reg *reg = NULL;

	EXPECT_EQ(0, touch(self->cache, (void *)1, 1, 0));
	TOUCH(0, 1, 0);
	TOUCH(0, 1, 0);
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		EXPECT_EQ(-EINVAL, usrcache_get(self->cache, ranges[i].addr, ranges[i].len, 0, &reg));
		EXPECT_NE(NULL, strstr(usrcache_last_error(), "pass a real buffer"));
		EXPECT_EQ(-EINVAL, usrcache_invalidate(self->cache, ranges[i].addr, ranges[i].len));
		EXPECT_NE(NULL, strstr(usrcache_last_error(), "Cannot invalidate"));
	}
	EXPECT_EQ(-EINVAL, usrcache_get_ex(self->cache, &request, &reg));
	EXPECT_EQ(-EINVAL, usrcache_get_ex(self->cache, NULL, &reg));
	EXPECT_EQ(-EINVAL, usrcache_get(NULL, AT(0), 1, 0, &reg));
	EXPECT_EQ(-EINVAL, usrcache_get(self->cache, AT(0), 1, 0, NULL));
	EXPECT_EQ(-EINVAL, usrcache_destroy_ex(self->cache, 4));
	EXPECT_EQ(NULL, reg);
	EXPECT_EQ(2, self->fake.calls);
	EXPECT_EQ(1, STAT(entries));
}

TEST_F(cache, struct_sizes)
{
	struct {
		struct usrcache_attr attr;
		long later;
	} in = { self->attr, 1 };
	struct {
		struct usrcache_stats stats;
		long later;
	} out = { { .size = sizeof(out) }, 1 };
	struct usrcache *other = NULL;

	in.attr.size = offsetof(struct usrcache_attr, max_bytes);
	EXPECT_EQ(-EINVAL, usrcache_create(&in.attr, &other));
	in.attr.size = sizeof(in);
	EXPECT_EQ(-E2BIG, usrcache_create(&in.attr, &other));
	EXPECT_EQ(NULL, other);
	in.later = 0;
	EXPECT_EQ(0, usrcache_create(&in.attr, &other));
	EXPECT_EQ(0, usrcache_destroy(other));

	EXPECT_EQ(0, usrcache_get_stats(self->cache, &out.stats));
	EXPECT_EQ(sizeof(out), out.stats.size);
	EXPECT_EQ(0, out.later);
	out.stats.size = 8;
	EXPECT_EQ(-EINVAL, usrcache_get_stats(self->cache, &out.stats));
}

TEST_F(cache, bad_attributes)
{
	struct usrcache_attr bad[4] = { self->attr, self->attr, self->attr, self->attr };
	struct usrcache *other;

	bad[0].dereg = NULL;
	bad[1].flags = 1 << 30;
	bad[2].monitor = (enum usrcache_monitor)4;
	bad[3].private_access = USRCACHE_REMOTE_READ;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(-EINVAL, usrcache_create(&bad[i], &other));
	EXPECT_EQ(-EINVAL, usrcache_create(NULL, &other));
}

TEST_HARNESS_MAIN
