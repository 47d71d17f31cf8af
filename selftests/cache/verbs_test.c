// SPDX-License-Identifier: GPL-2.0-only
/* Faults that other registration caches shipped, judged by a real RDMA device. */
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/fake.h"
#include "helpers/adapter.h"
#include "helpers/harness.h"
#include "helpers/memory.h"

#define LEN (8 * PAGE)

FIXTURE(verbs) {
	struct ibv_pd *pd;
	struct adapter adapter;
	struct usrcache *cache;
	char *buffer;
};

FIXTURE_SETUP(verbs)
{
	struct usrcache_attr attr = { .size = sizeof(attr), .max_bytes = SIZE_MAX };

	limit_memlock(4 << 20);
	self->pd = loopback_open_pd(NULL);
	if (!self->pd)
		SKIP(return, "needs an RDMA device");
	adapter_open(&self->adapter, self->pd);
	ASSERT_EQ(0, usrcache_verbs_create(self->pd, &attr, &self->cache));
	ASSERT_EQ(USRCACHE_MONITOR_KERNEL, stats_of(self->cache).monitor);
	self->buffer = map_anon(NULL, LEN);
	fill(self->buffer, LEN, 1);
}

FIXTURE_TEARDOWN(verbs)
{
	EXPECT_EQ(0, usrcache_destroy(self->cache));
	adapter_close(&self->adapter);
	/* This fails while any region is left. */
	EXPECT_EQ(0, ibv_dealloc_pd(self->pd));
}

#define SENDS(addr, len, access) sends_right_bytes(&self->adapter, self->cache, addr, len, access)
#define STAT(name) (stats_of(self->cache).name)

TEST_F(verbs, bad_arguments)
{
	struct usrcache_attr attr = { .size = sizeof(attr), .ctx = self };
	struct usrcache *cache = NULL;

	EXPECT_EQ(-EINVAL, usrcache_verbs_create(NULL, NULL, &cache));
	EXPECT_EQ(-EINVAL, usrcache_verbs_create(self->pd, &attr, &cache));
	EXPECT_EQ(-EINVAL, usrcache_verbs_create(self->pd, NULL, NULL));
	EXPECT_EQ(NULL, cache);
	EXPECT_EQ(0, usrcache_verbs_create(self->pd, NULL, &cache));
	EXPECT_EQ(0, usrcache_destroy(cache));
}

TEST_F(verbs, interior_pointer_takes_remote_writes)
{
	struct ibv_mr *inbox = self->adapter.inbox;
	const struct usrcache_reg *reg;
	char *inside = self->buffer + PAGE + 3;

	ASSERT_TRUE(SENDS(self->buffer, LEN, IBV_ACCESS_REMOTE_WRITE));
	ASSERT_EQ(0, usrcache_get(self->cache, inside, 100, IBV_ACCESS_REMOTE_WRITE, &reg));
	EXPECT_EQ(self->buffer, usrcache_verbs_mr(reg)->addr);
	fill(inbox->addr, 100, 9);
	EXPECT_EQ(0, loopback_rdma(&self->adapter.link, IBV_WR_RDMA_WRITE, inbox->addr, inbox->lkey,
				   inside, usrcache_verbs_rkey(reg), 100));
	EXPECT_EQ(0, memcmp(inside, inbox->addr, 100));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, STAT(registrations));
}

/* Older kernels swap a pinned page out, a child then shares it, and a write fault copies it. */
TEST_F(verbs, comparing_leaves_a_transfer_its_pages)
{
	struct ibv_mr *inbox = self->adapter.inbox;
	char *other = map_anon(NULL, LEN);
	const struct usrcache_reg *reg;
	pid_t child;

	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer, LEN, IBV_ACCESS_REMOTE_WRITE, &reg));
	must(!madvise(self->buffer, LEN, MADV_PAGEOUT));
	child = fork();
	if (!child)
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || pause());
	EXPECT_EQ(0, touch(self->cache, other, LEN, 0));

	fill(inbox->addr, PAGE, 9);
	EXPECT_EQ(0, loopback_rdma(&self->adapter.link, IBV_WR_RDMA_WRITE, inbox->addr, inbox->lkey,
				   self->buffer, usrcache_verbs_rkey(reg), PAGE));
	EXPECT_EQ(0, memcmp(self->buffer, inbox->addr, PAGE));
	usrcache_put(self->cache, reg);
	must(!kill(child, SIGKILL) && wait_for(child) == SIGKILL);
}

TEST_F(verbs, mremap_of_one_buffer_onto_another_kills_both)
{
	char *other = map_anon(NULL, LEN);

	ASSERT_TRUE(SENDS(self->buffer, LEN, 0) && SENDS(other, LEN, 0));
	must(mremap(other, LEN, LEN, MREMAP_MAYMOVE | MREMAP_FIXED, self->buffer) == self->buffer);
	fill(map_anon(other, LEN), LEN, 2);
	fill(self->buffer, LEN, 3);
	EXPECT_EQ(2, STAT(invalidations));
	EXPECT_TRUE(SENDS(self->buffer, LEN, 0));
	EXPECT_TRUE(SENDS(other, LEN, 0));
}

