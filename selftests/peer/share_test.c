// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a peer sees through a share, and what it may do there. Each test of replace_test
 * and harmless_test also has a trial in which an attachment is the judge.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/mempolicy.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "helpers/memory.h"
#include "share_fixture.h"

/*
 * For a test that expects pages to stay mapped. NUMA balancing may move them, and so take them from
 * the peer, but it leaves a task alone that has a memory policy. A kernel that refuses one has no NUMA.
 */
static void stop_numa_balancing(void)
{
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
}

static void count_up(long *counter)
{
	for (int i = 0; i < 100000; i++)
		__atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

TEST_F(share, loads_stores_and_atomics_pin_nothing)
{
	long *counter = (long *)(self->owned + PAGE + 8);
	pid_t child = fork();

	stop_numa_balancing();
	if (!child) {
		count_up((long *)attach(self, counter, sizeof(*counter)));
		_exit(0);
	}
	count_up(counter);
	EXPECT_EQ(0, wait_for(child));
	EXPECT_EQ(200000, *counter);

	self->owned[0] = 5;
	EXPECT_EQ(5, PEER_LOADS(self->owned));
	EXPECT_EQ(0, PEER_STORES(self->owned + LEN - 1, 6));
	EXPECT_EQ(6, self->owned[LEN - 1]);
	EXPECT_LT(0, MAPPED_BYTES());
	EXPECT_EQ(0, dev_info(self->fd, "pinned_bytes"));
	EXPECT_EQ(1, dev_info(self->fd, "shares"));
}

TEST_F(share, owners_first_write_shows)
{
	EXPECT_EQ(0, PEER_LOADS(self->owned));
	self->owned[0] = 1;
	EXPECT_EQ(1, PEER_LOADS(self->owned));

	/* The peer has the zero page here, and its store must not land in that. */
	EXPECT_EQ(0, PEER_LOADS(self->owned + PAGE));
	EXPECT_EQ(0, PEER_STORES(self->owned + PAGE, 2));
	EXPECT_EQ(2, self->owned[PAGE]);
	EXPECT_EQ(0, self->owned[2 * PAGE]);
}

TEST_F(share, writes_after_a_fork_stay_with_the_owner)
{
	int go[2];
	pid_t child;

	memset(self->owned, 1, LEN);
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(0, PEER_STORES(self->owned + i * PAGE, 1));
	must(!pipe(go));
	child = fork();
	if (!child) {
		char byte;

		must(read(go[0], &byte, 1) == 1);
		_exit(self->owned[0] != 1 || memcmp(self->owned, self->owned + 1, LEN - 1) != 0);
	}
	EXPECT_EQ(0, PEER_STORES(self->owned, 2));
	EXPECT_EQ(2, self->owned[0]);
	EXPECT_EQ(1, PEER_LOADS(self->owned + PAGE));
	self->owned[PAGE] = 3;
	EXPECT_EQ(3, PEER_LOADS(self->owned + PAGE));
	must(write(go[1], "", 1) == 1);
	EXPECT_EQ(0, wait_for(child));
}

TEST_F(share, hole_gives_sigbus_until_it_is_filled)
{
	char *page = self->owned + PAGE;

	memset(self->owned, 1, LEN);
	EXPECT_EQ(1, PEER_LOADS(page));
	must(!munmap(page, PAGE));
	EXPECT_EQ(-SIGBUS, PEER_LOADS(page));
	EXPECT_EQ(-SIGBUS, PEER_STORES(page, 1));
	EXPECT_EQ(1, PEER_LOADS(page - 1));
	EXPECT_EQ(1, PEER_LOADS(page + PAGE));
	map_anon(page, PAGE)[0] = 2;
	EXPECT_EQ(2, PEER_LOADS(page));
	EXPECT_EQ(-SIGBUS, PEER_LOADS(NULL));
	EXPECT_EQ(-SIGBUS, PEER_LOADS((void *)(-2 * PAGE)));
}

TEST_F(share, end_of_a_file_gives_sigbus_until_it_grows)
{
	int file = memfd_create("short", 0);

	must(mmap(self->owned, LEN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == self->owned);
	EXPECT_EQ(-SIGBUS, PEER_LOADS(self->owned));
	EXPECT_EQ(-SIGBUS, PEER_STORES(self->owned, 1));
	must(write(file, "\7", 1) == 1);
	EXPECT_EQ(7, PEER_LOADS(self->owned));
}

TEST_F(share, owners_protections_bind_the_peer)
{
	EXPECT_EQ(0, PEER_STORES(self->owned, 1));
	must(!mprotect(self->owned, PAGE, PROT_READ));
	EXPECT_EQ(-SIGBUS, PEER_STORES(self->owned, 2));
	EXPECT_EQ(1, PEER_LOADS(self->owned));
	EXPECT_EQ(-SIGBUS, PEER_STORES(self->owned, 2));
	must(!mprotect(self->owned, PAGE, PROT_NONE));
	EXPECT_EQ(-SIGBUS, PEER_LOADS(self->owned));
	must(!mprotect(self->owned, PAGE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(0, PEER_STORES(self->owned, 3));
	EXPECT_EQ(3, self->owned[0]);
	EXPECT_EQ(-SIGBUS, PEER_STORES((void *)count_up, 0));
}

TEST_F(share, peers_own_mprotect_gains_it_nothing)
{
	char *view = attach(self, self->owned, LEN);

	self->owned[0] = 1;
	must(!mprotect(self->owned, PAGE, PROT_READ));
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(1, try_load(view));
		must(!mprotect(view, PAGE, PROT_READ));
		EXPECT_EQ(1, try_load(view));
		EXPECT_EQ(-SIGSEGV, try_store(view, 2));
		must(!mprotect(view, PAGE, PROT_READ | PROT_WRITE));
		EXPECT_EQ(-SIGBUS, try_store(view, 2));
	}
}

/* One instruction that reads and then writes. If it faults, it starts again with the read. */
static void copy_within_a_page(char *page)
{
#ifdef __x86_64__
	char *to = page + 64;
	size_t len = 8;

	asm volatile("rep movsb" : "+D" (to), "+S" (page), "+c" (len) : : "memory");
#else
	__atomic_fetch_add(page + 64, 0, __ATOMIC_RELAXED);
#endif
}

TEST_F(share, instruction_that_reads_and_writes_gets_through)
{
	EXPECT_EQ(0, in_child(alarm(60); copy_within_a_page(attach(self, self->owned, PAGE))));
}

/* The kernel takes this fault itself, and does not let the mmap lock be dropped. */
static long add_through_futex(char *word)
{
	static uint32_t other;

	alarm(60);
	return syscall(SYS_futex, &other, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, FUTEX_OP(FUTEX_OP_ADD, 5, 0, 0));
}

TEST_F(share, fault_that_may_not_retry_gets_through)
{
	EXPECT_EQ(0, in_child(_exit(add_through_futex(attach(self, self->owned, PAGE)))));
	EXPECT_EQ(5, *(uint32_t *)self->owned);
}

/* It tells notifiers of a change of protection, anywhere, while faults may be running. */
TEST_F(share, scan_of_the_pagemap_leaves_an_attachment_alone)
{
	char *view = attach(self, self->owned, LEN);
	/* struct pm_scan_arg, with PM_SCAN_WP_MATCHING. */
	uint64_t scan[12] = { sizeof(scan), 1, (uintptr_t)view, (uintptr_t)view + LEN };
	int pagemap = open("/proc/self/pagemap", O_RDONLY);

	stop_numa_balancing();
	EXPECT_EQ(0, try_store(view, 1));
	if (dev_call(pagemap, _IOWR('f', 16, scan), scan) == -ENOTTY)
		SKIP(return, "needs PAGEMAP_SCAN");
	EXPECT_LT(0, MAPPED_BYTES());
}

TEST_F(share, peers_own_mprotect_does_not_skip_copy_on_write)
{
	char *view = attach(self, self->owned, LEN);

	EXPECT_EQ(0, try_load(view));
	must(!mprotect(view, LEN, PROT_READ) && !try_load(view));
	must(!mprotect(view, LEN, PROT_READ | PROT_WRITE));
	EXPECT_EQ(0, try_store(view, 1));
	EXPECT_EQ(1, self->owned[0]);
	EXPECT_EQ(0, self->owned[PAGE]);
}

TEST_F(share, narrow_and_read_only_stays_so)
{
	unsigned char resident;
	void *view;

	stop_numa_balancing();
	memset(self->owned, 1, LEN);
	ASSERT_EQ(0, usrcache_peer_share(self->peer, self->owned + PAGE, 2 * PAGE, USRCACHE_PEER_READ,
					 &self->token));
	EXPECT_EQ(-ERANGE, usrcache_peer_attach(self->peer, &self->token, PAGE, PAGE + 1, &view));
	EXPECT_EQ(-ERANGE, usrcache_peer_attach(self->peer, &self->token, SIZE_MAX, 2, &view));
	view = attach(self, NULL, 1);
	/* Both, since a fault maps only the pages of one aligned batch. */
	EXPECT_EQ(1, try_load(view));
	EXPECT_EQ(1, try_load((char *)view + PAGE));
	EXPECT_EQ(2 * PAGE, MAPPED_BYTES());
	EXPECT_EQ(-SIGSEGV, try_store(view, 2));
	EXPECT_EQ(-1, mprotect(view, PAGE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(-1, mprotect(view, PAGE, PROT_READ | PROT_EXEC));
	EXPECT_EQ(MAP_FAILED, mremap(view, 2 * PAGE, 3 * PAGE, MREMAP_MAYMOVE));
	EXPECT_EQ(0, in_child(_exit(!mincore(view, PAGE, &resident))));

	/* The token's own claims count for nothing. */
	self->token.bytes[1] = 1;
	EXPECT_EQ(-EACCES, usrcache_peer_attach(self->peer, &self->token, 0, 1, &view));
	self->token.bytes[1] = 0;
	self->token.bytes[20] = 1;
	EXPECT_EQ(-ERANGE, usrcache_peer_attach(self->peer, &self->token, 2 * PAGE, 1, &view));
	EXPECT_EQ(-1, remap_file_pages(view, PAGE, 0, 2, 0));
}

TEST_F(share, bad_arguments_are_refused)
{
	struct usrcache_peer_attr attr = { .size = sizeof(attr), .transport = USRCACHE_TRANSPORT_CMA };
	struct usrcache_token token;
	struct usrcache_peer *cma;
	void *view;

	EXPECT_EQ(-EINVAL, usrcache_peer_share(self->peer, self->owned + 1, PAGE, READ_WRITE, &token));
	EXPECT_EQ(-EINVAL, usrcache_peer_share(self->peer, self->owned, 0, READ_WRITE, &token));
	EXPECT_EQ(-EINVAL, usrcache_peer_share(self->peer, self->owned, -PAGE, READ_WRITE, &token));
	EXPECT_EQ(-EINVAL, usrcache_peer_share(self->peer, self->owned, PAGE, USRCACHE_PEER_WRITE, &token));
	EXPECT_EQ(-EINVAL, usrcache_peer_share(self->peer, self->owned, PAGE, READ_WRITE | 16, &token));
	EXPECT_EQ(-EINVAL, usrcache_peer_attach(self->peer, &self->token, 0, 0, &view));
	EXPECT_EQ(-EINVAL, usrcache_peer_detach(self->peer, self->owned));
	EXPECT_EQ(-ESTALE, usrcache_peer_read(self->peer, &self->token, 0, self->owned, 1));

	ASSERT_EQ(0, usrcache_peer_export(self->peer, self->owned, PAGE, USRCACHE_PEER_MAP, &token));
	EXPECT_EQ(-ESTALE, usrcache_peer_attach(self->peer, &token, 0, 1, &view));
	EXPECT_EQ(-ESTALE, usrcache_peer_unshare(self->peer, &token));
	for (int bit = 0; bit < 64; bit++) {
		token = self->token;
		token.bytes[8 + bit / 8] ^= 1 << bit % 8;
		EXPECT_EQ(-ESTALE, usrcache_peer_attach(self->peer, &token, 0, 1, &view));
	}

	ASSERT_EQ(0, usrcache_peer_create(&attr, &cma));
	EXPECT_EQ(-EOPNOTSUPP, usrcache_peer_share(cma, self->owned, PAGE, READ_WRITE, &token));
	EXPECT_EQ(-EOPNOTSUPP, usrcache_peer_attach(cma, &self->token, 0, 1, &view));
	EXPECT_EQ(-ESTALE, usrcache_peer_unshare(cma, &self->token));
	EXPECT_EQ(0, usrcache_peer_destroy(cma));
}

TEST_F(share, system_calls_take_attached_addresses)
{
	char *view = attach(self, self->owned, LEN);
	int file = memfd_create("copy", 0);
	char *copy = map_anon(NULL, LEN);

	fill(self->owned, LEN / 2, 1);
	EXPECT_EQ(LEN, write(file, view, LEN));
	must(pread(file, copy, LEN, 0) == LEN);
	EXPECT_EQ(0, memcmp(copy, self->owned, LEN));

	map_anon(self->owned, LEN);
	EXPECT_EQ(LEN, pread(file, view, LEN, 0));
	EXPECT_EQ(0, memcmp(copy, self->owned, LEN));

	must(!munmap(self->owned, PAGE));
	EXPECT_EQ(-1, write(file, view, 1));
	EXPECT_EQ(-1, pread(file, view, 1, 0));
}

/* XPMEM's attachments give the same answers. */
TEST_F(share, calls_that_take_references_refuse_attached_addresses)
{
	const struct iovec attached = { attach(self, self->owned, LEN), PAGE };
	const struct iovec own = { map_anon(NULL, PAGE), PAGE };
	struct memory m = {};
	int ends[2];

	must(!pipe(ends));
	EXPECT_EQ(PAGE, process_vm_readv(getpid(), &attached, 1, &own, 1, 0));
	EXPECT_EQ(EFAULT, process_vm_readv(getpid(), &own, 1, &attached, 1, 0) < 0 ? errno : 0);
	EXPECT_EQ(EFAULT, vmsplice(ends[1], &attached, 1, 0) < 0 ? errno : 0);

	disk_memory(&m);
	if (m.missing || fcntl(m.fd, F_SETFL, O_DIRECT))
		SKIP(return, "needs %s", m.missing ?: "O_DIRECT");
	EXPECT_EQ(PAGE, pwritev(m.fd, &own, 1, 0));
	EXPECT_EQ(EFAULT, pwritev(m.fd, &attached, 1, 0) < 0 ? errno : 0);
}

TEST_F(share, attachment_is_neither_shared_onward_nor_pinned)
{
	char *view = attach(self, self->owned, LEN);

	EXPECT_EQ(0, try_store(view, 1));
	EXPECT_EQ(-SIGBUS, PEER_LOADS(view));
	EXPECT_EQ(-SIGBUS, PEER_LOADS((void *)dev_map(self->fd)));
	EXPECT_EQ(-EOPNOTSUPP, dev_watch(self->fd, view, PAGE, 0, NULL));
}

TEST_F(share, pieces_of_an_attachment_stay_in_step)
{
	char *view = attach(self, self->owned, LEN), *moved = map_anon(NULL, 2 * PAGE);

	memset(self->owned, 1, LEN);
	EXPECT_EQ(0, memcmp(view, self->owned, LEN));
	must(!munmap(view + 2 * PAGE, PAGE));
	EXPECT_EQ(1, view[0] & view[3 * PAGE] & view[5 * PAGE]);
	must(mremap(view + 4 * PAGE, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved) == moved);
	for (int seed = 0; seed < 2; seed++) {
		fill(map_anon(self->owned, LEN), LEN, seed);
		EXPECT_EQ(0, memcmp(view, self->owned, 2 * PAGE));
		EXPECT_EQ(0, memcmp(moved, self->owned + 4 * PAGE, 2 * PAGE));
		EXPECT_EQ(0, memcmp(view + 6 * PAGE, self->owned + 6 * PAGE, LEN - 6 * PAGE));
		/* Now a whole piece moves, with its entries. */
		moved = mremap(moved, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, map_anon(NULL, 2 * PAGE));
	}
}

static int attach_at(share_fixture *self, void *addr, uint64_t tag, char **view)
{
	struct usrcache_ioc_attach attach = {
		.size = sizeof(attach),
		.offset = (uintptr_t)self->owned,
		.len = LEN,
		.tag = tag,
		.addr = (uintptr_t)addr,
	};
	int err;

	memcpy(&attach.id, self->token.bytes + 8, sizeof(attach.id));
	err = dev_call(self->fd, USRCACHE_IOC_ATTACH, &attach);
	if (view)
		*view = (char *)(uintptr_t)attach.out_addr;
	return err;
}

static char *attach_with_tag(share_fixture *self, uint64_t tag)
{
	char *view;

	must(!attach_at(self, NULL, tag, &view));
	return view;
}

static int detach(share_fixture *self, void *addr, uint64_t tag)
{
	struct usrcache_ioc_detach detach = { .size = sizeof(detach), .addr = (uintptr_t)addr, .tag = tag };

	return dev_call(self->fd, USRCACHE_IOC_DETACH, &detach);
}

TEST_F(share, detach_spares_what_has_taken_an_attachments_place)
{
	char *views[3] = { attach_with_tag(self, 1), attach_with_tag(self, 1), attach_with_tag(self, 2) };

	for (int i = 0; i < 3; i++)
		map_anon(views[i] + PAGE, PAGE)[0] = 9;
	EXPECT_EQ(-ENOENT, detach(self, views[0] + PAGE, 0));
	EXPECT_EQ(-EINVAL, detach(self, views[0], 1));
	EXPECT_EQ(0, detach(self, NULL, 1));
	EXPECT_EQ(0, try_load(views[2]));
	EXPECT_EQ(0, detach(self, views[2] + LEN - 1, 0));
	for (int i = 0; i < 3; i++) {
		EXPECT_EQ(-SIGSEGV, try_load(views[i]));
		EXPECT_EQ(9, try_load(views[i] + PAGE));
		EXPECT_EQ(-SIGSEGV, try_load(views[i] + LEN - 1));
	}
	EXPECT_EQ(0, MAPPED_BYTES());
}

static bool is_mapped(const void *addr)
{
	unsigned char resident;

	return !mincore((void *)addr, PAGE, &resident);
}

TEST_F(share, attachment_has_its_2_mib_to_itself)
{
	char *view = attach_with_tag(self, 1), *last = view + (2 << 20) - PAGE;

	EXPECT_EQ(0, (uintptr_t)view % (2 << 20));
	EXPECT_EQ(0, try_load(view + LEN - 1));
	EXPECT_EQ(-SIGBUS, try_load(view + LEN));
	EXPECT_EQ(-SIGBUS, try_load(last));
	EXPECT_EQ(-ENOENT, detach(self, last, 0));
	EXPECT_EQ(0, detach(self, view, 0));
	EXPECT_FALSE(is_mapped(last));
}

TEST_F(share, padding_goes_once_munmap_has_left_nothing_else)
{
	char *view = attach_with_tag(self, 1);

	must(!munmap(view, PAGE));
	EXPECT_EQ(0, detach(self, NULL, 2));
	EXPECT_EQ(0, try_load(view + PAGE));
	EXPECT_TRUE(is_mapped(view + LEN));

	must(!munmap(view + PAGE, LEN - PAGE));
	map_anon(view, PAGE)[0] = 9;
	EXPECT_EQ(0, detach(self, NULL, 2));
	EXPECT_FALSE(is_mapped(view + LEN));
	EXPECT_EQ(9, try_load(view));
}

TEST_F(share, fixed_attach_replaces_anything_but_an_attachment)
{
	char *place = map_anon(NULL, 2 * LEN), *padded = attach_with_tag(self, 1);

	self->owned[0] = 1;
	place[LEN] = 2;
	EXPECT_EQ(-EINVAL, attach_at(self, place + 1, 1, NULL));
	EXPECT_EQ(-EINVAL, attach_at(self, (void *)(-2 * PAGE), 1, NULL));
	EXPECT_EQ(0, attach_at(self, place, 1, NULL));
	EXPECT_EQ(-EEXIST, attach_at(self, place + LEN - PAGE, 1, NULL));
	EXPECT_EQ(1, try_load(place));
	EXPECT_EQ(2, try_load(place + LEN));

	EXPECT_EQ(0, attach_at(self, padded + LEN, 2, NULL));
	EXPECT_EQ(0, detach(self, NULL, 1));
	EXPECT_EQ(1, try_load(padded + LEN));
}

/* Both directions, and past pages that the owner has not touched. */
TEST_F(share, one_fault_maps_the_pages_on_both_sides)
{
	char *view = attach_with_tag(self, 1);

	stop_numa_balancing();
	for (size_t page = 1; page < LEN / PAGE; page += 2)
		self->owned[page * PAGE] = 1;
	EXPECT_EQ(1, try_load(view + 7 * PAGE));
	EXPECT_EQ(LEN / 2, MAPPED_BYTES());
}

static void attach_again_with_no_system_call(share_fixture *self)
{
	char *view = attach(self, self->owned, PAGE);

	must(!usrcache_peer_detach(self->peer, view) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	syscall(SYS_exit, attach(self, self->owned + 1, 5) != view + 1 ||
			  usrcache_peer_detach(self->peer, view + 1));
}

TEST_F(share, attachments_are_cached_within_a_bound)
{
	char *first = attach(self, self->owned, PAGE);

	stop_numa_balancing();
	EXPECT_EQ(0, in_child(attach_again_with_no_system_call(self)));
	EXPECT_EQ(0, try_store(first, 1));
	EXPECT_EQ(0, usrcache_peer_detach(self->peer, first));
	for (size_t i = 0; i < 64; i++) {
		EXPECT_LT(0, MAPPED_BYTES());
		EXPECT_EQ(0, usrcache_peer_detach(self->peer, attach(self, (void *)(i << 24), 1)));
	}
	EXPECT_EQ(0, MAPPED_BYTES());
}

TEST_F(share, reclaim_takes_pages_back_with_the_peers_writes)
{
	if (read_field("/proc/meminfo", "SwapFree:") <= 0)
		SKIP(return, "needs swap");
	/*
	 * Reclaim passes over a page that waits in another processor's batch for the LRU list, and an
	 * idle processor need never empty its batch.
	 */
	keep_to_this_processor(0);
	keep_to_this_processor(self->reader);
	stop_numa_balancing();
	memset(self->owned, 1, LEN);
	must(!madvise(self->owned, LEN, MADV_FREE));
	EXPECT_EQ(1, PEER_LOADS(self->owned));
	for (int byte = 2; byte < 5; byte++) {
		EXPECT_EQ(0, PEER_STORES(self->owned, byte));
		EXPECT_LT(0, MAPPED_BYTES());
		EXPECT_TRUE(eventually(!madvise(self->owned, LEN, MADV_PAGEOUT) && !MAPPED_BYTES()));
		EXPECT_EQ(byte, PEER_LOADS(self->owned));
		EXPECT_EQ(byte, self->owned[0]);
	}
}

TEST_F(share, peers_writes_reach_the_disk)
{
	struct memory m = {};

	disk_memory(&m);
	if (m.missing)
		SKIP(return, "needs %s", m.missing);
	for (int byte = 1; byte < 4; byte++) {
		EXPECT_EQ(0, PEER_STORES(m.addr, byte));
		must(!msync(m.addr, m.len, MS_SYNC));
	}
	must(!munmap(m.addr, m.len) && !posix_fadvise(m.fd, 0, 0, POSIX_FADV_DONTNEED));
	must(pread(m.fd, self->owned, 1, 0) == 1);
	EXPECT_EQ(3, self->owned[0]);
}

/* Kernels that lack MADV_COLLAPSE may take small entries for it away, and tell nobody. */
TEST_F(share, huge_page_of_a_file_is_refused_only_where_unsafe)
{
	char *huge = align_up(map_anon(NULL, 2 * HUGE_PAGE), HUGE_PAGE);
	bool is_safe = !madvise(NULL, 0, MADV_COLLAPSE);
	int file = memfd_create("huge", 0);

	must(!ftruncate(file, HUGE_PAGE));
	must(mmap(huge, HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == huge);
	madvise(huge, HUGE_PAGE, MADV_HUGEPAGE);
	huge[0] = 1;
	if (read_field("/proc/self/smaps_rollup", "ShmemPmdMapped:") <= 0)
		SKIP(return, "needs transparent huge pages in tmpfs");
	EXPECT_EQ(1, PEER_LOADS(huge));

	must(!munmap(huge + HUGE_PAGE - PAGE, PAGE));
	huge[0] = 2;
	EXPECT_EQ(is_safe ? 2 : -SIGBUS, PEER_LOADS(huge));
}

/* The owner could not write there, since its copy would need a second huge page. */
TEST_F(share, load_of_a_private_huge_page_needs_no_copy)
{
	int file = memfd_create("huge", MFD_HUGETLB), flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB;
	char *shared = mmap(NULL, HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), *private;

	if (file < 0 || shared == MAP_FAILED)
		SKIP(return, "needs free huge pages");
	*shared = 7;
	private = mmap(NULL, HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file, 0);
	must(private != MAP_FAILED);
	/* This reserves the rest of the pool. */
	while (mmap(NULL, HUGE_PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED)
		;
	EXPECT_EQ(7, PEER_LOADS(private));
}

TEST_F(share, one_touch_grows_the_owner_by_16_pages_at_most)
{
	unsigned char resident[1024];
	char *sparse = map_anon(NULL, sizeof(resident) * PAGE);
	int count = 0;

	madvise(sparse, sizeof(resident) * PAGE, MADV_NOHUGEPAGE);
	EXPECT_EQ(0, PEER_STORES(sparse + 500 * PAGE, 1));
	must(!mincore(sparse, sizeof(resident) * PAGE, resident));
	for (size_t i = 0; i < sizeof(resident); i++)
		count += resident[i] & 1;
	EXPECT_LE(1, count);
	EXPECT_GE(16, count);
}

static int sum_pages(const char *view, size_t len)
{
	int sum = 0;

	for (size_t at = 0; at < len; at += PAGE)
		sum += *(const volatile char *)(view + at);
	return sum;
}

TEST_F(share, gigabytes_with_no_memlock)
{
	const size_t len = 2UL << 30;
	char *large = mmap(NULL, len, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (!getenv("USRCACHE_TEST_LARGE"))
		SKIP(return, "needs USRCACHE_TEST_LARGE=1");
	/* Root gives up a capability for this, which ends the fixture's share. */
	limit_memlock(0);
	ASSERT_EQ(0, usrcache_peer_share(self->peer, NULL, USRCACHE_PEER_SHARE_ALL, USRCACHE_PEER_READ,
					 &self->token));
	madvise(large, len, MADV_HUGEPAGE);
	for (size_t at = 0; at < len; at += len / 32)
		large[at] = 1;
	EXPECT_EQ(32 << 8, in_child(_exit(sum_pages(attach(self, large, len), len))));
	EXPECT_LE(len, dev_info(self->fd, "share_faulted_bytes"));
}

static void store_from_a_namespace(share_fixture *self)
{
	must(!unshare(CLONE_NEWUSER | CLONE_NEWPID));
	_exit(!!in_child(must(getpid() == 1); *attach(self, self->owned, 1) = 1));
}

TEST_F(share, needs_neither_ptrace_nor_the_owners_pid)
{
	if (in_child(_exit(unshare(CLONE_NEWUSER | CLONE_NEWPID))))
		SKIP(return, "needs user and pid namespaces");
	must(!prctl(PR_SET_DUMPABLE, 0));
	EXPECT_EQ(0, in_child(store_from_a_namespace(self)));
	EXPECT_EQ(1, self->owned[0]);
}

TEST_HARNESS_MAIN
