// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/vfs.h>

#include "helpers/memory.h"

#define SMALL (16 * PAGE)

bool kernel_has(struct memory *m, bool worked, int unknown, const char *what)
{
	must(worked || errno == unknown || errno == ENOSYS);
	if (!worked)
		m->missing = what;
	return worked;
}

void discard(struct memory *m, char *addr, size_t len)
{
	bool worked = !madvise(addr, len, MADV_DONTNEED);

	must(worked || m->flags & MAP_HUGETLB);
	kernel_has(m, worked, EINVAL, "MADV_DONTNEED of hugetlb");
}

int open_userfaultfd(struct memory *m)
{
	int fd = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);

	if (fd < 0 && errno == EINVAL)
		fd = (int)syscall(SYS_userfaultfd, 0);
	kernel_has(m, fd >= 0, EPERM, "UFFD_USER_MODE_ONLY");
	return fd;
}

/* Reserved neighbours keep other mappings out of a hole that a test makes. */
static void reserve(struct memory *m, size_t len, size_t page)
{
	char *room = mmap(NULL, 2 * len + 2 * HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	must(room != MAP_FAILED);
	m->addr = align_up(room + PAGE, HUGE_PAGE);
	m->len = len;
	m->page = page;
}

static bool try_map(struct memory *m, char *at, size_t len)
{
	return mmap(at, len, PROT_READ | PROT_WRITE, m->flags | MAP_FIXED, m->fd, 0) == at;
}

void map_again(struct memory *m, char *at, size_t len)
{
	must(try_map(m, at, len));
}

static void mapping(struct memory *m, size_t len, int flags, int fd)
{
	bool hugetlb = flags & MAP_HUGETLB;

	reserve(m, len, hugetlb ? HUGE_PAGE : PAGE);
	m->flags = flags;
	m->fd = fd;
	must(flags & MAP_ANONYMOUS || !ftruncate(fd, len));
	if (!try_map(m, m->addr, len)) {
		must(hugetlb);
		m->missing = "free huge pages";
	}
}

void anon_memory(struct memory *m)
{
	mapping(m, SMALL, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

void shared_anon_memory(struct memory *m)
{
	mapping(m, SMALL, MAP_SHARED | MAP_ANONYMOUS, -1);
}

void memfd_memory(struct memory *m)
{
	mapping(m, SMALL, MAP_SHARED, memfd_create("test", 0));
}

void private_memfd_memory(struct memory *m)
{
	mapping(m, SMALL, MAP_PRIVATE, memfd_create("test", 0));
}

static void disk_mapping(struct memory *m, int flags)
{
	struct statfs fs;
	int fd = open(getenv("USRCACHE_TEST_DIR") ?: "/var/tmp", O_TMPFILE | O_RDWR, 0600);

	if (fd < 0 || fstatfs(fd, &fs) || fs.f_type == TMPFS_MAGIC)
		m->missing = "a folder on a disk in USRCACHE_TEST_DIR";
	else
		mapping(m, SMALL, flags, fd);
}

void disk_memory(struct memory *m)
{
	disk_mapping(m, MAP_SHARED);
	m->on_disk = true;
}

void private_disk_memory(struct memory *m)
{
	disk_mapping(m, MAP_PRIVATE);
}

void sysv_memory(struct memory *m)
{
	reserve(m, SMALL, PAGE);
	m->shm = shmget(IPC_PRIVATE, m->len, 0600);
	must(shmat(m->shm, m->addr, SHM_REMAP) == m->addr && !shmctl(m->shm, IPC_RMID, NULL));
}

static bool map_thp(struct memory *m)
{
	long before = read_field("/proc/self/smaps_rollup", "AnonHugePages:");

	mapping(m, HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	madvise(m->addr, m->len, MADV_HUGEPAGE);
	m->addr[0] = 1;
	return read_field("/proc/self/smaps_rollup", "AnonHugePages:") > before;
}

void thp_memory(struct memory *m)
{
	int tries = 10;

	/* A fault may fall back on small pages, even where huge ones are on. */
	while (tries && !map_thp(m)) {
		tries--;
		usleep(20000);
	}
	if (!tries)
		m->missing = "transparent huge pages";
	/* Sending it all, many times over, is slow under emulation. */
	m->len = SMALL;
}

void collapsible_memory(struct memory *m)
{
	mapping(m, HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	madvise(m->addr, m->len, MADV_NOHUGEPAGE);
	m->len = SMALL;
}

void hugetlb_memory(struct memory *m)
{
	mapping(m, HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1);
	m->len = SMALL;
}

void shared_hugetlb_memory(struct memory *m)
{
	mapping(m, HUGE_PAGE, MAP_SHARED | MAP_HUGETLB, memfd_create("test", MFD_HUGETLB));
	m->len = SMALL;
}

static void allocation(struct memory *m, char *block)
{
	must(block && block != MAP_FAILED);
	m->block = block;
	m->addr = align_up(block + PAGE, PAGE);
	m->len = SMALL;
	m->page = PAGE;
}

void brk_memory(struct memory *m)
{
	/* Give malloc() room to spare, so that it leaves the break to us. */
	void *volatile spare;

	mallopt(M_TRIM_THRESHOLD, 1 << 30);
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	spare = malloc(1 << 19);
	free(spare);
	allocation(m, sbrk(2 * SMALL));
}

void heap_memory(struct memory *m)
{
	static void *volatile above;

	mallopt(M_MMAP_THRESHOLD, 4 * SMALL);
	allocation(m, malloc(2 * SMALL));
	/* malloc_trim() leaves the top of the heap alone if anyone else has called sbrk(). */
	above = malloc(2 * SMALL);
	must(above);
}

void big_malloc_memory(struct memory *m)
{
	/* Larger than any threshold of glibc's, and than any hole among our mappings. */
	allocation(m, malloc(64 << 20));
}

static void *lend_stack(void *arg)
{
	struct memory *m = arg;
	char buffer[4 * SMALL];

	m->addr = align_up(buffer, PAGE);
	pthread_barrier_wait(&m->barrier);
	pthread_barrier_wait(&m->barrier);
	return NULL;
}

void start_stack_thread(struct memory *m)
{
	pthread_attr_t attr;

	m->len = SMALL;
	m->page = PAGE;
	must(!pthread_barrier_init(&m->barrier, NULL, 2) && !pthread_attr_init(&attr) &&
	     !pthread_attr_setstacksize(&attr, m->stack_size) &&
	     !pthread_create(&m->thread, &attr, lend_stack, m));
	pthread_barrier_wait(&m->barrier);
}

void end_stack_thread(struct memory *m)
{
	pthread_barrier_wait(&m->barrier);
	must(!pthread_join(m->thread, NULL));
}

/* When its thread ends, glibc keeps this one and drops its pages. */
void small_stack_memory(struct memory *m)
{
	m->stack_size = 16 * SMALL;
	start_stack_thread(m);
}

/* This one it unmaps. */
void large_stack_memory(struct memory *m)
{
	m->stack_size = 64 << 20;
	start_stack_thread(m);
}