struct sender {
	pthread_t thread;
	struct ibv_pd *pd;
	struct usrcache *cache;
	int number, wrong;
};

static void *map_send_unmap(void *arg)
{
	struct sender *sender = arg;
	struct adapter adapter;

	adapter_open(&adapter, sender->pd);
	for (int i = 0; i < 150; i++) {
		char *buffer = map_anon(NULL, 2 * PAGE);

		fill(buffer, 2 * PAGE, sender->number << 16 | i);
		sender->wrong += !sends_right_bytes(&adapter, sender->cache, buffer, 2 * PAGE, 0);
		munmap(buffer, 2 * PAGE);
	}
	adapter_close(&adapter);
	return NULL;
}

TEST_F(verbs, addresses_pass_between_threads)
{
	struct sender senders[4];

	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		senders[i] = (struct sender) { .pd = self->pd, .cache = self->cache, .number = i };
		must(!pthread_create(&senders[i].thread, NULL, map_send_unmap, &senders[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		pthread_join(senders[i].thread, NULL);
		EXPECT_EQ(0, senders[i].wrong);
	}
	EXPECT_EQ(0, STAT(hits));
}

TEST_F(verbs, child_is_refused_and_harms_nothing)
{
	const struct usrcache_reg *reg;
	pid_t child;

	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer, LEN, 0, &reg));
	child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child) {
		int err = touch(self->cache, self->buffer, LEN, 0);

		usrcache_put(self->cache, reg);
		_exit(err != -EPERM || usrcache_destroy(self->cache));
	}
	EXPECT_EQ(0, wait_for(child));
	fill(self->buffer, LEN, 2);
	EXPECT_TRUE(adapter_agrees(&self->adapter, reg, self->buffer, LEN));
	EXPECT_EQ(0, usrcache_check(self->cache, reg));
	usrcache_put(self->cache, reg);
}

TEST_F(verbs, part_of_a_held_registration_is_released)
{
	const struct usrcache_reg *reg;

	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer, LEN, 0, &reg));
	usrcache_hold(self->cache, reg);
	must(!munmap(self->buffer + LEN / 2, LEN / 2));
	usrcache_put(self->cache, reg);

	EXPECT_EQ(-ESTALE, usrcache_check(self->cache, reg));
	EXPECT_FALSE(is_cached(self->cache, self->buffer, PAGE, 0));
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_TRUE(adapter_agrees(&self->adapter, reg, self->buffer, LEN / 2));
	EXPECT_EQ(0, STAT(deregistrations));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, STAT(deregistrations));
}

TEST_F(verbs, unaligned_slice_of_hugetlb)
{
	struct memory m = {};

	hugetlb_memory(&m);
	if (m.missing)
		SKIP(return, "needs %s", m.missing);
	for (int i = 0; i < 2; i++) {
		fill(m.addr + 12345, 54321, i);
		EXPECT_TRUE(SENDS(m.addr + 12345, 54321, USRCACHE_LOCAL_WRITE));
	}
	EXPECT_EQ(1, STAT(hits));
}

/*
 * Where copy-on-write takes pinned pages, the adapter's own pin of read-only private memory
 * replaces the pages that were watched, so each such get is uncached.
 */
TEST_F(verbs, read_only_page_beside_a_written_one)
{
	must(!mprotect(self->buffer, PAGE, PROT_READ));
	for (int i = 0; i < 2; i++) {
		EXPECT_TRUE(SENDS(self->buffer + PAGE, PAGE, USRCACHE_LOCAL_WRITE));
		EXPECT_TRUE(SENDS(self->buffer, PAGE, 0));
		EXPECT_TRUE(SENDS(self->buffer + PAGE - 1, 2, 0));
	}
	EXPECT_EQ(cow_takes_pinned_pages() ? 1 : 3, STAT(hits));
	EXPECT_EQ(cow_takes_pinned_pages() ? 4 : 0, STAT(uncached));

	/* Not a shortage, so it costs no entry. */
	EXPECT_EQ(-EFAULT, touch(self->cache, self->buffer, PAGE, USRCACHE_LOCAL_WRITE));
	EXPECT_EQ(0, STAT(evictions));
}

TEST_F(verbs, read_only_mapping_is_later_written_or_dropped)
{
	void (*const kinds[])(struct memory *m) = {
		anon_memory, private_memfd_memory, private_disk_memory
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct memory m = {};

		kinds[i](&m);
		if (m.missing)
			SKIP(return, "needs %s", m.missing);
		must(!mprotect(m.addr, m.len, PROT_READ) && !*(volatile char *)m.addr);
		EXPECT_TRUE(SENDS(m.addr, m.len, 0));
		must(m.fd < 0 || pwrite(m.fd, "file", 4, 0) == 4);
		EXPECT_TRUE(SENDS(m.addr, m.len, 0));
		must(!mprotect(m.addr, m.len, PROT_READ | PROT_WRITE));
		fill(m.addr, m.len, 5);
		EXPECT_TRUE(SENDS(m.addr, m.len, 0));
		must(!madvise(m.addr, m.len, MADV_DONTNEED));
		EXPECT_TRUE(SENDS(m.addr, m.len, 0));
		EXPECT_EQ(2 * (i + 1), cow_takes_pinned_pages() ? STAT(uncached) : STAT(registrations));
	}
}

