// SPDX-License-Identifier: GPL-2.0-only
/* Shares on a large node: where an owner's pages land, NUMA balancing, and what reclaim takes first. */
#include <linux/mempolicy.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "cgroup.h"
#include "helpers/harness.h"
#include "helpers/memory.h"
#include "nodes.h"

#define NEEDS_NODES "needs two memory nodes with processors"
/* The bits of a mask of nodes. The system calls want one more than they read. */
#define MAX_NODE 3
#define NODE_0 1UL
#define NODE_1 2UL

enum kind { PRIVATE, SHMEM, THP, HUGETLB, NR_KINDS };

static const char *const kind_names[] = { "private", "shared", "THP", "hugetlb" };

FIXTURE(placement) {
	struct rank *owner, *peer;
};

FIXTURE_VARIANT(placement) {
	unsigned int owner_runs_on;
	int mode;
	unsigned long nodes;	/* those of the policy, and so where the pages must land */
	bool by_mbind;
};

/* The peer runs on node 0, and its own policy says node 0 too. */
FIXTURE_VARIANT_ADD(placement, owners_node) { 1, MPOL_DEFAULT, NODE_1, false };
FIXTURE_VARIANT_ADD(placement, local) { 1, MPOL_LOCAL, NODE_1, false };
FIXTURE_VARIANT_ADD(placement, bind) { 0, MPOL_BIND, NODE_1, false };
FIXTURE_VARIANT_ADD(placement, preferred) { 0, MPOL_PREFERRED, NODE_1, false };
FIXTURE_VARIANT_ADD(placement, interleave) { 0, MPOL_INTERLEAVE, NODE_0 | NODE_1, false };
/* Here the owner's own policy says node 0, and that of the mapping must win. */
FIXTURE_VARIANT_ADD(placement, mbind) { 0, MPOL_BIND, NODE_1, true };

struct placed {
	struct buffer buffer;
	enum kind kind;
	int mode;
	unsigned long nodes;
	bool by_mbind;
};

static long bind_to_node_0(void *unused __attribute__((unused)))
{
	const unsigned long nodes = NODE_0;

	return syscall(SYS_set_mempolicy, MPOL_BIND, &nodes, MAX_NODE);
}

static size_t page_of(const struct placed *placed)
{
	return placed->kind >= THP ? HUGE_PAGE : PAGE;
}

