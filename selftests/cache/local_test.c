// SPDX-License-Identifier: GPL-2.0-only
/* Inlined hits over the loaded module. */
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "core/util.h"
#include "helpers/adapter.h"
#include "helpers/harness.h"
#include "tests/barrier_calls.h"
#include "tests/fake.h"
#include "tests/local_calls.h"

#define LEN (4 * PAGE)
#define TOUCH(addr) ASSERT_EQ(0, local_touch(self->local, addr, LEN, USRCACHE_LOCAL_WRITE))

FIXTURE(local) {
	struct fake fake;
	struct usrcache_attr attr;
	struct usrcache *cache;
	struct usrcache_local *local;
	char *buffer;
};

FIXTURE_SETUP(local)
{
	self->attr = fake_attr(&self->fake);
	self->attr.monitor = USRCACHE_MONITOR_KERNEL;
	ASSERT_EQ(0, usrcache_create(&self->attr, &self->cache));
	ASSERT_EQ(0, usrcache_local_open(self->cache, &self->local));
	self->buffer = map_anon(NULL, LEN);
	TOUCH(self->buffer);
}

FIXTURE_TEARDOWN(local)
{
	usrcache_local_close(self->local);
	EXPECT_EQ(0, usrcache_destroy(self->cache));
	EXPECT_EQ(0, fake_live(&self->fake));
}

TEST_F(local, replaced_pages_miss)
{
	for (int i = 1; i <= 4; i++) {
		local_calls = 0;
		TOUCH(self->buffer);
		EXPECT_EQ(0, local_calls);
		if (i % 2)
			map_anon(self->buffer + PAGE, PAGE);
		else
			must(!madvise(self->buffer + PAGE, PAGE, MADV_DONTNEED));
		/* Whether or not another call has heard of it first. */
		if (i > 2)
			ASSERT_EQ(0, usrcache_progress(self->cache));
		TOUCH(self->buffer);
		EXPECT_EQ(1 + i, self->fake.regs);
		EXPECT_EQ(i, self->fake.deregs);
	}
}

TEST_F(local, harmless_events_and_neighbours_cost_no_registration)
{
	char *other = map_anon(NULL, LEN);
	const struct usrcache_reg *held;

	TOUCH(other);
	must(!munmap(other, LEN) && !madvise(self->buffer, LEN, MADV_FREE));
	must(!usrcache_local_get(self->local, self->buffer, LEN, 0, &held) && !in_child());
	usrcache_local_put(self->local, held);
	TOUCH(self->buffer);
	local_calls = 0;
	TOUCH(self->buffer);
	EXPECT_EQ(0, local_calls);
	EXPECT_EQ(2, self->fake.regs);
}

TEST_F(local, a_put_deregisters_what_died_meanwhile)
{
	const struct usrcache_reg *reg;

	ASSERT_EQ(0, usrcache_local_get(self->local, self->buffer, LEN, 0, &reg));
	must(!munmap(self->buffer, LEN));
	usrcache_local_put(self->local, reg);
	EXPECT_EQ(1, self->fake.deregs);
}

/* The cache gets an open of its own, and the counter of the shared one stops moving. */
TEST_F(local, usrcache_fd_changes_the_counter)
{
	struct usrcache *sharer;
	int fd;

	ASSERT_EQ(0, usrcache_create(&self->attr, &sharer));
	ASSERT_EQ(0, usrcache_fd(self->cache, &fd));
	map_anon(self->buffer, LEN);
	TOUCH(self->buffer);
	EXPECT_EQ(2, self->fake.regs);
	local_calls = 0;
	TOUCH(self->buffer);
	EXPECT_EQ(0, local_calls);
	EXPECT_EQ(0, usrcache_destroy(sharer));
}

/* That closes the handle's records, while an inlined get may be half way through one. */
TEST_F(local, an_entry_still_needs_a_barrier_after_usrcache_fd)
{
	struct usrcache *sharer;
	int fd;

	ASSERT_EQ(0, usrcache_create(&self->attr, &sharer));
	ASSERT_EQ(0, usrcache_fd(self->cache, &fd));
	ASSERT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(1, barriers);
	EXPECT_EQ(0, usrcache_destroy(sharer));
}

TEST_F(local, no_hit_is_stale_once_the_descriptor_is_closed)
{
	must(!close_range(3, ~0U, 0));
	for (int i = 1; i <= 2; i++) {
		map_anon(self->buffer, LEN);
		TOUCH(self->buffer);
		EXPECT_EQ(1 + i, self->fake.regs);
	}
}

static void hit_under_strict_seccomp(struct usrcache *cache, struct usrcache_local *local)
{
	char *pages = map_anon(NULL, 200 * PAGE);
	int err = 0;

	for (size_t i = 0; i < 200; i++)
		must(!touch(cache, pages + i * PAGE, PAGE, 0));
	must(!local_touch(local, pages, PAGE, 0));
	/* Any call but read, write and exit kills us. The handle has yet to learn of the rest. */
	must(!close_range(3, ~0U, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	for (size_t i = 0; i < 1000; i++)
		err |= local_touch(local, pages + i % 200 * PAGE + i, 8, 0);
	syscall(SYS_exit, err || stats_of(cache).hits != 1001);
}

TEST_F(local, hits_in_a_child_make_no_system_call)
{
	EXPECT_EQ(0, in_child(hit_under_strict_seccomp(self->cache, self->local)));
}

TEST(a_device_sends_the_new_pages)
{
	struct ibv_pd *pd = loopback_open_pd(NULL);
	char *buffer = map_anon(NULL, LEN);
	struct usrcache_local *local;
	const struct usrcache_reg *reg;
	struct usrcache *cache;
	struct adapter adapter;

	must(pd && !usrcache_verbs_create(pd, NULL, &cache) && !usrcache_local_open(cache, &local));
	adapter_open(&adapter, pd);
	for (int i = 0; i < 12; i++) {
		if (i % 3 == 0)
			map_anon(buffer + i / 3 * PAGE, PAGE);
		fill(buffer, LEN, i);
		ASSERT_EQ(0, usrcache_local_get(local, buffer, LEN, 0, &reg));
		EXPECT_TRUE(adapter_agrees(&adapter, reg, buffer, LEN));
		usrcache_local_put(local, reg);
	}
	EXPECT_EQ(8, stats_of(cache).hits);
	EXPECT_EQ(0, in_child(_exit(usrcache_local_get(local, buffer, LEN, 0, &reg) != -EPERM)));
	usrcache_local_close(local);
	EXPECT_EQ(0, usrcache_destroy(cache));
	adapter_close(&adapter);
	loopback_close_pd(pd);
}

TEST_HARNESS_MAIN
