// SPDX-License-Identifier: GPL-2.0-only
/* Never needless: every way we know to disturb a mapping and leave its pages in place. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <time.h>

#include "helpers/harness.h"
#include "mapping_change.h"

#define KSM "/sys/kernel/mm/ksm/"

static void advise(struct memory *m, int advice)
{
	must(!madvise(m->addr, span(m), advice));
}

/* The parent writes while the child lives, and the child keeps what it had. */
static void fork_and_write(struct memory *m)
{
	char before = m->addr[0];
	int written[2];
	pid_t child;

	must(!pipe(written));
	child = fork();
	if (!child) {
		char byte;

		close(written[1]);
		_exit(read(written[0], &byte, 1) || (m->flags & MAP_PRIVATE && m->addr[0] != before));
	}
	fill(m->addr, m->len, 7);
	m->addr[0] = ~before;
	close(written[1]);
	must(!wait_for(child));
}

static void run_command(struct memory *m)
{
	must(!system(":"));	/* NOLINT(cert-env33-c) */
}

static void child_unmaps(struct memory *m)
{
	must(!in_child(must(!munmap(m->addr, span(m)))));
}

static void protect(struct memory *m, size_t len, int protection)
{
	must(!mprotect(m->addr, len, protection));
	must(!mprotect(m->addr, len, PROT_READ | PROT_WRITE));
}

static void read_only(struct memory *m)
{
	protect(m, span(m), PROT_READ);
}

static void protect_one_page(struct memory *m)
{
	protect(m, PAGE, PROT_NONE);
}

/* The module's worker compares while the pages cannot be read. */
static void compared_unreadable(struct memory *m)
{
	must(!mprotect(m->addr, m->len, PROT_NONE));
	advise(m, MADV_FREE);
	usleep(40000);
	must(!mprotect(m->addr, m->len, PROT_READ | PROT_WRITE));
}

static void madv_free(struct memory *m)
{
	advise(m, MADV_FREE);
}

static void pageout(struct memory *m)
{
	advise(m, MADV_COLD);
	advise(m, MADV_PAGEOUT);
}

static void free_and_pageout(struct memory *m)
{
	madv_free(m);
	pageout(m);
}

static void dontneed(struct memory *m)
{
	discard(m, m->addr, span(m));
}

static void lock_and_unlock(struct memory *m)
{
	must(!mlock(m->addr, m->len) && !munlock(m->addr, m->len));
}

static void split_mapping(struct memory *m)
{
	must(!madvise(m->addr + PAGE, PAGE, MADV_DONTFORK));
}

static void grow_in_place(struct memory *m)
{
	must(!munmap(m->addr + m->len, m->len));
	must(mremap(m->addr, m->len, 2 * m->len, 0) == m->addr);
}

static void unmap_neighbours(struct memory *m)
{
	must(!munmap(m->addr - PAGE, PAGE) && !munmap(m->addr + m->len, PAGE));
}

static void remap_same_file(struct memory *m)
{
	map_again(m, m->addr, span(m));
}

static void dontneed_neighbour(struct memory *m)
{
	must(!madvise(m->addr + m->len, PAGE, MADV_DONTNEED));
}

static void clear_soft_dirty(struct memory *m)
{
	must(write_text("/proc/self/clear_refs", "4"));
}

static void poke_parent(char *addr)
{
	pid_t parent = getppid();

	must(!ptrace(PTRACE_SEIZE, parent, NULL, NULL) && !ptrace(PTRACE_INTERRUPT, parent, NULL, NULL));
	wait_for(parent);
	must(!ptrace(PTRACE_POKEDATA, parent, addr, -1L) && !ptrace(PTRACE_DETACH, parent, NULL, NULL));
}

/* With CONFIG_PROC_MEM_FORCE_PTRACE, only a real tracer may write to read-only memory. */
static void debugger_write(struct memory *m)
{
	if (read_number("/proc/sys/kernel/yama/ptrace_scope") > 1) {
		m->missing = "a ptrace scope below 2";
		return;
	}
	prctl(PR_SET_PTRACER, getpid());
	must(!mprotect(m->addr, m->len, PROT_READ) && !in_child(poke_parent(m->addr)));
	must(*(long *)m->addr == -1L && !mprotect(m->addr, m->len, PROT_READ | PROT_WRITE));
}

static void collapse(struct memory *m)
{
	if (!kernel_has(m, !madvise(m->addr, 0, MADV_COLLAPSE), EINVAL, "MADV_COLLAPSE"))
		return;
	must(!madvise(m->addr, HUGE_PAGE, MADV_HUGEPAGE));
	/* The pin is what makes it fail. */
	must(madvise(m->addr, HUGE_PAGE, MADV_COLLAPSE) || m->unpinned);
}

static bool has_two_nodes(struct memory *m)
{
	if (access("/sys/devices/system/node/node1", F_OK))
		m->missing = "two memory nodes";
	return !m->missing;
}

