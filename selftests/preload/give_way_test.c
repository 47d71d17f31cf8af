// SPDX-License-Identifier: GPL-2.0-only
/*
 * Under the preload library, freed memory comes back by itself, and idle entries give way to
 * calls that they would make fail. It needs root, two memory nodes and a pool of huge pages.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/mempolicy.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include "cache/busy_heap.h"
#include "counts.h"
#include "helpers/harness.h"
#include "job.h"

#define LOCAL IBV_ACCESS_LOCAL_WRITE
#define READ_WRITE (PROT_READ | PROT_WRITE)

static char *touched(size_t len)
{
	char *buffer = map_anon(NULL, len);

	for (size_t i = 0; i < len; i += PAGE)
		buffer[i] = 1;
	return buffer;
}

/* Keeps the library's thread from running until this one sleeps, so that it loses every race. */
static void hog_the_processor(void)
{
	keep_to_this_processor(0);
	keep_to_this_processor(releaser_tid());
	must(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param) { .sched_priority = 1 }));
}

TEST(freed_memory_comes_back_with_no_call)
{
	char *buffer = leave_idle(map_anon(NULL, MIB), MIB, LOCAL);
	char *kept = leave_idle(map_anon(NULL, MIB), MIB, LOCAL);

	must(!munmap(buffer, MIB));
	EXPECT_TRUE(soon(pinned() == MIB));
	use(kept, MIB, LOCAL);
	EXPECT_EQ(1, HITS());
}

TEST(every_domains_memory_comes_back)
{
	char *buffer = map_anon(NULL, 200 * PAGE);

	for (int i = 0; i < 2; i++) {
		struct ibv_pd *pd = ibv_alloc_pd(job_pd()->context);

		for (int page = 0; page < 200; page += 2)
			must(!ibv_dereg_mr(ibv_reg_mr(pd, buffer + page * PAGE, PAGE, LOCAL)));
	}
	ASSERT_EQ(200 * PAGE, pinned());
	must(!madvise(buffer, 200 * PAGE, MADV_DONTNEED));
	EXPECT_TRUE(soon(!pinned()));
}

/* The entry is a fifth of the limit, so that a cache's default lets it stay. */
TEST(job_can_use_again_what_it_has_freed)
{
	char *buffer;

	enter_cgroup("memory.max", "100M");
	buffer = leave_idle(touched(20 * MIB), 20 * MIB, LOCAL);
	must(!munmap(buffer, 20 * MIB));
	EXPECT_NE(NULL, touched(88 * MIB));
}

TEST(memory_freed_lazily_is_unpinned)
{
	must(!madvise(leave_idle(touched(2 * MIB), 2 * MIB, LOCAL), 2 * MIB, MADV_FREE));
	EXPECT_TRUE(soon(!pinned()));
}

/*
 * Leaves the pool with no free page but those of a buffer that was used and has been freed. It is
 * shared, since Linux 6.12 counts a private one's pages as free while they are still pinned.
 */
static size_t free_the_last_huge_pages(void)
{
	int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB;
	size_t len = 2 * HUGE_PAGE, pool = read_field("/proc/meminfo", "HugePages_Free:") * HUGE_PAGE;
	char *buffer = mmap(NULL, len, READ_WRITE, flags, -1, 0);

	must(buffer != MAP_FAILED && mmap(NULL, pool - len, READ_WRITE, flags, -1, 0) != MAP_FAILED);
	leave_idle(buffer, len, LOCAL);
	hog_the_processor();
	must(!munmap(buffer, len));
	return len;
}

TEST(huge_pages_are_there_for_the_next_mmap)
{
	size_t len = free_the_last_huge_pages();

	EXPECT_NE(MAP_FAILED, mmap(NULL, len, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0));
}

TEST(huge_pages_are_there_for_the_next_mmap_of_a_file)
{
	int file = memfd_create("huge", MFD_HUGETLB);
	size_t len = free_the_last_huge_pages();

	EXPECT_NE(MAP_FAILED, mmap64(NULL, len, READ_WRITE, MAP_SHARED, file, 0));
}

/* On a network's file system fstatfs() goes to the servers, and waits for any that is down. */
TEST(mmap_of_a_plain_file_asks_its_file_system_nothing)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fstatfs, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	int file = open("/proc/self/exe", O_RDONLY);

	leave_idle(map_anon(NULL, PAGE), PAGE, LOCAL);
	must(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog) { ARRAY_SIZE(filter), filter }));
	EXPECT_NE(MAP_FAILED, mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0));
}

TEST(huge_pages_are_there_for_the_next_fallocate)
{
	int file = memfd_create("huge", MFD_HUGETLB);

	EXPECT_EQ(0, fallocate(file, 0, 0, free_the_last_huge_pages()));
}

TEST(huge_pages_are_there_for_the_next_posix_fallocate)
{
	int file = memfd_create("huge", MFD_HUGETLB);

	EXPECT_EQ(0, posix_fallocate(file, 0, free_the_last_huge_pages()));
}

TEST(huge_pages_are_there_for_the_next_shmget)
{
	EXPECT_EQ(0, shmctl(shmget(IPC_PRIVATE, free_the_last_huge_pages(), SHM_HUGETLB | 0600),
			    IPC_RMID, NULL));
}