TEST_F(verbs, memlock_limit_evicts_and_then_explains)
{
	const size_t limit = 1 << 20, each = limit / 8;
	char *buffers = map_anon(NULL, 4 * limit);
	const struct usrcache_reg *held[8];
	int n = 0, err;

	limit_memlock(limit);
	for (size_t offset = 0; offset < 4 * limit; offset += each)
		ASSERT_EQ(0, touch(self->cache, buffers + offset, each, 0));
	EXPECT_LE(24, STAT(evictions));
	EXPECT_EQ(0, STAT(uncached));

	/* The adapter's inbox leaves room for seven. */
	while (!(err = usrcache_get(self->cache, buffers + n * each, each, 0, &held[n])))
		ASSERT_GT(8, ++n);
	EXPECT_EQ(7, n);
	EXPECT_EQ(-ENOMEM, err);
	EXPECT_NE(NULL, strstr(usrcache_last_error(), "ulimit -l"));
	while (n)
		usrcache_put(self->cache, held[--n]);
	EXPECT_TRUE(SENDS(buffers + limit, each, 0));
}

TEST_F(verbs, pieces_pipeline_more_than_may_be_pinned)
{
	const size_t limit = 1 << 19, len = 3 * limit;
	char *buffer = map_anon(NULL, len + PAGE) + 100, *end = buffer + len;
	int rounds = 0;

	fill(buffer, len, 3);
	limit_memlock(limit);
	for (; buffer < end; rounds++) {
		struct usrcache_request rest = { sizeof(rest), buffer, end - buffer, 0, 0, NULL, NULL };
		const struct usrcache_reg *regs[4];
		size_t count = ARRAY_SIZE(regs), covered;

		ASSERT_EQ(0, usrcache_get_pieces(self->cache, &rest, regs, &count, &covered));
		ASSERT_EQ(1, count);
		EXPECT_TRUE(adapter_agrees(&self->adapter, regs[0], buffer, covered));
		usrcache_put(self->cache, regs[0]);
		buffer += covered;
	}
	EXPECT_EQ(end, buffer);
	EXPECT_LE(4, rounds);
}

TEST_F(verbs, relaxed_ordering_is_never_shared)
{
	EXPECT_TRUE(SENDS(self->buffer, LEN, IBV_ACCESS_RELAXED_ORDERING));
	EXPECT_TRUE(SENDS(self->buffer, LEN, 0));
	EXPECT_TRUE(SENDS(self->buffer, LEN, IBV_ACCESS_RELAXED_ORDERING));
	EXPECT_EQ(2, STAT(registrations));
	EXPECT_EQ(2, STAT(entries));
}

TEST_F(verbs, window_requests_are_private)
{
	const struct usrcache_reg *reg;

	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer + 1, 9, IBV_ACCESS_MW_BIND, &reg));
	EXPECT_EQ(9, usrcache_verbs_mr(reg)->length);
	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, STAT(deregistrations));
}

struct long_madvise {
	char *big;
	size_t len;
	int rounds;
};

static void *keep_dropping(void *arg)
{
	struct long_madvise *job = arg;

	while (__atomic_load_n(&job->rounds, __ATOMIC_RELAXED) >= 0) {
		for (size_t offset = 0; offset < job->len; offset += PAGE)
			job->big[offset] = 1;
		__atomic_fetch_add(&job->rounds, 1, __ATOMIC_RELAXED);
		must(!madvise(job->big, job->len, MADV_DONTNEED));
	}
	return NULL;
}

/* Watches made, and killed, while another invalidation keeps the kernel's tree frozen. */
TEST_F(verbs, death_during_a_long_madvise)
{
	struct long_madvise job = { map_anon(NULL, 16 << 20), 16 << 20, 0 };
	pthread_t thread;

	must(!pthread_create(&thread, NULL, keep_dropping, &job));
	for (int i = 0; i < 50 || __atomic_load_n(&job.rounds, __ATOMIC_RELAXED) < 10; i++) {
		EXPECT_EQ(0, touch(self->cache, job.big, PAGE, 0));
		fill(self->buffer, LEN, i);
		EXPECT_TRUE(SENDS(self->buffer, LEN, 0));
		if (i % 4)
			must(!madvise(self->buffer, LEN, MADV_DONTNEED));
		else
			map_anon(self->buffer, LEN);
	}
	__atomic_store_n(&job.rounds, -100, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
}

TEST_HARNESS_MAIN