static void migrate(struct memory *m)
{
	for (int node = 0; node < 2 && has_two_nodes(m); node++) {
		int status;

		must(syscall(SYS_move_pages, 0, 1, &m->addr, &node, &status, MPOL_MF_MOVE) >= 0);
	}
}

/* The scanner runs on a task's own processor time, and only once it has touched the mapping. */
static void numa_scan(struct memory *m)
{
	long before = read_field("/proc/vmstat", "numa_pte_updates");
	time_t deadline = time(NULL) + 120;
	unsigned int cpu = 0;

	if (!has_two_nodes(m) || read_number("/proc/sys/kernel/numa_balancing") < 1) {
		m->missing = "NUMA balancing";
		return;
	}
	while (read_field("/proc/vmstat", "numa_pte_updates") == before) {
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(cpu++ / 64 % 2, &cpus);
		sched_setaffinity(0, sizeof(cpus), &cpus);
		fill(m->addr, m->len, cpu);
		must(time(NULL) < deadline);
	}
}

static void as_root(struct memory *m, const char *path, const char *text)
{
	if (!write_text(path, text))
		m->missing = "root";
}

static void compaction(struct memory *m)
{
	as_root(m, "/proc/sys/vm/compact_memory", "1");
}

static void merge_same_pages(struct memory *m)
{
	long scans = read_number(KSM "full_scans"), was = read_number(KSM "run");

	memset(m->addr, 7, m->len);
	advise(m, MADV_MERGEABLE);
	as_root(m, KSM "run", "1");
	if (m->missing)
		return;
	must(eventually(read_number(KSM "full_scans") >= scans + 3));
	write_text(KSM "run", was == 1 ? "1" : "0");
}

static void grow_file(struct memory *m)
{
	must(!ftruncate(m->fd, 4 * m->len) && !ftruncate(m->fd, m->len));
}

static void write_file(struct memory *m)
{
	must(pwrite(m->fd, "x", 1, PAGE) == 1);
}

static void write_back(struct memory *m)
{
	must(!msync(m->addr, m->len, MS_SYNC));
}

static void drop_from_page_cache(struct memory *m)
{
	write_back(m);
	dontneed(m);
	must(!posix_fadvise(m->fd, 0, 0, POSIX_FADV_DONTNEED));
}

static void punch_under_copy(struct memory *m)
{
	must(!fallocate(m->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, m->len));
}

CHANGE_TABLE(harmless, 0);

HELD_CHANGE(harmless, anon, fork_and_write);
CHANGE(harmless, anon, run_command);
CHANGE(harmless, anon, read_only);
CHANGE(harmless, anon, protect_one_page);
CHANGE(harmless, anon, compared_unreadable);
CHANGE(harmless, anon, madv_free);
CHANGE(harmless, anon, pageout);
CHANGE(harmless, anon, free_and_pageout);
CHANGE(harmless, anon, lock_and_unlock);
CHANGE(harmless, anon, split_mapping);
CHANGE(harmless, anon, grow_in_place);
CHANGE(harmless, anon, unmap_neighbours);
CHANGE(harmless, anon, clear_soft_dirty);
HELD_CHANGE(harmless, anon, debugger_write);
CHANGE(harmless, anon, migrate);
CHANGE(harmless, anon, numa_scan);
CHANGE(harmless, anon, compaction);
CHANGE(harmless, anon, merge_same_pages);
CHANGE(harmless, collapsible, collapse);
HELD_CHANGE(harmless, thp, fork_and_write);
CHANGE(harmless, thp, protect_one_page);
CHANGE(harmless, thp, dontneed_neighbour);
CHANGE(harmless, thp, unmap_neighbours);
CHANGE(harmless, thp, free_and_pageout);
CHANGE(harmless, thp, migrate);
CHANGE(harmless, shared_anon, dontneed);
CHANGE(harmless, shared_anon, child_unmaps);
CHANGE(harmless, memfd, pageout);
CHANGE(harmless, memfd, migrate);
CHANGE(harmless, memfd, grow_file);
CHANGE(harmless, memfd, write_file);
CHANGE(harmless, private_memfd, punch_under_copy);
HELD_CHANGE(harmless, private_disk, fork_and_write);
CHANGE(harmless, disk, write_back);
CHANGE(harmless, disk, drop_from_page_cache);
CHANGE(harmless, sysv, dontneed);
HELD_CHANGE(harmless, hugetlb, fork_and_write);
CHANGE(harmless, hugetlb, read_only);
CHANGE(harmless, hugetlb, migrate);
CHANGE(harmless, shared_hugetlb, read_only);
CHANGE(harmless, shared_hugetlb, dontneed);
CHANGE(harmless, shared_hugetlb, remap_same_file);
CHANGE(harmless, shared_hugetlb, migrate);
HELD_CHANGE(harmless, heap, fork_and_write);
CHANGE(harmless, small_stack, run_command);

TEST_HARNESS_MAIN