/* The limit comes second, so that no default of the cache can have allowed for it. */
TEST(idle_entries_give_way_in_an_rdma_cgroup)
{
	char *buffer = map_anon(NULL, 200 * PAGE);

	enter_cgroup("rdma.max", "rxe0 hca_object=max");
	leave_idle(buffer, PAGE, LOCAL);
	must(write_text(JOB_CGROUP "/rdma.max", "rxe0 hca_object=20"));
	for (int page = 0; page < 200; page += 2) {
		struct ibv_cq *cq;

		use(buffer + page * PAGE, PAGE, LOCAL);
		cq = ibv_create_cq(job_pd()->context, 16, NULL, NULL, 0);
		ASSERT_NE(NULL, cq);
		must(!ibv_destroy_cq(cq));
	}
}

TEST(command_that_cannot_fit_keeps_its_error)
{
	struct ibv_cq *cq;
	int error;

	enter_cgroup("rdma.max", "rxe0 hca_object=max");
	leave_idle(map_anon(NULL, PAGE), PAGE, LOCAL);
	must(write_text(JOB_CGROUP "/rdma.max", "rxe0 hca_object=1"));
	cq = ibv_create_cq(job_pd()->context, 16, NULL, NULL, 0);
	error = errno;
	EXPECT_EQ(NULL, cq);
	EXPECT_EQ(EAGAIN, error);
	EXPECT_EQ(0, pinned());
}

static int node_of(void *page)
{
	int node = -1;

	must(!syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0) && (node == 0 || node == 1));
	return node;
}

TEST(mbind_moves_an_idle_entrys_pages_and_spares_the_others)
{
	char *buffer = leave_idle(touched(4 * HUGE_PAGE), PAGE, LOCAL);
	int from = node_of(buffer);
	unsigned long nodes = 1UL << !from;

	leave_idle(buffer + 3 * HUGE_PAGE, PAGE, LOCAL);
	EXPECT_EQ(0, syscall(SYS_mbind, buffer, PAGE, MPOL_BIND, &nodes, 64, MPOL_MF_MOVE | MPOL_MF_STRICT));
	EXPECT_EQ(!from, node_of(buffer));
	EXPECT_EQ(PAGE, pinned());
}

TEST(move_pages_moves_an_idle_entrys_pages)
{
	void *page = leave_idle(touched(PAGE), PAGE, LOCAL);
	int to = !node_of(page), status;

	ASSERT_EQ(PAGE, pinned());
	EXPECT_EQ(0, syscall(SYS_move_pages, 0, 1, &page, &to, &status, MPOL_MF_MOVE));
	EXPECT_EQ(to, node_of(page));
}

TEST(migrate_pages_moves_an_idle_entrys_pages)
{
	char *page = leave_idle(touched(PAGE), PAGE, LOCAL);
	int from = node_of(page);
	unsigned long old = 1UL << from, new = 1UL << !from;

	EXPECT_LE(0, syscall(SYS_migrate_pages, 0, 64, &old, &new));
	EXPECT_EQ(!from, node_of(page));
}

TEST(idle_entrys_pages_can_be_collapsed)
{
	char *huge = (char *)((uintptr_t)touched(2 * HUGE_PAGE) / HUGE_PAGE * HUGE_PAGE + HUGE_PAGE);

	leave_idle(huge + PAGE, PAGE, LOCAL);
	EXPECT_EQ(0, madvise(huge, HUGE_PAGE, MADV_COLLAPSE));
}

TEST(idle_entrys_pages_can_be_swapped_out)
{
	char *buffer;

	keep_to_this_processor(0);
	buffer = leave_idle(touched(MIB), MIB, LOCAL);
	EXPECT_EQ(0, madvise(buffer, MIB, MADV_PAGEOUT));
	EXPECT_LT(0, read_field("/proc/self/status", "VmSwap:"));
}

TEST(file_with_an_idle_entry_can_be_sealed)
{
	int file = memfd_create("sealed", MFD_ALLOW_SEALING);
	char path[32];

	must(write(file, "x", 1) == 1);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	leave_idle(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open(path, O_RDONLY), 0), PAGE, 0);
	EXPECT_EQ(0, fcntl(file, F_ADD_SEALS, F_SEAL_WRITE));
}

/* The kernel allows each user some of the ring for free, and counts the rest with VmPin. */
TEST(idle_entries_give_way_to_a_perf_ring)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .type = PERF_TYPE_SOFTWARE, .disabled = 1 };
	int event = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

	must(event >= 0);
	must(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { 16 * MIB, 16 * MIB }));
	limit_memlock(16 * MIB);
	leave_idle(map_anon(NULL, 3 * MIB), 3 * MIB, LOCAL);
	EXPECT_NE(MAP_FAILED, mmap(NULL, 16 * MIB + PAGE, READ_WRITE, MAP_SHARED, event, 0));
}

static void *reg_mr(void *addr, size_t len)
{
	struct ibv_mr *mr = ibv_reg_mr(job_pd(), addr, len, LOCAL);

	must(mr);
	return mr;
}

static void dereg_mr(void *mr)
{
	must(!ibv_dereg_mr(mr));
}

TEST(child_gets_a_whole_heap_though_a_larger_entry_is_held)
{
	const int rounds = 10;

	job_pd();
	EXPECT_EQ(0, count_torn_heaps(&(struct registrar) { reg_mr, dereg_mr }, rounds));
	EXPECT_LE(rounds, HITS());
}

TEST_HARNESS_MAIN
