// SPDX-License-Identifier: GPL-2.0-only
/* Verbs caches among what else a process does with verbs, on a real RDMA device. */
#include <sys/mman.h>

#include "helpers/adapter.h"
#include "helpers/harness.h"
#include "tests/dice.h"
#include "tests/fake.h"

#define LEN (8 * PAGE)

FIXTURE(process) {
	struct ibv_pd *pd;
	struct adapter adapter;
	struct usrcache *cache;
	char *buffer;
};

FIXTURE_SETUP(process)
{
	/* As RDMAV_FORK_SAFE=1 does, and UCX 1.13. */
	ASSERT_EQ(0, ibv_fork_init());
	if (!getenv("USRCACHE_TEST_PAGES"))
		limit_memlock(2048 * PAGE);
	self->pd = loopback_open_pd(NULL);
	if (!self->pd)
		SKIP(return, "needs an RDMA device");
	adapter_open(&self->adapter, self->pd);
	ASSERT_EQ(0, usrcache_verbs_create(self->pd, NULL, &self->cache));
	self->buffer = map_anon(NULL, LEN);
	fill(self->buffer, LEN, 1);
}

FIXTURE_TEARDOWN(process)
{
	EXPECT_EQ(0, usrcache_destroy(self->cache));
	adapter_close(&self->adapter);
	/* This fails while any region is left. */
	EXPECT_EQ(0, ibv_dealloc_pd(self->pd));
}

#define SENDS(addr, len) sends_right_bytes(&self->adapter, self->cache, addr, len, USRCACHE_LOCAL_WRITE)
#define STAT(name) (stats_of(self->cache).name)

static bool child_reads(const char *buffer)
{
	static char expected[1 << 20];

	memcpy(expected, buffer, LEN);
	return !in_child(_exit(memcmp(expected, buffer, LEN) != 0));
}

TEST_F(process, child_reads_a_buffer_that_was_put)
{
	char on_stack[1 << 20];

	fill(on_stack, LEN, 2);
	for (int i = 0; i < 2; i++) {
		char *buffer = i ? on_stack : self->buffer;

		ASSERT_TRUE(SENDS(buffer, LEN));
		EXPECT_TRUE(child_reads(buffer));
		fill(buffer, LEN, 3);
		EXPECT_TRUE(SENDS(buffer, LEN));
	}
	EXPECT_EQ(4, STAT(registrations));
}

TEST_F(process, a_buffer_that_was_put_is_not_pinned_during_a_fork)
{
	long pinned = read_field("/proc/self/status", "VmPin:");
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", getpid());
	ASSERT_TRUE(SENDS(self->buffer, LEN));
	EXPECT_EQ(0, in_child(must(read_field(path, "VmPin:") == pinned)));
}

TEST_F(process, fork_leaves_a_held_registration_right)
{
	const struct usrcache_reg *reg;
	int go[2];
	pid_t child;

	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer, LEN, 0, &reg));
	must(!pipe(go));
	child = fork();
	if (!child)
		_exit(read(go[0], go, 1) != 1);
	fill(self->buffer, LEN, 2);
	EXPECT_TRUE(adapter_agrees(&self->adapter, reg, self->buffer, LEN));
	must(write(go[1], "", 1) == 1 && !wait_for(child));
	usrcache_put(self->cache, reg);
}

/* libibverbs counts the regions over each page, and we must neither add to that nor take. */
TEST_F(process, the_programs_own_region_stays_marked_and_no_longer)
{
	bool marks;
	struct ibv_mr *mr = ibv_reg_mr(self->pd, self->buffer, LEN, 0);

	ASSERT_NE(NULL, mr);
	marks = !child_reads(self->buffer);
	ASSERT_TRUE(SENDS(self->buffer, LEN));
	EXPECT_EQ(marks, !child_reads(self->buffer));
	EXPECT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(marks, !child_reads(self->buffer));
	EXPECT_EQ(0, ibv_dereg_mr(mr));
	EXPECT_TRUE(child_reads(self->buffer));
}

static long count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	long lines = 0;

	must(maps);
	for (int c; (c = getc(maps)) != EOF;)
		lines += c == '\n';
	fclose(maps);
	return lines;
}

TEST_F(process, idle_entries_cost_no_mappings)
{
	const size_t count = number_from_env("USRCACHE_TEST_PAGES", 300);
	char *pages = map_anon(NULL, 2 * count * PAGE);
	long before = count_mappings();

	fill(pages, PAGE, 1);
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, touch(self->cache, pages + 2 * i * PAGE, PAGE, 0));
	EXPECT_EQ(ibv_is_fork_initialized() == IBV_FORK_ENABLED ? 0 : count, STAT(entries));
	/* The cache's own tables are a few. */
	EXPECT_GT(before + 32, count_mappings());
}

TEST_F(process, default_caches_share_the_memlock_limit)
{
	const size_t each = 256 * PAGE;
	struct usrcache *caches[8];

	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		ASSERT_EQ(0, usrcache_verbs_create(self->pd, NULL, &caches[i]));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(caches); i++) {
		struct usrcache *cache = caches[i / 2];
		char *buffer = map_anon(NULL, each);
		const struct usrcache_reg *reg;

		fill(buffer, PAGE, i);
		ASSERT_EQ(0, usrcache_get(cache, buffer, each, USRCACHE_LOCAL_WRITE, &reg));
		EXPECT_TRUE(adapter_agrees(&self->adapter, reg, buffer, PAGE));
		usrcache_put(cache, reg);
		EXPECT_EQ(0, stats_of(cache).uncached);
	}
	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		EXPECT_EQ(0, usrcache_destroy(caches[i]));
}

TEST_F(process, region_under_a_window_goes_once_the_window_has)
{
	struct ibv_mw *window = ibv_alloc_mw(self->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { NULL, (uintptr_t)self->buffer, LEN, IBV_ACCESS_REMOTE_READ },
	};
	const struct usrcache_reg *reg;
	struct ibv_wc done;
	long pinned;

	if (!window)
		SKIP(return, "needs memory windows");
	pinned = read_field("/proc/self/status", "VmPin:");
	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer, LEN, IBV_ACCESS_MW_BIND, &reg));
	bind.bind_info.mr = usrcache_verbs_mr(reg);
	ASSERT_EQ(0, ibv_bind_mw(self->adapter.link.sender, window, &bind));
	ASSERT_TRUE(eventually(ibv_poll_cq(self->adapter.link.cq, 1, &done) == 1));
	ASSERT_EQ(IBV_WC_SUCCESS, done.status);

	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, STAT(dereg_failures));
	EXPECT_EQ(LEN, STAT(bytes));
	EXPECT_EQ(0, ibv_dealloc_mw(window));
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(0, STAT(bytes));
	EXPECT_EQ(pinned, read_field("/proc/self/status", "VmPin:"));
}

TEST_F(process, memlock_limit_of_zero_is_named)
{
	limit_memlock(0);
	EXPECT_EQ(-EPERM, touch(self->cache, self->buffer, LEN, 0));
	EXPECT_NE(NULL, strstr(usrcache_last_error(), "memlock limit is 0"));
	EXPECT_NE(NULL, strstr(usrcache_last_error(), "ulimit -l"));
}

TEST_HARNESS_MAIN