/* Gives false if the node has no such memory. */
static long map_with_policy(void *arg)
{
	struct placed *placed = arg;
	bool has_nodes = placed->mode != MPOL_DEFAULT && placed->mode != MPOL_LOCAL;
	int flags = placed->kind == SHMEM ? MAP_SHARED : MAP_PRIVATE;
	size_t len = 2 * page_of(placed);
	char *addr = align_up(map_anon(NULL, len + HUGE_PAGE), HUGE_PAGE);

	flags |= MAP_ANONYMOUS | MAP_FIXED | (placed->kind == HUGETLB ? MAP_HUGETLB : 0);
	if (mmap(addr, len, PROT_READ | PROT_WRITE, flags, -1, 0) != addr)
		return false;
	madvise(addr, len, placed->kind == THP ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	if (placed->by_mbind)
		must(!bind_to_node_0(NULL) &&
		     !syscall(SYS_mbind, addr, len, placed->mode, &placed->nodes, MAX_NODE, 0));
	else
		must(!syscall(SYS_set_mempolicy, placed->mode, has_nodes ? &placed->nodes : NULL, MAX_NODE));
	placed->buffer.owned = addr;
	placed->buffer.len = len;
	return true;
}

/* Gives the mask of the nodes that the pages are on. */
static long nodes_in_use(void *arg)
{
	struct placed *placed = arg;
	long nodes = 0;

	for (size_t at = 0; at < placed->buffer.len; at += PAGE) {
		int node = node_of(placed->buffer.owned + at);

		nodes |= node >= 0 ? 1L << node : 0;
	}
	return nodes;
}

static long own_policy(void *unused __attribute__((unused)))
{
	unsigned long nodes[16] = {};
	int mode;

	must(!syscall(SYS_get_mempolicy, &mode, nodes, 8 * sizeof(nodes), NULL, 0));
	return mode == MPOL_BIND ? (long)nodes[0] : -1;
}

FIXTURE_SETUP(placement)
{
	self->owner = rank_exec(true);
	self->peer = rank_exec(true);
}

FIXTURE_TEARDOWN(placement)
{
	ranks_end();
}

TEST_F(placement, peer_touches_first)
{
	if (!run_on_node(rank_tid(self->peer), 1) || !run_on_node(rank_tid(self->peer), 0) ||
	    !run_on_node(rank_tid(self->owner), variant->owner_runs_on))
		SKIP(return, NEEDS_NODES);
	ASSERT_EQ(0, rank_call(self->peer, bind_to_node_0, NULL));

	for (enum kind kind = 0; kind < NR_KINDS; kind++) {
		struct placed *placed = common_alloc(sizeof(*placed));

		*placed = (struct placed){ {}, kind, variant->mode, variant->nodes, variant->by_mbind };
		if (!rank_call(self->owner, map_with_policy, placed))
			SKIP(return, "needs free huge pages");
		ASSERT_EQ(0, buffer_attach(&placed->buffer, self->owner, self->peer));
		for (size_t at = 0; at < placed->buffer.len; at += page_of(placed))
			ASSERT_EQ(0, rank_call(self->peer, store_one, placed->buffer.view + at));
		EXPECT_EQ(variant->nodes, rank_call(self->owner, nodes_in_use, placed))
			TH_LOG("in %s memory", kind_names[kind]);
	}
	EXPECT_EQ(NODE_0, rank_call(self->peer, own_policy, NULL));
}

FIXTURE(owner) {
	struct rank *owner, *peer;
};

FIXTURE_SETUP(owner)
{
	self->owner = rank_exec(true);
	self->peer = rank_exec(true);
}

FIXTURE_TEARDOWN(owner)
{
	ranks_end();
	cgroup_remove();
}

/* Gives a userfaultfd that a fault on the page waits for, or -1. */
static long make_faults_wait(void *page)
{
	struct uffdio_register region = { { (uintptr_t)page, PAGE }, UFFDIO_REGISTER_MODE_MISSING, 0 };
	struct uffdio_api api = { .api = UFFD_API };
	int fd = (int)syscall(SYS_userfaultfd, 0);

	must(fd < 0 || (!ioctl(fd, UFFDIO_API, &api) && !ioctl(fd, UFFDIO_REGISTER, &region)));
	return fd;
}

/* For that fault the owner has taken on the third rank's policy, which is not the one to follow. */
TEST_F(owner, places_pages_by_its_own_node_while_it_faults_on_a_third_rank)
{
	struct rank *third = rank_exec(true), *owners_thread = rank_beside(self->owner, SELF);
	struct buffer *thirds = buffer_create(third, PAGE);
	struct placed *placed = common_alloc(sizeof(*placed));

	if (!run_on_node(rank_tid(self->owner), 1) || !run_on_node(rank_tid(third), 0) ||
	    !run_on_node(rank_tid(self->peer), 0))
		SKIP(return, NEEDS_NODES);
	if (rank_call(third, make_faults_wait, thirds->owned) < 0)
		SKIP(return, "needs userfaultfd");
	ASSERT_TRUE(rank_call(self->owner, map_with_policy, placed));
	ASSERT_EQ(0, buffer_attach(&placed->buffer, self->owner, self->peer));
	ASSERT_EQ(0, buffer_attach(thirds, third, self->owner));

	rank_ask(self->owner, load_byte, thirds->view);
	ASSERT_TRUE(eventually(rank_is_blocked(self->owner)));
	rank_call(self->peer, buffer_write_view, &placed->buffer);
	EXPECT_EQ(NODE_1, rank_call(owners_thread, nodes_in_use, placed));
}

static long minor_faults(void)
{
	struct rusage usage;

	must(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt;
}

/* A scan makes the next touch of each page fault. */
static long compute_until_scanned(void *page)
{
	time_t deadline = time(NULL) + 300;
	long faults;

	do {
		compute_for_a_while();
		faults = minor_faults();
		*(volatile char *)page = 1;
	} while (minor_faults() == faults && time(NULL) < deadline);
	return time(NULL) < deadline;
}

static long make_read_only(void *page)
{
	return mprotect(page, PAGE, PROT_READ);
}

static long make_inaccessible(void *page)
{
	return mprotect(page, PAGE, PROT_NONE);
}

/* A write then fails, and waits for no handler. */
static long write_protect(void *page)
{
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_SIGBUS };
	const struct uffdio_range range = { (uintptr_t)page, PAGE };
	struct uffdio_register region = { .range = range, .mode = UFFDIO_REGISTER_MODE_WP };
	struct uffdio_writeprotect protect = { range, UFFDIO_WRITEPROTECT_MODE_WP };
	struct memory m = {};
	int fd = open_userfaultfd(&m);

	return fd < 0 || ioctl(fd, UFFDIO_API, &api) || ioctl(fd, UFFDIO_REGISTER, &region) ||
	       ioctl(fd, UFFDIO_WRITEPROTECT, &protect);
}

/* All three tell notifiers of a change of protection, and only the scan leaves the rights alone. */
TEST_F(owner, numa_scan_spares_the_peer_but_protections_bind_it)
{
	struct buffer *buffer = buffer_create(self->owner, 16 * PAGE);
	long faulted, lost;

	if (read_number("/proc/sys/kernel/numa_balancing") < 1 || !run_on_node(rank_tid(self->owner), 1))
		SKIP(return, "needs NUMA balancing");
	/* The scanner passes over the local pages of a process that has one thread. */
	rank_beside(self->owner, SELF);
	ASSERT_EQ(0, buffer_attach(buffer, self->owner, self->peer));
	rank_call(self->owner, buffer_write_owned, buffer);
	rank_call(self->peer, buffer_write_view, buffer);
	faulted = faulted_bytes(self->owner);

	ASSERT_TRUE(rank_call(self->owner, compute_until_scanned, buffer->owned));
	/* Older kernels may copy a page that a scan has protected, so there the entries must go. */
	lost = cow_can_take_pinned_pages() ? (long)buffer->len : 0;
	EXPECT_EQ(buffer->len - lost, mapped_bytes(self->owner));
	rank_call(self->peer, buffer_write_view, buffer);
	EXPECT_EQ(faulted + lost, faulted_bytes(self->owner));

	ASSERT_EQ(0, rank_call(self->owner, make_read_only, buffer->owned + PAGE));
	EXPECT_EQ(-SIGBUS, rank_call(self->peer, store_one, buffer->view + PAGE));
	ASSERT_EQ(0, rank_call(self->owner, make_inaccessible, buffer->owned + 2 * PAGE));
	EXPECT_EQ(-SIGBUS, rank_call(self->peer, load_byte, buffer->view + 2 * PAGE));
	if (rank_call(self->owner, write_protect, buffer->owned + 3 * PAGE))
		SKIP(return, "needs write protection by userfaultfd");
	EXPECT_EQ(-SIGBUS, rank_call(self->peer, store_one, buffer->view + 3 * PAGE));
	EXPECT_EQ(1, rank_call(self->peer, load_byte, buffer->view + 3 * PAGE));
}

#define HOT_PAGES 256L
#define COLD_PAGES (8 * HOT_PAGES)

static long make_cold(void *arg)
{
	struct buffer *buffer = arg;

	return madvise(buffer->owned, buffer->len, MADV_COLD);
}

static long count_evicted(const struct buffer *buffer, size_t first, size_t stride)
{
	unsigned char resident[COLD_PAGES];
	long evicted = 0;

	must(!mincore(buffer->owned, buffer->len, resident));
	for (size_t i = first; i < buffer->len / PAGE; i += stride)
		evicted += !(resident[i] & 1);
	return evicted;
}

static long count_all_evicted(void *buffer)
{
	return count_evicted(buffer, 0, 1);
}

/* Gives how many more of the odd pages are gone than of the even ones. */
static long excess_of_odd_evicted(void *buffer)
{
	return count_evicted(buffer, 1, 2) - count_evicted(buffer, 0, 2);
}

static long write_every_other_page(void *first)
{
	for (long i = 0; i < HOT_PAGES; i += 2)
		((volatile char *)first)[i * PAGE] = 1;
	return 0;
}

/* The owner uses the even hot pages, and the peer the odd ones. Some kernels evict a few of both. */
TEST_F(owner, reclaim_spares_the_pages_that_a_peer_uses_as_it_does_the_owners)
{
	struct buffer *hot = buffer_create(self->owner, HOT_PAGES * PAGE);
	struct buffer *cold = buffer_create(self->owner, COLD_PAGES * PAGE);
	long excess = 0;

	if (!cgroup_enter(self->owner))
		SKIP(return, NEEDS_CGROUP);
	/* Each node has lists of its own, and reclaim would take from both. */
	keep_to_this_processor(rank_tid(self->owner));
	ASSERT_EQ(0, buffer_attach(hot, self->owner, self->peer));
	/* By the owner's own page tables, the hot pages are the oldest. */
	rank_call(self->owner, buffer_write_owned, hot);
	rank_call(self->peer, buffer_write_view, hot);
	rank_call(self->owner, buffer_write_owned, cold);
	ASSERT_EQ(0, rank_call(self->owner, make_cold, hot));
	ASSERT_EQ(0, rank_call(self->owner, make_cold, cold));

	for (int step = 0; rank_call(self->owner, count_all_evicted, cold) < COLD_PAGES * 3 / 4; step++) {
		ASSERT_GT(1000, step);
		rank_call(self->owner, write_every_other_page, hot->owned);
		rank_call(self->peer, write_every_other_page, hot->view + PAGE);
		cgroup_set(CGROUP "/memory.high", read_number(CGROUP "/memory.current") - HOT_PAGES / 2 * (long)PAGE);
		must(write_text(CGROUP "/memory.high", "max"));
		excess += rank_call(self->owner, excess_of_odd_evicted, hot);
	}
	EXPECT_GT(HOT_PAGES / 8, excess);
}

TEST_HARNESS_MAIN
